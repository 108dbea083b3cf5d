// The host loop lets a machine with no GPU load and check the library too. Few headers keep the build short.
#include <ATen/ops/empty_like.h>
#include <cuda_bf16.h>
#include <torch/csrc/utils/pybind.h>

constexpr int WIDTH = 2048, THREADS = 256;

struct Row {
  const __nv_bfloat16 *hidden, *residual, *weight;
  __nv_bfloat16* output;

  __host__ __device__ Row at(long row) const {
    return {hidden + row * WIDTH, residual + row * WIDTH, weight, output + row * WIDTH};
  }
  __host__ __device__ float total(int i) const { return __bfloat162float(hidden[i]) + __bfloat162float(residual[i]); }
  __host__ __device__ float squares(int first, int step) const {
    float sum = 0;
    for (int i = first; i < WIDTH; i += step) sum += total(i) * total(i);
    return sum;
  }
  __host__ __device__ void write(int first, int step, float sum) const {
    float scale = 1 / sqrtf(sum / WIDTH + 1e-6f);
    for (int i = first; i < WIDTH; i += step) output[i] = __float2bfloat16(total(i) * scale * __bfloat162float(weight[i]));
  }
};

__global__ void add_rmsnorm(Row first) {
  __shared__ float warp_sums[THREADS / 32];
  Row row = first.at(blockIdx.x);
  float sum = row.squares(threadIdx.x, THREADS);
  for (int lanes = 16; lanes; lanes /= 2) sum += __shfl_xor_sync(~0u, sum, lanes);
  if (threadIdx.x % 32 == 0) warp_sums[threadIdx.x / 32] = sum;
  __syncthreads();
  sum = 0;
  for (int warp = 0; warp < THREADS / 32; warp++) sum += warp_sums[warp];
  row.write(threadIdx.x, THREADS, sum);
}

at::Tensor run(at::Tensor hidden, at::Tensor residual, at::Tensor weight) {
  at::Tensor output = at::empty_like(hidden);
  auto data = [](const at::Tensor& tensor) { return static_cast<__nv_bfloat16*>(tensor.data_ptr()); };
  Row first{data(hidden), data(residual), data(weight), data(output)};
  if (hidden.is_cuda()) {
    add_rmsnorm<<<hidden.size(0), THREADS>>>(first);
  } else {
    for (long row = 0; row < hidden.size(0); row++) first.at(row).write(0, 1, first.at(row).squares(0, 1));
  }
  return output;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("run", &run); }
