// System calls and text helpers. Nothing here uses a C library, so one build runs beside glibc, musl or neither.
#pragma once
#include <fcntl.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>

// Returns a failure as a negative error number, and leaves the program's errno alone.
static inline long system_call(long number, long a, long b, long c, long d, long e, long f) {
  register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
  __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9) : "rcx", "r11", "memory");
  return number;
}
#define SYS_PADDED(number, a, b, c, d, e, ...) system_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), 0)
#define SYS(name, ...) SYS_PADDED(SYS_##name, __VA_ARGS__, 0, 0, 0, 0, 0)

static inline size_t length_of(const char *text) {
  size_t length = 0;
  while (text[length]) length++;
  return length;
}

// What follows `prefix` in `text`, or NULL if `text` starts otherwise.
static inline const char *after(const char *text, const char *prefix) {
  while (*prefix)
    if (*text++ != *prefix++) return NULL;
  return text;
}

static inline bool equal(const char *a, const char *b) {
  const char *rest = after(a, b);
  return rest && !*rest;
}

// Returns the end of the copy, to append to.
static inline char *append(char *to, const char *text) {
  while ((*to = *text++)) to++;
  return to;
}

// -1 if `text` starts with no digit, or with more than fit.
static inline int64_t number_at(const char *text) {
  int64_t number = 0;
  int digits = 0;
  for (; text[digits] >= '0' && text[digits] <= '9'; digits++) {
    if (digits == 18) return -1;
    number = number * 10 + (text[digits] - '0');
  }
  return digits ? number : -1;
}

// Ends what it read with a zero byte. Returns the length, or a negative error number.
static inline long read_file(const char *path, void *buffer, size_t size) {
  long file = SYS(open, path, O_RDONLY | O_CLOEXEC);
  long length = file < 0 ? file : SYS(read, file, buffer, size - 1);
  if (file >= 0) SYS(close, file);
  ((char *)buffer)[length < 0 ? 0 : length] = 0;
  return length;
}

static inline void complain(const char *what, const char *detail) {
  const char *parts[] = {"keeladm faketime: ", what, detail, "\n"};
  for (int index = 0; index < 4; index++) SYS(write, 2, parts[index], length_of(parts[index]));
}
