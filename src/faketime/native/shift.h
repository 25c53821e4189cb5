// `shift` gives the fake clock to programs that bypass preloading: Go and static ones.
#pragma once
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include "clock.h"
#include "selection.h"

#define SYSCALL_STOP (SIGTRAP | 0x80)

struct process {
  long pid;
  uintptr_t vdso;
  bool is_static;
  // It differs after each exec.
  uintptr_t fingerprint;
};

// shift-main.c
_Noreturn void fail(const char *what, const char *detail);

// shift-inspect.c
bool inspect(long pid, struct process *process);
// If the process is selected and cannot be preloaded, starts `clock` from its environment.
bool needs_patch(const struct process *process, struct clock *clock);

// shift-patch.c. The process must be traced and stopped.
void find_vdso_entries(uintptr_t own_vdso);
bool is_patched(const struct process *process);
bool is_inside_entry(const struct process *process, uintptr_t address);
bool patch(const struct process *process, const struct clock *clock);
bool read_patched_clock(const struct process *process, struct clock *clock);
bool peek(long pid, uintptr_t address, void *data, size_t size);
bool poke(long pid, uintptr_t address, const void *data, size_t size);
// Resumes the process with `request`, until a stop whose status is `wanted`.
bool run_until(long pid, int request, int wanted);

// shift-run.c and shift-watch.c
_Noreturn void run(char **command, char **environment);
_Noreturn void watch(void);
