/* The library's plain C front: it finds Python, starts it, and lets each exported call in. */

#ifndef OHAI_FRONT_H
#define OHAI_FRONT_H

#include <limits.h>

#include "shared.h"

/* ---- gate.c ---- */

extern Front front;

/* Starts Python if need be. After true, call a body and then `leave`. */
bool enter(const char *function);
void leave(void);

/* A thread that was cancelled inside a call would keep its locks for ever. So a pending request
 * acts here, before the call has done anything, and a later one waits. Gives the state to restore.
 */
int hold_off_cancellation(void);

/* ---- errors.c ---- */

void set_last_error(const char *message);

/* Sets the last error and prints it. Always false. */
bool fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* ---- locate.c ---- */

typedef struct Installation {
  char interpreter[PATH_MAX];
  char libpython[PATH_MAX];
} Installation;

/* Fills PATH_MAX bytes at most. True if the path is whole, and exists. */
bool make_path(char *path, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The folder of the Python package that this library belongs to. */
const char *package_dir(void);

bool find_python(Installation *found);

/* ---- bundle.c ---- */

/* Names a bundle's Python, and loads the system libraries that it needs. */
bool open_bundle(const char *runtime, Installation *found);

/* ---- host_python.c ---- */

/* Whether the process has an initialised Python. If so, its symbols are global from now on. */
bool find_host_python(void);

/* ---- python.c ---- */

typedef enum Start { START_PENDING, START_DONE, START_FAILED } Start;

bool launch_python(const Installation *installation);

/* Runs _boot.py, which fills in `front.bodies`. Still pending if Ctrl-C cut it short. */
Start boot_package(bool is_embedded);

/* Of the Python that the package was booted in. One that was finalised never runs again. */
bool python_is_running(void);
bool thread_is_in_our_interpreter(void);

void interrupt_python(void);
void python_before_fork(void);
void python_after_fork(bool is_child);

/* ---- sanitizers.c ---- */

bool host_checks_leaks(void);

/* Between true and false, what this thread allocates is never reported as a leak. It nests. */
void excuse_allocations(bool is_excused);

/* ---- slots.c ---- */

Slot *slot_at(size_t index);

/* The slot of a live handle of that kind, or NULL. */
Slot *find_slot(const void *handle, SlotKind kind);

void set_shortcut(Slot *model, Shortcut *shortcut);

/* The model's shortcut, or NULL. It is the caller's alone until `release_shortcut`. */
Shortcut *acquire_shortcut(Slot *model, const void *handle, bool may_wait);
void release_shortcut(Slot *model);

/* The slot of a live tensor, whose buffer then stays until `unpin_tensor`; or NULL. */
Slot *pin_tensor(const void *handle);
void unpin_tensor(Slot *tensor);
void wait_until_unpinned(Slot *tensor);

void count_library_array(const void *list, int change);

/* Never false for one of the models' arrays, and seldom true for anything else. */
bool may_be_library_array(const void *list);

void reset_slots_in_child(void);

/* ---- probe.c ---- */

/* Makes no system call for a range in the frames of this thread's callers. */
bool is_readable(const void *start, size_t size);

/* Whether an address is on this thread's stack below `frame`, where no caller's data can be. */
bool is_dead_stack(const void *start, const void *frame);

/* Whether this thread has too little stack left to import Python modules. */
bool stack_is_small(void);

#endif
