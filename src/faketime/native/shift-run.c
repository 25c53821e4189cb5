// `shift run` becomes the program, so that it keeps its process id, signals and exit status. A child traces it and all
// that it starts, and patches each selected program before its first instruction. That takes no privilege.
#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include "shift.h"

#define RED_ZONE 128

static void on_exec(long pid) {
  struct process process;
  struct clock clock;
  if (!inspect(pid, &process) || !needs_patch(&process, &clock)) return;
  if (run_until(pid, PTRACE_SYSCALL, SYSCALL_STOP) && patch(&process, &clock)) return;
  // Still being stopped tells a refusal from a process that was killed meanwhile.
  if (SYS(ptrace, PTRACE_GETEVENTMSG, pid, 0, &(long){0}) < 0) return;
  complain("the kernel refused to shift a program, so it is stopped before it reads the real time", "");
  SYS(kill, pid, SIGKILL);
}

// It lies below the thread's stack for the length of one system call.
struct moved_deadline {
  struct timespec deadline;
  uintptr_t original;
};

static unsigned long long *deadline_register(struct user_regs_struct *registers) {
  return registers->orig_rax == SYS_futex ? &registers->r10 : &registers->rdx;
}

// A static program has no preload library to move its deadlines back to real time.
static bool move_deadline(long pid) {
  struct process process;
  struct clock clock;
  struct user_regs_struct registers;
  if (!inspect(pid, &process) || !process.is_static || !read_patched_clock(&process, &clock)) return false;
  if (SYS(ptrace, PTRACE_GETREGS, pid, 0, &registers) < 0) return false;
  struct moved_deadline moved = {.original = *deadline_register(&registers)};
  if (!peek(pid, moved.original, &moved.deadline, sizeof moved.deadline)) return false;
  struct timespec now;
  SYS(clock_gettime, CLOCK_REALTIME, &now);
  // The copy lay in memory that the program could have overwritten.
  clock.path[sizeof clock.path - 1] = 0;
  clock.current %= SLOTS;
  moved.deadline = real_deadline(&clock, moved.deadline, nanoseconds(&now));
  uintptr_t place = *deadline_register(&registers) = (registers.rsp - RED_ZONE - sizeof moved) & -16;
  return poke(pid, place, &moved, sizeof moved) && SYS(ptrace, PTRACE_SETREGS, pid, 0, &registers) == 0;
}

// Compiled code counts on a system call leaving its arguments as they were.
static void restore_deadline(long pid) {
  struct user_regs_struct registers;
  struct moved_deadline moved;
  if (SYS(ptrace, PTRACE_GETREGS, pid, 0, &registers) < 0 || !peek(pid, *deadline_register(&registers), &moved, sizeof moved)) return;
  *deadline_register(&registers) = moved.original;
  SYS(ptrace, PTRACE_SETREGS, pid, 0, &registers);
}

static _Noreturn void trace(void) {
  int status;
  for (long pid; (pid = SYS(wait4, -1, &status, __WALL)) != -ECHILD;) {
    if (pid < 0 || !WIFSTOPPED(status)) continue;
    int event = status >> 16, signal = WSTOPSIG(status), request = PTRACE_CONT;
    if (event == PTRACE_EVENT_EXEC) on_exec(pid);
    else if (event == PTRACE_EVENT_SECCOMP && move_deadline(pid)) request = PTRACE_SYSCALL;
    else if (event == PTRACE_EVENT_STOP && signal != SIGTRAP) request = PTRACE_LISTEN;
    else if (signal == SYSCALL_STOP) restore_deadline(pid);
    SYS(ptrace, request, pid, 0, event || signal == SYSCALL_STOP ? 0 : signal);
  }
  for (;;) SYS(exit_group, 0);
}

static void start_tracer(void) {
  long program = SYS(getpid, 0), options = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEFORK |
                 PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | PTRACE_O_TRACESECCOMP | PTRACE_O_EXITKILL;
  int allowed[2], attached[2];
  char byte = 0;
  if (SYS(pipe2, allowed, O_CLOEXEC) < 0 || SYS(pipe2, attached, O_CLOEXEC) < 0) fail("cannot make a pipe", "");
  // A child with no exit signal is hidden from wait(), so a program that waits for all its children still ends.
  long tracer = SYS(clone, 0);
  if (tracer < 0) fail("cannot start a process", "");
  if (tracer == 0) {
    SYS(rt_sigprocmask, SIG_SETMASK, &(uint64_t){-1}, NULL, sizeof(uint64_t));
    SYS(setsid, 0);
    SYS(read, allowed[0], &byte, 1);
    if (SYS(ptrace, PTRACE_SEIZE, program, 0, options) == 0) SYS(write, attached[1], &byte, 1);
    int unneeded[] = {0, 1, allowed[0], allowed[1], attached[0], attached[1]};
    for (int index = 0; index < 6; index++) SYS(close, unneeded[index]);
    trace();
  }
  SYS(close, attached[1]);
  // Yama lets a child trace its parent only by invitation.
  SYS(prctl, PR_SET_PTRACER, tracer);
  SYS(write, allowed[1], &byte, 1);
  if (SYS(read, attached[0], &byte, 1) != 1)
    fail("this kernel or its security profile forbids ptrace, so Go and static programs cannot be shifted", "");
}

#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define IF_EQUAL(value, then, otherwise) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, then, otherwise)

// Only waits with a deadline on the wall clock stop for the tracer. Jumps count the instructions to skip.
static void report_deadlines(void) {
  struct sock_filter filter[] = {
      LOAD(arch),
      IF_EQUAL(AUDIT_ARCH_X86_64, 0, 13),
      LOAD(nr),
      IF_EQUAL(SYS_futex, 0, 5),
      LOAD(args[1]),
      BPF_STMT(BPF_ALU | BPF_AND | BPF_K, ~FUTEX_PRIVATE_FLAG),
      IF_EQUAL(FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME, 0, 8),
      LOAD(args[3]),
      IF_EQUAL(0, 6, 5),
      IF_EQUAL(SYS_clock_nanosleep, 0, 5),
      LOAD(args[0]),
      IF_EQUAL(CLOCK_REALTIME, 0, 3),
      LOAD(args[1]),
      IF_EQUAL(TIMER_ABSTIME, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
  if (SYS(prctl, PR_SET_NO_NEW_PRIVS, 1) < 0 || SYS(prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) < 0)
    fail("this kernel has no seccomp filters, so the timed waits of static programs cannot be kept", "");
}

// Looks the program up as the container runtime would have.
static void execute(char **command, char **environment) {
  const char *folders = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
  for (char **variable = environment; *variable; variable++) folders = after(*variable, "PATH=") ?: folders;
  for (const char *letter = *command; *letter; letter++)
    if (*letter == '/') return (void)SYS(execve, *command, command, environment);
  char path[4096];
  while (*folders) {
    size_t length = 0;
    while (folders[length] && folders[length] != ':') length++;
    if (length && length + length_of(*command) + 2 <= sizeof path) {
      for (size_t index = 0; index < length; index++) path[index] = folders[index];
      append(append(path + length, "/"), *command);
      SYS(execve, path, command, environment);
    }
    folders += length + (folders[length] == ':');
  }
}

void run(char **command, char **environment) {
  start_tracer();
  report_deadlines();
  execute(command, environment);
  fail("cannot run ", *command);
}
