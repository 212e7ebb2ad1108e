/* The table behind handles. It grows a chunk at a time and is read without a lock. */

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "front.h"

enum { CHUNK_SIZE = 256, CHUNK_COUNT = (1 << INDEX_BITS) / CHUNK_SIZE };

typedef struct Entry {
  Slot slot;
  Shortcut *shortcut;
  pthread_mutex_t turn; /* Guards the shortcut. No Python and no caller's code runs under it. */
} Entry;

static Entry *_Atomic chunks[CHUNK_COUNT];

static void reset_turns(Entry *chunk) {
  for (size_t i = 0; i < CHUNK_SIZE; i++) pthread_mutex_init(&chunk[i].turn, NULL);
}

Slot *slot_at(size_t index) {
  if (index >> INDEX_BITS) return NULL;
  Entry *_Atomic *place = &chunks[index / CHUNK_SIZE];
  if (!*place) {
    Entry *fresh = calloc(CHUNK_SIZE, sizeof(Entry)), *none = NULL;
    if (!fresh) return NULL;
    reset_turns(fresh);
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

void reset_slots_in_child(void) {
  for (size_t i = 0; i < CHUNK_COUNT && chunks[i]; i++) reset_turns(chunks[i]);
}
