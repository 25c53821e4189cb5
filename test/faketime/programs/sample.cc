// Like each sample, prints the seconds since 1970, and the milliseconds that two waits of 500 took.
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <future>
using namespace std::chrono;

int main() {
  auto start = steady_clock::now();
  std::promise<void> never;
  never.get_future().wait_until(system_clock::now() + 500ms);
  std::mutex mutex;
  std::unique_lock<std::mutex> lock(mutex);
  std::condition_variable().wait_until(lock, system_clock::now() + 500ms);
  printf("%ld %ld\n", system_clock::to_time_t(system_clock::now()), (steady_clock::now() - start) / 1ms);
}
