/* The way into Python: starts it once, and keeps calls in step with the host's forks and exit. */

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "front.h"
#include "ohai.h"

enum { LAUNCH_STACK = 8 << 20, EXIT_PATIENCE_MS = 5000 };

static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic Start start_state;
static char *_Atomic start_failure;
static atomic_bool is_embedded; /* Whether the interpreter is ours and not the host's. */

static atomic_int calls_in_flight;
static atomic_bool is_exiting;
static _Thread_local int own_calls_in_flight;
static _Thread_local bool is_exiting_thread;
static _Thread_local bool must_interrupt;
static _Thread_local int cancel_state_of_caller;
static _Thread_local const void *entry_frame;

/* Exit unloads the libraries that other threads may be computing in, so it waits for them. */
static void drain_calls(void) {
  is_exiting_thread = true;
  if (atomic_exchange(&is_exiting, true)) return;
  for (int waited = 0; waited < EXIT_PATIENCE_MS && calls_in_flight > own_calls_in_flight;
       waited++) {
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
  }
}

/* Exit handlers run last first, so this is repeated after loading a library that has its own. */
static void guard_exit(void) {
  if (is_embedded) atexit(drain_calls);
}

static void raise_interrupt_on_return(void) { must_interrupt = true; }

static bool is_below_caller(const void *start) { return is_dead_stack(start, entry_frame); }

Front front = {
    .abi_digest = ABI_DIGEST,
    .slot_at = slot_at,
    .set_shortcut = set_shortcut,
    .wait_until_unpinned = wait_until_unpinned,
    .count_library_array = count_library_array,
    .is_readable = is_readable,
    .is_below_caller = is_below_caller,
    .stack_is_small = stack_is_small,
    .set_last_error = set_last_error,
    .raise_interrupt_on_return = raise_interrupt_on_return,
    .guard_exit = guard_exit,
    .current_cpu = sched_getcpu,
    .excuse_allocations = excuse_allocations,
};

static void conclude_start(Start outcome) {
  if (outcome == START_PENDING) {
    interrupt_python();
    return;
  }
  if (outcome == START_FAILED) start_failure = strdup(OHAI_LastError());
  start_state = outcome;
}

static void *embed_python(void *unused) {
  static Installation installation;
  is_embedded = true;
  guard_exit();
  excuse_allocations(true);
  bool is_up = find_python(&installation) && launch_python(&installation);
  conclude_start(is_up ? boot_package(true) : START_FAILED);
  excuse_allocations(false);
  return unused;
}

/* On another thread only if it must be: a caller inside dlopen would deadlock with it. */
static void embed_python_with_room(void) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, LAUNCH_STACK);
  pthread_t thread;
  if (stack_is_small() && pthread_create(&thread, &attributes, embed_python, NULL) == 0) {
    pthread_join(thread, NULL);
  } else {
    embed_python(NULL);
  }
  pthread_attr_destroy(&attributes);
}

static void start(void) {
  pthread_mutex_lock(&start_lock);
  if (start_state == START_PENDING && !is_embedded && !find_host_python()) embed_python_with_room();
  pthread_mutex_unlock(&start_lock);
  /* Outside the lock, for which a thread that holds the GIL may be waiting. Booting twice is safe.
   */
  if (start_state == START_PENDING) conclude_start(boot_package(is_embedded));
}

static bool is_open(const char *function) {
  if (is_exiting && !is_exiting_thread && own_calls_in_flight == 1) {
    set_last_error("the process is exiting");
    return false;
  }
  if (start_state == START_PENDING) start();
  if (start_state != START_DONE) {
    if (start_failure) set_last_error(start_failure);
    return false;
  }
  if (!python_is_running()) {
    return fail("%s: the host's Python has ended, and ohai cannot start twice in one process",
                function);
  }
  return thread_is_in_our_interpreter() || fail(
                                               "%s: this thread belongs to another Python "
                                               "interpreter than the one that first called ohai",
                                               function);
}

int hold_off_cancellation(void) {
  int state;
  pthread_testcancel();
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
  return state;
}

bool enter(const char *function) {
  if (own_calls_in_flight == 0) cancel_state_of_caller = hold_off_cancellation();
  entry_frame = __builtin_frame_address(0);
  own_calls_in_flight++;
  calls_in_flight++;
  if (is_open(function)) return true;
  leave();
  return false;
}

void leave(void) {
  calls_in_flight--;
  own_calls_in_flight--;
  if (must_interrupt) {
    must_interrupt = false;
    interrupt_python();
  }
  if (own_calls_in_flight == 0) pthread_setcancelstate(cancel_state_of_caller, NULL);
}

static bool owns_python(void) {
  return is_embedded && start_state == START_DONE && python_is_running();
}

static _Thread_local int cancel_state_before_fork;

static void before_fork(void) {
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_before_fork);
  pthread_mutex_lock(&start_lock);
  if (owns_python()) python_before_fork();
}

static void after_fork_in_parent(void) {
  if (owns_python()) python_after_fork(false);
  pthread_mutex_unlock(&start_lock);
  pthread_setcancelstate(cancel_state_before_fork, NULL);
}

static void after_fork_in_child(void) {
  calls_in_flight = own_calls_in_flight;
  reset_slots_in_child();
  if (owns_python()) python_after_fork(true);
  pthread_mutex_unlock(&start_lock);
  pthread_setcancelstate(cancel_state_before_fork, NULL);
}

__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
