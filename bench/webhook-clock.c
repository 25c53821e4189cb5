// Prints the CPU time of one read of the wall clock, in nanoseconds, and the last time read.
#include <stdio.h>
#include <sys/resource.h>
#include <time.h>

int main(void) {
  const int reads = 5000000;
  struct timespec now;
  struct rusage used;
  for (int read = 0; read < reads; read++) clock_gettime(CLOCK_REALTIME, &now);
  getrusage(RUSAGE_SELF, &used);
  double microseconds = (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1e6 + used.ru_utime.tv_usec + used.ru_stime.tv_usec;
  printf("%f %ld\n", microseconds * 1000 / reads, (long)now.tv_sec);
}
