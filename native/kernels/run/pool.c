#define _GNU_SOURCE
#include "pool.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define CACHE_LINE 64
// How long a worker spins: enough to bridge a serial step, or after a run, a call that follows.
#define SPIN_NANOSECONDS 300000
#define RESTING_SPIN_NANOSECONDS 40000
// A caller that has waited this long may be waiting for a worker that has lost its CPU. It naps,
// so that the worker can take this one.
#define PATIENCE_NANOSECONDS 2000000
#define NAP_NANOSECONDS 20000
#define SPINS_PER_LOOK 128
#define WORKER_STACK (256 << 10)

// Each thread starts on its own range of tasks, so that from step to step it meets the data that
// its cache holds. One that runs out takes from the far end of another's.
struct member {
  alignas(CACHE_LINE) _Atomic uint64_t range;  // The first task, and above it the end.
  struct pool *pool;
  pthread_t thread;
  atomic_int cpu;  // Where it last looked for work.
};

struct pool {
  int threads, started;  // Both count the caller.
  unsigned forks;
  bool has_cpus;
  cpu_set_t cpus;
  // A successful claim shows that these two belong to a job that has not ended.
  alignas(CACHE_LINE) pool_task *run;
  void *job;
  _Atomic uint32_t epoch;  // Counts jobs. Sleepers wait on it.
  atomic_bool resting, stopping;
  alignas(CACHE_LINE) _Atomic int64_t finished;
  atomic_int sleepers;
  struct member members[];
};

static atomic_uint forks;

static void count_fork(void) { forks++; }
static void watch_forks(void) { pthread_atfork(NULL, NULL, count_fork); }

static int64_t nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void note_cpu(struct member *member) {
  int cpu = sched_getcpu();
  if (member->cpu != cpu) member->cpu = cpu;
}

struct wait {
  unsigned spins;
  int64_t since;
};

// One turn of a busy wait. Now and then it gives how long the wait has lasted, and otherwise 0.
//
// It yields only to the pool's own threads: any other would keep the CPU for a whole time slice.
static int64_t spin(struct pool *pool, struct member *self, struct wait *wait) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("isb");
#endif
  if (++wait->spins % SPINS_PER_LOOK) return 0;
  note_cpu(self);
  int sharing = 0;
  for (int i = 0; i < pool->threads; i++) sharing += pool->members[i].cpu == self->cpu;
  if (sharing > 1) sched_yield();
  if (!wait->since) wait->since = nanoseconds();
  return nanoseconds() - wait->since;
}

// A task from one end of a member's range, or -1.
static int64_t claim(struct member *member, bool from_front) {
  uint64_t range = member->range;
  for (;;) {
    uint32_t first = range, end = range >> 32;
    if (first >= end) return -1;
    uint64_t rest = from_front ? range + 1 : range - (UINT64_C(1) << 32);
    if (atomic_compare_exchange_weak(&member->range, &range, rest)) {
      return from_front ? first : end - 1;
    }
  }
}

static int64_t work(struct pool *pool, int thread) {
  int64_t done = 0, task;
  note_cpu(&pool->members[thread]);
  for (int i = 0; i < pool->threads; i++) {
    struct member *member = &pool->members[(thread + i) % pool->threads];
    for (; (task = claim(member, i == 0)) >= 0; done++) pool->run(pool->job, task, thread);
  }
  return done;
}

static uint32_t await_job(struct pool *pool, struct member *self, uint32_t seen) {
  for (struct wait wait = {0}; pool->epoch == seen;) {
    int64_t waited = spin(pool, self, &wait);
    if (waited < (pool->resting ? RESTING_SPIN_NANOSECONDS : SPIN_NANOSECONDS)) continue;
    pool->sleepers++;
    syscall(SYS_futex, &pool->epoch, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
    pool->sleepers--;
  }
  return pool->epoch;
}

static void announce(struct pool *pool) {
  pool->epoch++;
  if (pool->sleepers) syscall(SYS_futex, &pool->epoch, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

static void *serve(void *argument) {
  struct member *self = argument;
  struct pool *pool = self->pool;
  if (pool->has_cpus) sched_setaffinity(0, sizeof pool->cpus, &pool->cpus);
  for (uint32_t seen = pool->epoch; !pool->stopping; seen = await_job(pool, self, seen)) {
    int64_t done = work(pool, self - pool->members);
    if (done) pool->finished += done;
  }
  return NULL;
}

// Workers that cannot be started are done without: the others take their tasks.
static void start_workers(struct pool *pool) {
  pool->forks = forks, pool->started = 1, pool->sleepers = 0;
  pthread_attr_t attributes;
  if (pthread_attr_init(&attributes)) return;
  pthread_attr_setstacksize(&attributes, WORKER_STACK);
  sigset_t all, previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);  // The host's signals are not ours to take.
  for (; pool->started < pool->threads; pool->started++) {
    struct member *member = &pool->members[pool->started];
    if (pthread_create(&member->thread, &attributes, serve, member)) break;
    pthread_setname_np(member->thread, "ohai-worker");
  }
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
  pthread_attr_destroy(&attributes);
}

// A forked child has the pool's memory but none of its threads.
static bool has_workers(const struct pool *pool) { return pool->started && pool->forks == forks; }

struct pool *pool_create(int threads, const int *cpus, int cpu_count) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  size_t size = sizeof(struct pool) + threads * sizeof(struct member);
  struct pool *pool = aligned_alloc(CACHE_LINE, size);
  if (!pool) return NULL;
  memset(pool, 0, size);
  pool->threads = threads;
  pool->has_cpus = cpu_count > 0;
  for (int i = 0; i < cpu_count; i++) CPU_SET(cpus[i], &pool->cpus);
  for (int i = 0; i < threads; i++) pool->members[i].pool = pool;
  return pool;
}

void pool_destroy(struct pool *pool) {
  if (has_workers(pool)) {
    pool->stopping = true;
    announce(pool);
    for (int i = 1; i < pool->started; i++) pthread_join(pool->members[i].thread, NULL);
  }
  free(pool);
}

void pool_run(struct pool *pool, pool_task *run, void *job, int64_t tasks) {
  if (pool->threads == 1 || tasks == 1) {
    for (int64_t task = 0; task < tasks; task++) run(job, task, 0);
    return;
  }
  if (!has_workers(pool)) start_workers(pool);
  pool->run = run, pool->job = job;
  atomic_store_explicit(&pool->resting, false, memory_order_relaxed);
  atomic_store_explicit(&pool->finished, 0, memory_order_relaxed);
  for (int i = 0; i < pool->threads; i++) {
    uint64_t first = (tasks * i + pool->threads - 1) / pool->threads;
    uint64_t end = (tasks * (i + 1) + pool->threads - 1) / pool->threads;
    atomic_store_explicit(&pool->members[i].range, end << 32 | first, memory_order_release);
  }
  announce(pool);
  int64_t theirs = tasks - work(pool, 0);
  for (struct wait wait = {0}; pool->finished < theirs;) {
    if (spin(pool, &pool->members[0], &wait) < PATIENCE_NANOSECONDS) continue;
    nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
  }
}

void pool_rest(struct pool *pool) {
  atomic_store_explicit(&pool->resting, true, memory_order_relaxed);
}
