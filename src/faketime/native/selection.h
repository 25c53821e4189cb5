// Which processes get the fake clock. ../names.ts has the same variables.
#pragma once
#include "system.h"

struct settings {
  const char *clock;
  // Separated by commas. Absent or empty for every process.
  const char *names;
  bool descendants;
};

static inline void take_variable(struct settings *settings, const char *variable) {
  const char *value;
  if ((value = after(variable, "KEELADM_FAKETIME="))) settings->clock = value;
  if ((value = after(variable, "KEELADM_FAKETIME_PROCESSES="))) settings->names = value;
  if ((value = after(variable, "Modify_Sub_Process=")))
    settings->descendants = equal(value, "true") || equal(value, "True") || equal(value, "TRUE");
}

#define PROC_PATH_SIZE 48

static inline char *proc_path(char *path, long pid, const char *file) {
  char digits[21], *first = digits + 20;
  *first = 0;
  do *--first = '0' + pid % 10;
  while (pid /= 10);
  append(append(append(append(path, "/proc/"), first), "/"), file);
  return path;
}

// The kernel keeps only the first 15 bytes of a process's name.
static inline bool is_listed(const char *names, const char *name) {
  for (const char *entry = names; *entry; entry++) {
    const char *rest = entry == names || entry[-1] == ',' ? after(entry, name) : NULL;
    if (rest && (!*rest || *rest == ',' || length_of(name) == 15)) return true;
  }
  return false;
}

static inline bool is_selected(const struct settings *settings, long pid) {
  if (!settings->clock) return false;
  if (!settings->names || !*settings->names) return true;
  while (pid > 0) {
    // "PID (NAME) STATE PARENT ...", where the name may hold brackets of its own.
    char path[PROC_PATH_SIZE], stat[64], *open = stat;
    long length = read_file(proc_path(path, pid, "stat"), stat, sizeof stat);
    if (length <= 0) return false;
    char *close = stat + length;
    while (close > stat && *close != ')') close--;
    while (open < close && *open != '(') open++;
    *close = 0;
    if (is_listed(settings->names, open + 1)) return true;
    pid = settings->descendants ? number_at(close + 4) : 0;
  }
  return false;
}
