/* The table behind handles. It grows a chunk at a time and is read without a lock. */

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "front.h"

enum { CHUNK_SIZE = 256, CHUNK_COUNT = (1 << INDEX_BITS) / CHUNK_SIZE };

typedef struct Entry {
  Slot slot;
  Shortcut *shortcut;
  pthread_mutex_t turn; /* Guards the shortcut. No Python and no caller's code runs under it. */
  atomic_int pins;
} Entry;

static Entry *_Atomic chunks[CHUNK_COUNT];

static void free_locks(Entry *chunk) {
  for (size_t i = 0; i < CHUNK_SIZE; i++) {
    pthread_mutex_init(&chunk[i].turn, NULL);
    chunk[i].pins = 0;
  }
}

Slot *slot_at(size_t index) {
  if (index >> INDEX_BITS) return NULL;
  Entry *_Atomic *place = &chunks[index / CHUNK_SIZE];
  if (!*place) {
    Entry *fresh = calloc(CHUNK_SIZE, sizeof(Entry)), *none = NULL;
    if (!fresh) return NULL;
    free_locks(fresh);
    if (!atomic_compare_exchange_strong(place, &none, fresh)) free(fresh);
  }
  return &(*place)[index % CHUNK_SIZE].slot;
}

Slot *find_slot(const void *handle, SlotKind kind) {
  size_t index = (uintptr_t)handle & ((1 << INDEX_BITS) - 1);
  Entry *chunk = chunks[index / CHUNK_SIZE];
  if (!handle || !chunk) return NULL;
  Slot *slot = &chunk[index % CHUNK_SIZE].slot;
  bool is_live = __atomic_load_n(&slot->handle, __ATOMIC_ACQUIRE) == (uintptr_t)handle;
  return is_live && slot->kind == kind ? slot : NULL;
}

void set_shortcut(Slot *model, Shortcut *shortcut) {
  Entry *entry = (Entry *)model;
  /* Withdrawn first, so that a thread running in a loop cannot keep winning the lock. */
  __atomic_store_n(&entry->shortcut, NULL, __ATOMIC_RELAXED);
  pthread_mutex_lock(&entry->turn);
  __atomic_store_n(&entry->shortcut, shortcut, __ATOMIC_RELAXED);
  pthread_mutex_unlock(&entry->turn);
}

Shortcut *acquire_shortcut(Slot *model, const void *handle, bool may_wait) {
  Entry *entry = (Entry *)model;
  if ((may_wait ? pthread_mutex_lock : pthread_mutex_trylock)(&entry->turn) != 0) return NULL;
  Shortcut *shortcut = __atomic_load_n(&entry->shortcut, __ATOMIC_RELAXED);
  if (shortcut && find_slot(handle, SLOT_MODEL)) return shortcut;
  release_shortcut(model);
  return NULL;
}

void release_shortcut(Slot *model) { pthread_mutex_unlock(&((Entry *)model)->turn); }

Slot *pin_tensor(const void *handle) {
  Slot *tensor = find_slot(handle, SLOT_TENSOR);
  if (!tensor) return NULL;
  ((Entry *)tensor)->pins++;
  atomic_thread_fence(
      memory_order_seq_cst); /* Either Python sees the pin, or this sees its change. */
  if (find_slot(handle, SLOT_TENSOR)) return tensor;
  unpin_tensor(tensor);
  return NULL;
}

void unpin_tensor(Slot *tensor) { ((Entry *)tensor)->pins--; }

void wait_until_unpinned(Slot *tensor) {
  atomic_thread_fence(memory_order_seq_cst);
  while (((Entry *)tensor)->pins > 0) nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
}

/* How many of the models' arrays have each hash. */
static atomic_int *array_count(const void *list) {
  static atomic_int counts[16381];
  return &counts[(uintptr_t)list % (sizeof(counts) / sizeof(*counts))];
}

void count_library_array(const void *list, int change) { *array_count(list) += change; }

bool may_be_library_array(const void *list) { return *array_count(list) > 0; }

void reset_slots_in_child(void) {
  for (size_t i = 0; i < CHUNK_COUNT && chunks[i]; i++) free_locks(chunks[i]);
}
