// The preload library's wall clocks.
#include <link.h>
#include <sys/auxv.h>
#include <sys/timeb.h>
#include <unistd.h>
#include "preload.h"
#include "selection.h"
#include "symbols.h"

struct search {
  const char *name;
  bool past_this_library;
  void *found;
};

extern const char __ehdr_start[] __attribute__((visibility("hidden")));

static int search_object(struct dl_phdr_info *object, size_t size __attribute__((unused)), void *data) {
  struct search *search = data;
  if (search->past_this_library && object->dlpi_addr != getauxval(AT_SYSINFO_EHDR))
    search->found = find_function(object->dlpi_addr, object->dlpi_phdr, object->dlpi_phnum, search->name);
  if (object->dlpi_addr == (uintptr_t)__ehdr_start) search->past_this_library = true;
  return search->found != NULL;
}

void *find_next(void **cache, const char *name) {
  struct search search = {.name = name};
  dl_iterate_phdr(search_object, &search);
  return *cache = search.found;
}

static enum { UNDECIDED, REAL, FAKE } state;
static struct clock the_clock;
static const volatile uint16_t *vdso_entry;

// It runs before main, since a program may clear its environment. Another library's start-up may need it sooner still.
static __attribute__((constructor, noinline)) void decide(void) {
  if (state != UNDECIDED || !environ) return;
  struct settings settings = {0};
  for (char **variable = environ; *variable; variable++) take_variable(&settings, *variable);
  bool selected = is_selected(&settings, SYS(getpid, 0));
  if (selected && !start_clock(&the_clock, settings.clock)) complain("cannot read the clock in ", settings.clock);
  vdso_entry = find_in_vdso(getauxval(AT_SYSINFO_EHDR), "__vdso_clock_gettime");
  __atomic_store_n(&state, selected ? FAKE : REAL, __ATOMIC_RELEASE);
}

struct clock *fake_clock(void) {
  if (__atomic_load_n(&state, __ATOMIC_ACQUIRE) == UNDECIDED) decide();
  return state == FAKE ? &the_clock : NULL;
}

static inline int read_real(clockid_t id, struct timespec *time) {
  int result = NEXT(clock_gettime)(id, time);
  // A Go program that links a C library has its vDSO patched too, and must not be shifted twice.
  if (vdso_entry && *vdso_entry == JUMP_OPCODE) SYS(clock_gettime, id, time);
  return result;
}

int64_t real_now(clockid_t id) {
  struct timespec time;
  read_real(id, &time);
  return nanoseconds(&time);
}

EXPORT int clock_gettime(clockid_t id, struct timespec *time) {
  if (!is_wall_clock(id) || !fake_clock()) return NEXT(clock_gettime)(id, time);
  int result = read_real(id, time);
  if (result == 0) shift_time(&the_clock, time);
  return result;
}

static struct timespec wall_time(void) {
  struct timespec time;
  clock_gettime(CLOCK_REALTIME, &time);
  return time;
}

EXPORT int gettimeofday(struct timeval *time, void *zone) {
  if (zone) SYS(gettimeofday, NULL, zone);
  struct timespec now = wall_time();
  if (time) *time = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
  return 0;
}

EXPORT time_t time(time_t *copy) {
  time_t seconds = wall_time().tv_sec;
  if (copy) *copy = seconds;
  return seconds;
}

EXPORT int timespec_get(struct timespec *time, int base) {
  if (base != TIME_UTC) return NEXT(timespec_get) ? NEXT(timespec_get)(time, base) : 0;
  *time = wall_time();
  return base;
}

EXPORT int ftime(struct timeb *time) {
  struct timespec now = wall_time();
  *time = (struct timeb){.time = now.tv_sec, .millitm = now.tv_nsec / 1000000};
  return 0;
}
