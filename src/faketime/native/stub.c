// Stands in for the vDSO's clock functions, once their entries jump here. It is linked as bare bytes, with no relocations.
#include "stub.h"

#define TEXT_OF(value) #value
#define TEXT(value) TEXT_OF(value)
#define ENTRY(name) "jmp " #name "\n.balign " TEXT(STUB_ENTRY_SIZE) "\n"

extern struct clock the_clock __attribute__((visibility("hidden")));
_Static_assert(sizeof the_clock <= 512, "the room below holds the clock");

__asm__(".section .start, \"awx\"\n" ENTRY(stub_clock_gettime) ENTRY(stub_gettimeofday) ENTRY(stub_time)
        ".org " TEXT(STUB_CLOCK_OFFSET) "\nthe_clock: .skip 512\n.text");

long stub_clock_gettime(clockid_t id, struct timespec *time) {
  long result = SYS(clock_gettime, id, time);
  if (result == 0 && is_wall_clock(id)) shift_time(&the_clock, time);
  return result;
}

long stub_gettimeofday(struct timeval *time, void *zone) {
  if (zone) SYS(gettimeofday, NULL, zone);
  struct timespec now;
  stub_clock_gettime(CLOCK_REALTIME, &now);
  if (time) *time = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
  return 0;
}

time_t stub_time(time_t *copy) {
  struct timespec now;
  stub_clock_gettime(CLOCK_REALTIME, &now);
  if (copy) *copy = now.tv_sec;
  return now.tv_sec;
}
