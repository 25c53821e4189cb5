// Waits until 300 ms from now in each way that takes a deadline, all at once, and prints how long each took.
#define _GNU_SOURCE
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t written = PTHREAD_RWLOCK_INITIALIZER;

static struct timespec *soon(clockid_t clock) {
  static __thread struct timespec time;
  clock_gettime(clock, &time);
  time.tv_sec += (time.tv_nsec + 300000000) / 1000000000;
  time.tv_nsec = (time.tv_nsec + 300000000) % 1000000000;
  return &time;
}

static void condition_on(clockid_t clock) {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_condattr_t attributes;
  pthread_cond_t condition;
  pthread_condattr_init(&attributes);
  pthread_condattr_setclock(&attributes, clock);
  pthread_cond_init(&condition, &attributes);
  pthread_mutex_lock(&mutex);
  pthread_cond_timedwait(&condition, &mutex, soon(clock));
}

static void condition(void) { condition_on(CLOCK_REALTIME); }
static void monotonic_condition(void) { condition_on(CLOCK_MONOTONIC); }
static void mutex(void) { pthread_mutex_timedlock(&held, soon(CLOCK_REALTIME)); }
static void read_lock(void) { pthread_rwlock_timedrdlock(&written, soon(CLOCK_REALTIME)); }
static void sleep_until(void) { clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, soon(CLOCK_REALTIME), NULL); }
static void monotonic_sleep(void) { clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, soon(CLOCK_MONOTONIC), NULL); }
static void sleep_for(void) { usleep(300000); }

static void semaphore(void) {
  sem_t empty;
  sem_init(&empty, 0, 0);
  sem_timedwait(&empty, soon(CLOCK_REALTIME));
}

static void timer(void) {
  struct pollfd file = {timerfd_create(CLOCK_REALTIME, 0), POLLIN};
  timerfd_settime(file.fd, TFD_TIMER_ABSTIME, &(struct itimerspec){.it_value = *soon(CLOCK_REALTIME)}, NULL);
  poll(&file, 1, -1);
}

#define WAY(name) {#name, name}
static struct way {
  const char *name;
  void (*wait)(void);
  pthread_t thread;
} ways[] = {WAY(condition), WAY(monotonic_condition), WAY(mutex), WAY(read_lock), WAY(semaphore),
            WAY(sleep_until), WAY(monotonic_sleep), WAY(sleep_for), WAY(timer)};

static void *measure(void *data) {
  struct way *way = data;
  struct timespec start, end;
  clock_gettime(CLOCK_MONOTONIC, &start);
  way->wait();
  clock_gettime(CLOCK_MONOTONIC, &end);
  printf("%s %ld\n", way->name, (end.tv_sec - start.tv_sec) * 1000 + (end.tv_nsec - start.tv_nsec) / 1000000);
  return NULL;
}

// An argument leaves out the last way.
int main(int count, char **arguments) {
  int total = sizeof ways / sizeof *ways - (count > 1);
  pthread_mutex_lock(&held);
  pthread_rwlock_wrlock(&written);
  for (int index = 0; index < total; index++) pthread_create(&ways[index].thread, NULL, measure, &ways[index]);
  for (int index = 0; index < total; index++) pthread_join(ways[index].thread, NULL);
}
