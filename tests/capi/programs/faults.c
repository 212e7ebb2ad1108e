/* Each allocation and each write fails in turn. This program's own malloc, mmap, write and so on
 * stand in for the C library's throughout the process. */

#include "check.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);

/* How many calls of a kind remain until one fails. Below zero, none will. */
static _Thread_local long allocations = -1, writes = -1;

static bool fails(long *countdown, int error) {
  if (*countdown < 0 || (*countdown)-- > 0) return false;
  errno = error;
  return true;
}

/* Which small blocks the interpreter takes, and whether it copes, varies with its version. */
enum { LEAST = 513 };

static bool is_refused(size_t size) { return size >= LEAST && fails(&allocations, ENOMEM); }

void *malloc(size_t size) { return is_refused(size) ? NULL : __libc_malloc(size); }

void *calloc(size_t count, size_t size) {
  return is_refused(count * size) ? NULL : __libc_calloc(count, size);
}

void *realloc(void *old, size_t size) {
  return is_refused(size) ? NULL : __libc_realloc(old, size);
}

void *mmap64(void *address, size_t size, int protection, int flags, int file, off64_t offset) {
  if (is_refused(size)) return MAP_FAILED;
  return (void *)syscall(SYS_mmap, address, size, protection, flags, file, offset);
}

/* A disk that fills up takes a part of what it is given. */
ssize_t write(int file, const void *data, size_t size) {
  if (file <= STDERR_FILENO || writes < 0) return syscall(SYS_write, file, data, size);
  return fails(&writes, ENOSPC) ? -1 : syscall(SYS_write, file, data, size < 256 ? size : 256);
}

int fsync(int file) {
  (void)file;
  return fails(&writes, EIO) ? -1 : 0;
}

int rename(const char *old, const char *new) {
  return fails(&writes, EIO) ? -1 : renameat(AT_FDCWD, old, AT_FDCWD, new);
}

static OH_AI_Status status;
static bool was_injected;

#define FAILING(countdown, n, call) \
  (countdown = (n), status = (call), was_injected = countdown < 0, countdown = -1)

/* Whether the call ran out of memory. It may also have done without. */
static bool ran_out(void) {
  CHECK(status == OH_AI_STATUS_SUCCESS ||
        (was_injected && status == OH_AI_STATUS_LITE_MEMORY_FAILED));
  return status != OH_AI_STATUS_SUCCESS;
}

enum { WIDTH = 512, ROWS = 96 };

/* Of wide.ms, on ones: the last number of the last row. */
static float last_result(Model model) {
  float *x = OH_AI_TensorGetMutableData(input(model, 0));
  const int64_t count = OH_AI_TensorGetElementNum(input(model, 0));
  for (int64_t i = 0; i < count; i++) x[i] = 1;
  OK(predict(model));
  CHECK(OH_AI_TensorGetElementNum(output(model, 0)) == count);
  return ((const float *)OH_AI_TensorGetData(output(model, 0)))[count - 1];
}

static void check_still_works(Model model) {
  static float expected;
  const float result = last_result(model);
  if (!expected) expected = result;
  CHECK(are_near(&result, &expected, 1));
  OH_AI_ModelDestroy(&model);
}

CASE(a_build_runs_out_of_memory) {
  check_still_works(build("wide.ms"));
  int failures = 0;
  for (long n = 0; n == 0 || was_injected; n++) {
    Model model = OH_AI_ModelCreate();
    Context context = cpu_context();
    FAILING(allocations, n, OH_AI_ModelBuildFromFile(model, "wide.ms", MINDIR, context));
    if (ran_out()) {
      failures++;
      OK(OH_AI_ModelBuildFromFile(model, "wide.ms", MINDIR, context));
    }
    OH_AI_ContextDestroy(&context);
    check_still_works(model);
  }
  CHECK(failures >= 2); /* The file and the packed weights. */
}

CASE(a_resize_runs_out_of_memory) {
  check_still_works(build("wide.ms"));
  Model sharer = build("wide.ms"); /* So that the others need not pack again. */
  int failures = 0;
  for (long n = 0; n == 0 || was_injected; n++) {
    Model model = build("wide.ms");
    last_result(model);
    FAILING(allocations, n, resize(model, DIMS(ROWS, WIDTH)));
    failures += ran_out();
    CHECK(has_shape(input(model, 0), DIMS(ran_out() ? 1 : ROWS, WIDTH)));
    check_still_works(model);
  }
  CHECK(failures >= 1);
  check_still_works(sharer);
}

CASE(a_prediction_runs_out_of_memory) {
  enum { COUNT = 20000 };
  int failures = 0;
  for (long n = -1; n <= 0 || was_injected; n++) {
    Model model = build("unique.ms");
    OK(resize(model, DIMS(COUNT)));
    float *x = OH_AI_TensorGetMutableData(input(model, 0));
    for (int i = 0; i < COUNT; i++) x[i] = i / 2;
    FAILING(allocations, n, predict(model));
    failures += ran_out();
    OK(predict(model));
    CHECK(has_shape(output(model, 0), DIMS(COUNT / 2)) && holds(output(model, 0), VALUES(0, 1, 2)));
    OH_AI_ModelDestroy(&model);
  }
  CHECK(failures >= 2);
}

static size_t files_here(void) {
  size_t count = 0;
  DIR *folder = opendir(".");
  while (readdir(folder)) count++;
  closedir(folder);
  return count;
}

CASE(an_export_meets_a_full_disk) {
  Model model = OH_AI_ModelCreate();
  OK(OH_AI_TrainModelBuildFromFile(model, "trainable.ms", MINDIR, cpu_context(), NULL));
  OK(OH_AI_ExportModel(model, MINDIR, "out.ms", OH_AI_NO_QUANT, false, NULL, 0));
  write_file("out.ms", "old");
  const size_t files = files_here();
  long n = 0;
  while (FAILING(writes, n++,
                 OH_AI_ExportModel(model, MINDIR, "out.ms", OH_AI_NO_QUANT, true, NULL, 0)),
         was_injected) {
    size_t size;
    GIVES(ERROR, status);
    SAYS("cannot write");
    CHECK(memcmp(read_file("out.ms", &size), "old", 3) == 0 && size == 3 && files_here() == files);
  }
  OK(status);
  CHECK(n > 4);
  Model exported = build("out.ms");
  fill(input(exported, 0), FEATURES);
  OK(predict(exported));
  CHECK(holds(output(exported, 0), SCORES));
}
