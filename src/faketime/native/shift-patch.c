// Copies the stub into a process, and makes that process's own copy of the vDSO jump to it.
#include <sys/mman.h>
#include "shift.h"
#include "stub.h"
#include "symbols.h"

__asm__(".section .rodata\n.balign 8\nstub: .incbin \"stub.bin\"\n.balign 8\nstub_end:\n.text");
extern const char stub[], stub_end[];

// Offsets in the vDSO, which is the same in every 64-bit process.
static uintptr_t entries[STUB_ENTRIES], syscall_instruction;

void find_vdso_entries(uintptr_t own_vdso) {
  const char *names[STUB_ENTRIES] = {"__vdso_clock_gettime", "__vdso_gettimeofday", "__vdso_time"};
  for (int index = 0; index < STUB_ENTRIES; index++) {
    uintptr_t address = (uintptr_t)find_in_vdso(own_vdso, names[index]);
    if (!address) fail("this kernel cannot shift Go or static programs: it has no ", names[index]);
    entries[index] = address - own_vdso;
  }
  for (int a = 0; a < STUB_ENTRIES; a++)
    for (int b = 0; b < STUB_ENTRIES; b++)
      if (a != b && entries[a] - entries[b] < JUMP_SIZE)
        fail("this kernel cannot shift Go or static programs: there is no room for a jump in ", names[b]);
  // The vDSO falls back on system calls, so it holds the instruction.
  const uint8_t *code = (void *)own_vdso;
  while (code[syscall_instruction] != 0x0f || code[syscall_instruction + 1] != 0x05) syscall_instruction++;
}

// Both take whole words.
bool peek(long pid, uintptr_t address, void *data, size_t size) {
  for (size_t at = 0; at < size; at += sizeof(long))
    if (SYS(ptrace, PTRACE_PEEKDATA, pid, address + at, (char *)data + at) < 0) return false;
  return true;
}

bool poke(long pid, uintptr_t address, const void *data, size_t size) {
  for (size_t at = 0; at < size; at += sizeof(long))
    if (SYS(ptrace, PTRACE_POKEDATA, pid, address + at, *(const long *)((const char *)data + at)) < 0) return false;
  return true;
}

struct __attribute__((packed, aligned(8))) jump {
  uint16_t load;
  uintptr_t target;
  uint16_t go;
  uint32_t untouched;
};

static uintptr_t stub_in(const struct process *process) {
  struct jump jump;
  return peek(process->pid, process->vdso + entries[0], &jump, sizeof jump) && jump.load == JUMP_OPCODE ? jump.target : 0;
}

bool is_patched(const struct process *process) { return stub_in(process) != 0; }

bool read_patched_clock(const struct process *process, struct clock *clock) {
  uintptr_t address = stub_in(process);
  return address && peek(process->pid, address + STUB_CLOCK_OFFSET, clock, sizeof *clock);
}

bool is_inside_entry(const struct process *process, uintptr_t address) {
  for (int index = 0; index < STUB_ENTRIES; index++)
    if (address - (process->vdso + entries[index] + 1) < JUMP_SIZE - 1) return true;
  return false;
}

bool run_until(long pid, int request, int wanted) {
  for (int status, signal = 0;; signal = status >> 16 || WSTOPSIG(status) == SYSCALL_STOP ? 0 : WSTOPSIG(status)) {
    if (SYS(ptrace, request, pid, 0, signal) < 0 || SYS(wait4, pid, &status, __WALL) < 0 || !WIFSTOPPED(status)) return false;
    if (status >> 8 == wanted) return true;
  }
}

// Has the process call mmap, with its signals held back, and then puts it as it was. Returns 0 if that fails.
static uintptr_t map_memory(const struct process *process, size_t size) {
  long pid = process->pid;
  struct user_regs_struct saved, call;
  uint64_t mask, every_signal = -1;
  if (SYS(ptrace, PTRACE_GETREGS, pid, 0, &saved) < 0 || SYS(ptrace, PTRACE_GETSIGMASK, pid, sizeof mask, &mask) < 0) return 0;
  call = saved;
  call.rip = process->vdso + syscall_instruction;
  // Otherwise the kernel would restart the system call that was interrupted.
  call.orig_rax = -1;
  call.rax = SYS_mmap;
  call.rdi = call.r9 = 0;
  call.rsi = size;
  call.rdx = PROT_READ | PROT_WRITE | PROT_EXEC;
  call.r10 = MAP_PRIVATE | MAP_ANONYMOUS;
  call.r8 = -1;
  SYS(ptrace, PTRACE_SETSIGMASK, pid, sizeof mask, &every_signal);
  SYS(ptrace, PTRACE_SETREGS, pid, 0, &call);
  // It stops on the way into the call, and again on the way out.
  bool called = run_until(pid, PTRACE_SYSCALL, SYSCALL_STOP) && run_until(pid, PTRACE_SYSCALL, SYSCALL_STOP) &&
                SYS(ptrace, PTRACE_GETREGS, pid, 0, &call) == 0;
  SYS(ptrace, PTRACE_SETREGS, pid, 0, &saved);
  SYS(ptrace, PTRACE_SETSIGMASK, pid, sizeof mask, &mask);
  return called && (long)call.rax > 0 ? call.rax : 0;
}

bool patch(const struct process *process, const struct clock *clock) {
  long pid = process->pid;
  uintptr_t address = map_memory(process, stub_end - stub);
  if (!address || !poke(pid, address, stub, stub_end - stub) || !poke(pid, address + STUB_CLOCK_OFFSET, clock, sizeof *clock))
    return false;
  for (int index = 0; index < STUB_ENTRIES; index++) {
    struct jump jump;
    if (!peek(pid, process->vdso + entries[index], &jump, sizeof jump)) return false;
    jump = (struct jump){JUMP_OPCODE, address + index * STUB_ENTRY_SIZE, 0xe0ff, jump.untouched};
    if (!poke(pid, process->vdso + entries[index], &jump, sizeof jump)) return false;
  }
  return true;
}
