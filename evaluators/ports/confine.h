/* A seccomp filter for ported code: it may compute and use the descriptors that it has.
   It is killed if it opens a file, starts a program or makes memory executable. */
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define SKIP_UNLESS(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count)
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define KILL BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)
#define ALLOW_CALL(name) SKIP_UNLESS(SYS_##name, 1), ALLOW
#define ALLOW_UNLESS_EXECUTABLE(name) \
  SKIP_UNLESS(SYS_##name, 4), LOAD(args[2]), BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_EXEC, 1, 0), ALLOW, KILL

static void die(const char *what) {
  perror(what);
  exit(125);
}

/* Confine this process and then, if `command` is not null, become that program. Only an execve that carries a random key
   in its unused arguments is let through, and the key is lost with this process's memory. */
static void confine(char **command) {
  unsigned key[3];
  if (getrandom(key, sizeof key, 0) != sizeof key) die("getrandom");
  struct sock_filter rules[] = {
      LOAD(arch), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 1, 0), KILL, LOAD(nr),
      ALLOW_CALL(read), ALLOW_CALL(readv), ALLOW_CALL(write), ALLOW_CALL(writev), ALLOW_CALL(lseek), ALLOW_CALL(close),
      ALLOW_CALL(brk), ALLOW_CALL(munmap), ALLOW_CALL(mremap), ALLOW_CALL(madvise),
      ALLOW_CALL(exit), ALLOW_CALL(exit_group), ALLOW_CALL(getrandom),
      ALLOW_CALL(clock_gettime), ALLOW_CALL(gettimeofday), ALLOW_CALL(time),
      ALLOW_CALL(rt_sigaction), ALLOW_CALL(rt_sigprocmask), ALLOW_CALL(rt_sigreturn), ALLOW_CALL(sigaltstack),
      /* What a C library needs to start, to buffer, to sort and to abort. */
      ALLOW_CALL(arch_prctl), ALLOW_CALL(set_tid_address), ALLOW_CALL(set_robust_list), ALLOW_CALL(rseq),
      ALLOW_CALL(prlimit64), ALLOW_CALL(uname), ALLOW_CALL(readlink), ALLOW_CALL(readlinkat), ALLOW_CALL(futex),
      ALLOW_CALL(fstat), ALLOW_CALL(newfstatat), ALLOW_CALL(ioctl), ALLOW_CALL(sysinfo),
      ALLOW_CALL(getpid), ALLOW_CALL(gettid), ALLOW_CALL(tgkill),
      ALLOW_UNLESS_EXECUTABLE(mmap), ALLOW_UNLESS_EXECUTABLE(mprotect),
      SKIP_UNLESS(SYS_execve, 7), LOAD(args[3]), SKIP_UNLESS(key[0], 5), LOAD(args[4]), SKIP_UNLESS(key[1], 3),
      LOAD(args[5]), SKIP_UNLESS(key[2], 1), ALLOW, KILL,
  };
  struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
  if (!command) rules[filter.len - 2] = (struct sock_filter)KILL;
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) die("seccomp");
  if (!command) return;
  syscall(SYS_execve, command[0], command, NULL, key[0], key[1], key[2]);
  die(command[0]);
}
