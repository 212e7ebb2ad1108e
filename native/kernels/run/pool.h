// A pool of workers that spin briefly for work and then sleep. One thread at a time may use it.
#pragma once

#include <stdint.h>

struct pool;

// `threads` counts the caller. Workers start with the first job that can use them, and keep to
// `cpus` if any are listed. Null if memory is short.
struct pool *pool_create(int threads, const int *cpus, int cpu_count);
void pool_destroy(struct pool *pool);

typedef void pool_task(void *job, int64_t task, int thread);

// Runs `tasks` tasks, fewer than 2^31, and returns when all are done. The caller is thread 0.
// It waits only for tasks that a worker has begun, so a worker that gets no CPU delays nothing.
void pool_run(struct pool *pool, pool_task *run, void *job, int64_t tasks);

// Says that no job may follow soon, so workers go to sleep earlier.
void pool_rest(struct pool *pool);
