// Finds functions in loaded ELF objects. dlsym will not do: before glibc 2.34 it is in a library that many programs do
// not load, and it can return the obsolete version of pthread_cond_timedwait.
#pragma once
#include <elf.h>
#include "system.h"

// How a patched entry of the vDSO starts: movabs $target, %rax; jmp *%rax.
#define JUMP_OPCODE 0xb848
#define JUMP_SIZE 12

static inline uint32_t count_symbols(const uint32_t *gnu_hash) {
  const uint32_t first = gnu_hash[1], *buckets = gnu_hash + 4 + 2 * gnu_hash[2], *chains = buckets + gnu_hash[0];
  uint32_t last = 0;
  for (uint32_t index = 0; index < gnu_hash[0]; index++)
    if (buckets[index] > last) last = buckets[index];
  if (last < first) return 0;
  while (!(chains[last - first] & 1)) last++;
  return last + 1;
}

static inline void *find_function(uintptr_t base, const Elf64_Phdr *headers, int header_count, const char *name) {
  const Elf64_Dyn *entry = NULL;
  for (int index = 0; index < header_count; index++)
    if (headers[index].p_type == PT_DYNAMIC) entry = (void *)(base + headers[index].p_vaddr);
  const Elf64_Sym *symbols = NULL;
  const char *names = NULL;
  const uint16_t *versions = NULL;
  uint32_t count = 0;
  for (; entry && entry->d_tag != DT_NULL; entry++) {
    // glibc makes these addresses absolute, and musl and the kernel do not.
    const void *table = (void *)(entry->d_un.d_ptr + (entry->d_un.d_ptr < base ? base : 0));
    if (entry->d_tag == DT_SYMTAB) symbols = table;
    if (entry->d_tag == DT_STRTAB) names = table;
    if (entry->d_tag == DT_VERSYM) versions = table;
    if (entry->d_tag == DT_HASH) count = ((const uint32_t *)table)[1];
    if (entry->d_tag == DT_GNU_HASH && !count) count = count_symbols(table);
  }
  for (uint32_t index = 0; index < count; index++) {
    const Elf64_Sym *symbol = &symbols[index];
    bool obsolete = versions && versions[index] & 0x8000;
    if (symbol->st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || obsolete) continue;
    if (equal(names + symbol->st_name, name)) return (void *)(base + symbol->st_value);
  }
  return NULL;
}

// The vDSO is the code that the kernel maps into every process to read clocks.
static inline void *find_in_vdso(uintptr_t vdso, const char *name) {
  const Elf64_Ehdr *header = (void *)vdso;
  return vdso ? find_function(vdso, (void *)(vdso + header->e_phoff), header->e_phnum, name) : NULL;
}
