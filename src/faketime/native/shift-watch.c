// `shift watch` serves containers whose command admission cannot see. It looks for new programs in the process
// namespace that it shares with them, and stops each selected one just long enough to patch it.
#include <dirent.h>
#include <errno.h>
#include "shift.h"

#define PAUSE_NANOSECONDS (BILLION / 100)
#define MOST_THREADS 16384
#define REMEMBERED 4096

// Calls `visit` for each entry of a folder whose name is a number.
static void each_process(const char *path, void (*visit)(long pid)) {
  _Alignas(struct dirent64) char entries[4096];
  long folder = SYS(open, path, O_RDONLY | O_DIRECTORY);
  if (folder < 0) return;
  for (long length; (length = SYS(getdents64, folder, entries, sizeof entries)) > 0;) {
    for (long at = 0; at < length; at += ((struct dirent64 *)(entries + at))->d_reclen) {
      long pid = number_at(((struct dirent64 *)(entries + at))->d_name);
      if (pid > 0) visit(pid);
    }
  }
  SYS(close, folder);
}

static struct {
  long id;
  // One that arrived in place of the stop, and is handed back.
  int signal;
} threads[MOST_THREADS];
static int thread_count;
static bool refused;

static void stop_thread(long id) {
  for (int index = 0; index < thread_count; index++)
    if (threads[index].id == id) return;
  long result = thread_count < MOST_THREADS ? SYS(ptrace, PTRACE_SEIZE, id, 0, PTRACE_O_TRACESYSGOOD) : -EPERM;
  if (result == -EPERM) refused = true;
  int status;
  if (result < 0 || SYS(ptrace, PTRACE_INTERRUPT, id) < 0 || SYS(wait4, id, &status, __WALL) < 0 || !WIFSTOPPED(status)) return;
  threads[thread_count].id = id;
  threads[thread_count++].signal = status >> 16 ? 0 : WSTOPSIG(status);
}

static bool is_safe_to_patch(const struct process *process) {
  for (int index = 0; index < thread_count; index++) {
    struct user_regs_struct registers;
    if (threads[index].signal || SYS(ptrace, PTRACE_GETREGS, threads[index].id, 0, &registers) < 0) return false;
    if (is_inside_entry(process, registers.rip)) return false;
  }
  // It may have become another program before it stopped.
  struct process now;
  return inspect(process->pid, &now) && now.fingerprint == process->fingerprint;
}

static bool stop_and_patch(const struct process *process, const struct clock *clock) {
  char path[PROC_PATH_SIZE];
  thread_count = 0;
  refused = false;
  // A thread that still runs can start another.
  for (int before = -1; before != thread_count;) {
    before = thread_count;
    each_process(proc_path(path, process->pid, "task"), stop_thread);
  }
  bool done = !refused && is_safe_to_patch(process) && (is_patched(process) || patch(process, clock));
  for (int index = 0; index < thread_count; index++) SYS(ptrace, PTRACE_DETACH, threads[index].id, 0, threads[index].signal);
  return done;
}

// By `shift run` in another container, which patches it itself, or by a debugger.
static bool is_traced(long pid) {
  char path[PROC_PATH_SIZE], status[512];
  read_file(proc_path(path, pid, "status"), status, sizeof status);
  return field(status, "\nTracerPid:\t") > 0;
}

static void look_at(long pid) {
  static struct {
    uintptr_t fingerprint;
    int tries;
  } seen[REMEMBERED];
  const int most_tries = 100;
  struct process process;
  struct clock clock;
  if (pid == SYS(getpid, 0) || !inspect(pid, &process)) return;
  __typeof__(&seen[0]) entry = &seen[pid % REMEMBERED];
  if (entry->fingerprint != process.fingerprint + pid) *entry = (__typeof__(*entry)){process.fingerprint + pid, 0};
  if (entry->tries++ >= most_tries) return (void)entry->tries--;
  // A program that is only just being loaded shows no environment yet, so one that seems to need nothing gets a second look.
  if (!needs_patch(&process, &clock)) entry->tries += most_tries / 2;
  else if (is_traced(pid) || stop_and_patch(&process, &clock)) entry->tries = most_tries;
  // Ending shows in the pod's events and restart count, where a line in a log would go unseen.
  else if (entry->tries == most_tries) fail("this kernel or its security profile forbids patching a selected program", "");
}

void watch(void) {
  // It ends only between patches, which would otherwise leave a program with registers that are not its own.
  uint64_t ending = 1UL << (SIGTERM - 1) | 1UL << (SIGINT - 1);
  SYS(rt_sigprocmask, SIG_BLOCK, &ending, NULL, sizeof ending);
  const struct timespec pause = {0, PAUSE_NANOSECONDS};
  do {
    each_process("/proc", look_at);
    // A thread that died while it was traced stays until its tracer has heard of that.
    while (SYS(wait4, -1, NULL, __WALL | WNOHANG) > 0) continue;
  } while (SYS(rt_sigtimedwait, &ending, NULL, &pause, sizeof ending) < 0);
  for (;;) SYS(exit_group, 0);
}
