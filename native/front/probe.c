/* Questions about addresses, answered without touching them. */

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "front.h"

enum { SMALLEST_PAGE = 4096, ROOMY_STACK = 512 * 1024 };

typedef struct Range {
  uintptr_t low, high;
} Range;

static Range thread_stack(void) {
  static _Thread_local Range stack;
  if (!stack.high) {
    stack = (Range){1, 1}; /* Stays empty if the system cannot tell. */
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
      void *low;
      size_t size;
      pthread_attr_getstack(&attributes, &low, &size);
      pthread_attr_destroy(&attributes);
      stack = (Range){(uintptr_t)low, (uintptr_t)low + size};
    }
  }
  return stack;
}

static bool is_on_stack(const void *start, size_t size) {
  Range stack = thread_stack();
  uintptr_t here = (uintptr_t)__builtin_frame_address(0), first = (uintptr_t)start;
  return stack.low <= here && here <= first && first < stack.high && size <= stack.high - first;
}

bool is_dead_stack(const void *start, const void *frame) {
  Range stack = thread_stack();
  uintptr_t first = (uintptr_t)start, top = (uintptr_t)frame;
  /* Only so far down, because an unlimited stack's range may take in the heap. */
  return stack.low <= first && first < top && top < stack.high && top - first < ROOMY_STACK;
}

bool stack_is_small(void) {
  Range stack = thread_stack();
  uintptr_t here = (uintptr_t)__builtin_frame_address(0);
  if (stack.low == stack.high) return false;
  /* Outside its thread's stack, the caller is a coroutine, whose room cannot be known. */
  return here < stack.low + ROOMY_STACK || here >= stack.high;
}

/* Has the kernel compare a word and wake nobody. Unlike the other calls that report a bad address,
 * this one needs no file descriptor, and no sandbox forbids it. */
static bool page_is_readable(uintptr_t address) {
  static uint32_t nowhere;
  return syscall(SYS_futex, address & ~(uintptr_t)3, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0L, &nowhere,
                 0) == 0 ||
         errno == EAGAIN;
}

bool is_readable(const void *start, size_t size) {
  uintptr_t first = (uintptr_t)start, end = first + size;
  if (end < first) return false;
  if (is_on_stack(start, size)) return true;
  for (uintptr_t at = first; at < end; at = (at | (SMALLEST_PAGE - 1)) + 1) {
    if (!page_is_readable(at)) return false;
  }
  return true;
}
