// What /proc tells of a process.
#include <elf.h>
#include "shift.h"

bool inspect(long pid, struct process *process) {
  char path[PROC_PATH_SIZE];
  Elf64_auxv_t entries[64];
  long length = read_file(proc_path(path, pid, "auxv"), entries, sizeof entries);
  *process = (struct process){.pid = pid};
  for (long index = 0; index < length / (long)sizeof *entries; index++) {
    uintptr_t type = entries[index].a_type, value = entries[index].a_un.a_val;
    if (type == AT_SYSINFO_EHDR) process->vdso = value;
    if (type == AT_BASE) process->is_static = value == 0;
    process->fingerprint = process->fingerprint * 31 + value;
  }
  return process->vdso != 0;
}

// Go reads the vDSO by itself even where it links a C library. Its linker always makes this section.
static bool is_go(long pid) {
  char path[PROC_PATH_SIZE], names[4096];
  Elf64_Ehdr header = {0};
  Elf64_Shdr section = {0};
  long file = SYS(open, proc_path(path, pid, "exe"), O_RDONLY);
  if (file < 0) return false;
  SYS(pread64, file, &header, sizeof header, 0);
  SYS(pread64, file, &section, sizeof section, header.e_shoff + header.e_shstrndx * sizeof section);
  long length = SYS(pread64, file, names, section.sh_size < sizeof names ? section.sh_size : sizeof names - 1, section.sh_offset);
  SYS(close, file);
  names[length < 0 ? 0 : length] = 0;
  for (long index = 0; index < length; index++)
    if (equal(names + index, ".go.buildinfo")) return true;
  return false;
}

bool needs_patch(const struct process *process, struct clock *clock) {
  if (!process->is_static && !is_go(process->pid)) return false;
  // The kernel allows a new program no more than this.
  static char environment[6 << 20];
  char path[PROC_PATH_SIZE];
  long length = read_file(proc_path(path, process->pid, "environ"), environment, sizeof environment);
  struct settings settings = {0};
  for (long at = 0; at < length; at += length_of(environment + at) + 1) take_variable(&settings, environment + at);
  if (!is_selected(&settings, process->pid)) return false;
  *clock = (struct clock){0};
  if (!start_clock(clock, settings.clock)) complain("cannot read the clock in ", settings.clock);
  return true;
}
