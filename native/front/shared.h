/* What the front and Python both see. cffi reads this file too, so it holds only plain types. */

#ifndef OHAI_SHARED_H
#define OHAI_SHARED_H

#include "mindspore/model.h"

/* A handle's low bits are the index of its slot. The rest never repeat for that slot. */
#define INDEX_BITS 24

/* Opaque in the headers, but laid out as on OpenHarmony. */
struct NNRTDeviceDesc {
  size_t id;
  OH_AI_NNRTDeviceType type;
  char name[128];
};

typedef enum SlotKind { SLOT_OTHER, SLOT_TENSOR, SLOT_MODEL } SlotKind;

/* The memory that a tensor was last given: its own buffer, or a caller's. */
typedef struct Attachment {
  uintptr_t address;
  size_t room;         /* SIZE_MAX if nobody knows. */
  bool is_room_stated; /* By the caller, as against taken from the tensor's byte size. */
} Attachment;

typedef struct TensorState {
  uintptr_t data; /* The attachment's address, or 0 while the tensor is too large for it. */
  Attachment attachment;
  uintptr_t own_buffer;
  size_t byte_size;
  int64_t element_count;
  const char *name;
  OH_AI_AllocatorHandle allocator;
  OH_AI_DataType data_type;
  OH_AI_Format format;
  bool follows_result; /* Its type and shape are a run's, and the next run replaces them. */
  bool is_weight; /* It shows a training model's memory, which must not be swapped for other. */
  size_t rank;
  int64_t shape[OH_AI_MAX_SHAPE_NUM];
  int64_t shown_shape[OH_AI_MAX_SHAPE_NUM]; /* The copy that callers see, and may scribble on. */
} TensorState;

/* An object as C sees it. Python writes slots, and they are never freed or moved, so reading one
 * is safe whatever has become of its object. */
typedef struct Slot {
  SlotKind kind;
  /* 0 once the object has ended. Not first, or a stale pointer to a slot in a caller's
   * uninitialised `outputs` would pass for a list of one live tensor. */
  uintptr_t handle;
  TensorState tensor;
} Slot;

/* A model's inputs, or its outputs. */
typedef struct Side {
  OH_AI_TensorHandleArray array; /* The one that callers get, and may write to. */
  Slot **own;
} Side;

/* All that C needs to serve a model alone. */
typedef struct Shortcut {
  Side inputs;
  Side outputs;
  int (*run)(void *state, void *const *inputs, void *const *outputs); /* NULL if it needs Python. */
  void *state;
  /* For the front's use: each has room for an entry per input and output. */
  Slot **tensors;
  void **buffers;
} Shortcut;

/* What the front offers Python. */
typedef struct Front {
  uint64_t abi_digest;
  void (**bodies)(void); /* Set by Python: a function per export, in the headers' order. */
  Slot *(*slot_at)(size_t index);
  /* Offers a shortcut or, with NULL, withdraws it. Returns once no run uses the previous one. */
  void (*set_shortcut)(Slot *model, Shortcut *shortcut);
  /* Returns once no run has the tensor pinned, after which its old buffer may be freed. */
  void (*wait_until_unpinned)(Slot *tensor);
  /* Counts a model's array in, with 1, or out, with -1. */
  void (*count_library_array)(const void *list, int change);
  bool (*is_readable)(const void *start, size_t size);
  /* Whether an address is on the stack, but in no frame of this call's callers. */
  bool (*is_below_caller)(const void *start);
  bool (*stack_is_small)(void);
  void (*set_last_error)(const char *message);
  void (*raise_interrupt_on_return)(void);
  void (*guard_exit)(void);
  int (*current_cpu)(void);
  void (*excuse_allocations)(bool is_excused);
} Front;

#endif
