// The CUDA driver's virtual memory calls over host memory. Built against the real cuda.h, it checks their arguments.
#define _GNU_SOURCE
#include <cuda.h>
#include <sys/mman.h>
#include <unistd.h>

#define REQUIRE(holds) return (holds) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE

static int is_device_0(CUmemLocation at) { return at.type == CU_MEM_LOCATION_TYPE_DEVICE && at.id == 0; }

static int is_shareable(const CUmemAllocationProp *p) {
  return p->type == CU_MEM_ALLOCATION_TYPE_PINNED && is_device_0(p->location) && !p->win32HandleMetaData &&
         p->requestedHandleTypes == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR && !p->allocFlags.compressionType;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
  *name = "CUDA_ERROR_INVALID_VALUE";
  REQUIRE(error == CUDA_ERROR_INVALID_VALUE);
}

CUresult cuMemGetAllocationGranularity(size_t *size, const CUmemAllocationProp *p, CUmemAllocationGranularity_flags f) {
  *size = 2 << 20;
  REQUIRE(is_shareable(p) && f == CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size, const CUmemAllocationProp *p,
                     unsigned long long flags) {
  *handle = memfd_create("device", MFD_CLOEXEC);
  REQUIRE(is_shareable(p) && !flags && !ftruncate(*handle, size));
}

CUresult cuMemExportToShareableHandle(void *fd, CUmemGenericAllocationHandle handle, CUmemAllocationHandleType type,
                                      unsigned long long flags) {
  *(int *)fd = handle;
  REQUIRE(type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR && !flags);
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *fd, CUmemAllocationHandleType type) {
  *handle = (uintptr_t)fd;
  REQUIRE(type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
}

CUresult cuMemAddressReserve(CUdeviceptr *at, size_t size, size_t alignment, CUdeviceptr wanted,
                             unsigned long long flags) {
  *at = (CUdeviceptr)mmap(0, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  REQUIRE(!alignment && !wanted && !flags);
}

CUresult cuMemMap(CUdeviceptr at, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
  REQUIRE(!flags && mmap((void *)at, size, PROT_NONE, MAP_SHARED | MAP_FIXED, handle, offset) != MAP_FAILED);
}

CUresult cuMemSetAccess(CUdeviceptr at, size_t size, const CUmemAccessDesc *access, size_t count) {
  REQUIRE(count == 1 && is_device_0(access->location) && access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE &&
          !mprotect((void *)at, size, PROT_READ | PROT_WRITE));
}
