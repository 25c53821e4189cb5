// The start of the code that is copied into a process which cannot be preloaded.
#pragma once
#include "clock.h"

#define STUB_ENTRIES 3
// The functions come first, each at a fixed offset, then the clock.
#define STUB_ENTRY_SIZE 8
#define STUB_CLOCK_OFFSET 32
