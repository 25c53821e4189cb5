// What the two halves of the preload library share.
#pragma once
#include <errno.h>
#include "clock.h"

#define EXPORT __attribute__((visibility("default")))

// NULL in a process that keeps the real time.
struct clock *fake_clock(void);
int64_t real_now(clockid_t id);

// The definition that the program would have used without this library, or NULL.
void *find_next(void **cache, const char *name);
#define NEXT(name) ({ static void *cache; (__typeof__(&name))(cache ? cache : find_next(&cache, #name)); })
