#include <elf.h>
#include "shift.h"

// The compiler may call these two for any assignment.
void *memset(void *to, int byte, size_t size) {
  for (size_t index = 0; index < size; index++) ((volatile char *)to)[index] = byte;
  return to;
}

void *memcpy(void *to, const void *from, size_t size) {
  for (size_t index = 0; index < size; index++) ((volatile char *)to)[index] = ((const char *)from)[index];
  return to;
}

void fail(const char *what, const char *detail) {
  complain(what, detail);
  for (;;) SYS(exit_group, 127);
}

__asm__(".text\n.globl _start\n_start: mov %rsp, %rdi\ncall start");

// The kernel leaves the count of arguments, the arguments, the environment and the auxiliary vector on the stack.
__attribute__((used)) void start(long *stack) {
  long count = stack[0];
  char **arguments = (char **)stack + 1, **environment = arguments + count + 1, **end = environment;
  while (*end) end++;
  uintptr_t vdso = 0;
  for (Elf64_auxv_t *entry = (void *)(end + 1); entry->a_type != AT_NULL; entry++)
    if (entry->a_type == AT_SYSINFO_EHDR) vdso = entry->a_un.a_val;
  find_vdso_entries(vdso);
  if (count > 2 && equal(arguments[1], "run")) run(arguments + 2, environment);
  if (count == 2 && equal(arguments[1], "watch")) watch();
  fail("usage: shift run PROGRAM [ARGUMENT...], or shift watch", "");
}
