// A program works out deadlines from the fake time, and the kernel compares them with the real one. So each function
// that takes a deadline gets it moved back.
#include <linux/futex.h>
#include "preload.h"

// Condition variables and timers do not tell which clock they were made for.
#define UNKNOWN_CLOCK (-1)

typedef const struct timespec *deadline_t;

// The monotonic clock counts from boot and the fake one is past 1980, so a deadline is far nearer to its own.
static bool is_nearer_wall_time(struct clock *clock, deadline_t deadline) {
  int64_t halfway = real_now(CLOCK_MONOTONIC) / 2 + fake_at(clock, real_now(CLOCK_REALTIME)) / 2;
  return deadline->tv_sec > halfway / BILLION;
}

static __attribute__((noinline)) deadline_t move_back(clockid_t id, deadline_t deadline, struct timespec *moved) {
  struct clock *clock = fake_clock();
  if (!clock || !deadline) return deadline;
  if (id == UNKNOWN_CLOCK ? !is_nearer_wall_time(clock, deadline) : !is_wall_clock(id)) return deadline;
  *moved = real_deadline(clock, *deadline, real_now(CLOCK_REALTIME));
  return moved;
}

#define MOVED(id) move_back(id, deadline, &(struct timespec){0})
#define WAIT(type, name, parameters, ...) \
  EXPORT type name parameters { \
    __typeof__(&name) next = NEXT(name); \
    return next ? next(__VA_ARGS__) : ENOSYS; \
  }
#define TIMED(name, id) WAIT(int, name, (void *object, deadline_t deadline), object, MOVED(id))
#define CLOCKED(name) WAIT(int, name, (void *object, clockid_t id, deadline_t deadline), object, id, MOVED(id))
#define TIMED_PAIR(name, id) WAIT(int, name, (void *a, void *b, deadline_t deadline), a, b, MOVED(id))
#define CLOCKED_PAIR(name) WAIT(int, name, (void *a, void *b, clockid_t id, deadline_t deadline), a, b, id, MOVED(id))
#define QUEUE(type, name) \
  WAIT(type, name, (int queue, void *text, size_t size, long rank, deadline_t deadline), queue, text, size, rank, \
       MOVED(CLOCK_REALTIME))

TIMED(pthread_mutex_timedlock, CLOCK_REALTIME)
TIMED(pthread_rwlock_timedrdlock, CLOCK_REALTIME)
TIMED(pthread_rwlock_timedwrlock, CLOCK_REALTIME)
TIMED(sem_timedwait, CLOCK_REALTIME)
TIMED(mtx_timedlock, CLOCK_REALTIME)
CLOCKED(pthread_mutex_clocklock)
CLOCKED(pthread_rwlock_clockrdlock)
CLOCKED(pthread_rwlock_clockwrlock)
CLOCKED(sem_clockwait)
TIMED_PAIR(pthread_cond_timedwait, UNKNOWN_CLOCK)
TIMED_PAIR(pthread_timedjoin_np, CLOCK_REALTIME)
TIMED_PAIR(cnd_timedwait, CLOCK_REALTIME)
CLOCKED_PAIR(pthread_cond_clockwait)
CLOCKED_PAIR(pthread_clockjoin_np)
QUEUE(int, mq_timedsend)
QUEUE(long, mq_timedreceive)
WAIT(int, clock_nanosleep, (clockid_t id, int flags, deadline_t deadline, struct timespec *left), id, flags,
     flags & TIMER_ABSTIME ? MOVED(id) : deadline, left)

static const struct itimerspec *move_timer(int flags, const struct itimerspec *timer, struct itimerspec *moved) {
  if (!timer || !(flags & TIMER_ABSTIME)) return timer;
  *moved = *timer;
  move_back(UNKNOWN_CLOCK, &timer->it_value, &moved->it_value);
  return moved;
}

#define TIMER(name, handle_type) \
  WAIT(int, name, (handle_type handle, int flags, const struct itimerspec *timer, struct itimerspec *old), handle, \
       flags, move_timer(flags, timer, &(struct itimerspec){0}), old)

TIMER(timer_settime, timer_t)
TIMER(timerfd_settime, int)

// C++'s futures and Abseil wait on a futex by themselves, and some builds of libstdc++ read the clock this way.
EXPORT long syscall(long number, long a, long b, long c, long d, long e, long f) {
  struct timespec moved;
  if (number == SYS_futex && b & FUTEX_CLOCK_REALTIME && (b & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET)
    d = (long)move_back(CLOCK_REALTIME, (deadline_t)d, &moved);
  long result = system_call(number, a, b, c, d, e, f);
  if (number == SYS_clock_gettime && result == 0 && is_wall_clock(a) && fake_clock())
    shift_time(fake_clock(), (struct timespec *)b);
  if (result >= 0 || result < -4095) return result;
  errno = -result;
  return -1;
}
