// Prints the seconds since 1970 by each of the C library's clocks. With an argument, again for each line of input.
#include <stdio.h>
#include <sys/time.h>
#include <time.h>

int main(int count, char **arguments) {
  do {
    struct timespec fine, coarse, c11;
    struct timeval day;
    clock_gettime(CLOCK_REALTIME, &fine);
    clock_gettime(CLOCK_REALTIME_COARSE, &coarse);
    timespec_get(&c11, TIME_UTC);
    gettimeofday(&day, NULL);
    printf("%ld %ld %ld %ld %ld\n", fine.tv_sec, coarse.tv_sec, c11.tv_sec, day.tv_sec, time(NULL));
    fflush(stdout);
  } while (count > 1 && getchar() == '\n');
}
