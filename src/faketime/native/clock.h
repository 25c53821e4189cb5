// The fake clock: a straight line through one pair of real and fake instants. ../clock.ts writes it.
#pragma once
#include <time.h>
#include "system.h"

#define BILLION 1000000000L
#define REREAD_NANOSECONDS (BILLION / 4)
#define SLOTS 4

struct line {
  int64_t real, fake;
  // The rate less one, with 32 binary places, so that a read needs no division.
  int64_t gain;
};

// Readers take no lock, since they may be signal handlers or the child of a fork: a new line goes into a spare slot.
struct clock {
  struct line lines[SLOTS];
  unsigned current;
  int64_t read_at;
  // Empty if the clock never changes.
  char path[256];
};

static inline int64_t field(const char *record, const char *key) {
  for (const char *value; *record; record++)
    if ((value = after(record, key))) return number_at(value);
  return -1;
}

static inline bool take_record(struct clock *clock, const char *record) {
  const int64_t million = 1000000, latest = INT64_MAX / million;
  int64_t real = field(record, "\"realMs\":"), fake = field(record, "\"fakeMs\":");
  int64_t rate = field(record, "\"rateMillionths\":");
  if (field(record, "\"formatVersion\":") != 1 || real < 0 || real > latest || fake < 0 || fake > latest) return false;
  if (rate <= 0 || rate > million * million) return false;
  unsigned next = (__atomic_load_n(&clock->current, __ATOMIC_RELAXED) + 1) % SLOTS;
  int64_t gain = (rate / million - 1) * (1L << 32) + ((rate % million) << 32) / million;
  clock->lines[next] = (struct line){real * million, fake * million, gain};
  __atomic_store_n(&clock->current, next, __ATOMIC_RELEASE);
  return true;
}

// A file that is missing or damaged leaves the clock running as it was.
static __attribute__((noinline, unused)) bool reread(struct clock *clock) {
  char record[256];
  return read_file(clock->path, record, sizeof record) > 0 && take_record(clock, record);
}

// `setting` is a record, or the path of a file that holds one and may change.
static inline bool start_clock(struct clock *clock, const char *setting) {
  if (*setting != '/') return take_record(clock, setting);
  if (length_of(setting) >= sizeof clock->path) return false;
  append(clock->path, setting);
  return reread(clock);
}

static inline int64_t fake_at(struct clock *clock, int64_t real) {
  int64_t read_at = __atomic_load_n(&clock->read_at, __ATOMIC_RELAXED);
  // The coarse clock lags behind the fine one, so a small step back is not a reason to read.
  if (clock->path[0] && (real - read_at > REREAD_NANOSECONDS || read_at - real > REREAD_NANOSECONDS) &&
      __atomic_compare_exchange_n(&clock->read_at, &read_at, real, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
    reread(clock);
  const struct line *line = &clock->lines[__atomic_load_n(&clock->current, __ATOMIC_ACQUIRE)];
  int64_t elapsed = real - line->real;
  __int128 fake = (__int128)line->fake + elapsed + ((__int128)elapsed * line->gain >> 32);
  return fake < 0 ? 0 : fake > INT64_MAX ? INT64_MAX : (int64_t)fake;
}

static inline int64_t nanoseconds(const struct timespec *time) { return time->tv_sec * BILLION + time->tv_nsec; }

static inline bool is_wall_clock(clockid_t id) {
  return id == CLOCK_REALTIME || id == CLOCK_REALTIME_COARSE || id == CLOCK_REALTIME_ALARM || id == CLOCK_TAI;
}

static inline void shift_time(struct clock *clock, struct timespec *time) {
  uint64_t fake = fake_at(clock, nanoseconds(time));
  *time = (struct timespec){fake / BILLION, fake % BILLION};
}

// The real deadline that is as far from now as the fake one is, so that a wait keeps its length at any rate.
static inline struct timespec real_deadline(struct clock *clock, struct timespec deadline, int64_t real) {
  bool invalid = deadline.tv_sec < 0 || deadline.tv_nsec < 0 || deadline.tv_nsec >= BILLION;
  if (invalid || deadline.tv_sec >= INT64_MAX / BILLION) return deadline;
  int64_t moved;
  if (__builtin_add_overflow(real, nanoseconds(&deadline) - fake_at(clock, real), &moved)) moved = INT64_MAX;
  // Zero would disarm a timer, where it should fire at once.
  if (moved < 1) moved = 1;
  return (struct timespec){moved / BILLION, moved % BILLION};
}
