// Drives pools as plans do, for ThreadSanitizer to watch. Tasks use plain memory, so a missing
// order between a job's tasks and its caller, or between one job and the next, shows as a race.

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "run/pool.h"

enum { MOST_THREADS = 8, MOST_TASKS = 37, POOLS = 12, JOBS = 300, JOBS_PER_PAUSE = 50 };
enum { LONGER_THAN_A_SPIN = 2000 };  // Microseconds.

struct job {
  int64_t number, tasks, threads;
  const int64_t *before;
  int64_t *after, *tasks_by_thread;
};

static void require(int condition, const char *what) {
  if (condition) return;
  fprintf(stderr, "failed: %s\n", what);
  exit(1);
}

static void run_task(void *argument, int64_t task, int thread) {
  struct job *job = argument;
  require(task >= 0 && task < job->tasks && thread >= 0 && thread < job->threads, "in range");
  require(job->before[(task * 7) % MOST_TASKS] <= job->number, "no later job has begun");
  job->after[task] = job->number;
  job->tasks_by_thread[thread]++;  // As a thread's scratch is used.
  // Lets the workers in even where they share one CPU with the caller.
  if ((job->number + task) % 97 == 0) usleep(50);
}

static void use_pool(int threads, int jobs) {
  struct pool *pool = pool_create(threads, NULL, 0);
  require(pool != NULL, "pool_create");
  int64_t results[2][MOST_TASKS] = {0}, by_thread[MOST_THREADS] = {0}, given = 0;
  for (int64_t number = 1; number <= jobs; number++) {
    int64_t tasks = number * 11 % (MOST_TASKS + 1), done = 0;
    struct job job = {number, tasks, threads, results[~number & 1], results[number & 1], by_thread};
    pool_run(pool, run_task, &job, tasks);
    for (int64_t task = 0; task < tasks; task++) require(job.after[task] == number, "each ran");
    for (int thread = 0; thread < threads; thread++) done += by_thread[thread];
    require(done == (given += tasks), "none ran twice");
    if (number % JOBS_PER_PAUSE == 0) usleep(LONGER_THAN_A_SPIN);
  }
  pool_destroy(pool);
}

// Pools end before their workers start, just after, while those spin, and while they sleep.
static void *use_pools(void *unused) {
  const int jobs[] = {0, 1, JOBS - 1, JOBS};
  for (int round = 0; round < POOLS; round++) use_pool(2 + round % 3 * 3, jobs[round % 4]);
  return unused;
}

int main(void) {
  pthread_t other;
  require(pthread_create(&other, NULL, use_pools, NULL) == 0, "pthread_create");
  use_pools(NULL);
  return pthread_join(other, NULL);
}
