/* Times a resize and a zero-copy run of the digits network while another thread is busy.
 *
 *   busy_host DIGITS.ms OTHER.ms
 *
 * Prints the median seconds beside a thread that spins, then beside one that builds OTHER.ms. */

#include <mindspore/model.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { CALLS = 2000, MOST_IMAGES = 32, SIDE = 8 };

static atomic_bool is_done;

static void check(OH_AI_Status status) {
  if (status != OH_AI_STATUS_SUCCESS) exit(EXIT_FAILURE);
}

static OH_AI_ModelHandle build(const char *path) {
  OH_AI_ContextHandle context = OH_AI_ContextCreate();
  OH_AI_ContextSetThreadNum(context, 1);
  OH_AI_ContextAddDeviceInfo(context, OH_AI_DeviceInfoCreate(OH_AI_DEVICETYPE_CPU));
  OH_AI_ModelHandle model = OH_AI_ModelCreate();
  check(OH_AI_ModelBuildFromFile(model, path, OH_AI_MODELTYPE_MINDIR, context));
  OH_AI_ContextDestroy(&context);
  return model;
}

/* Without a path it only spins. */
static void *keep_building(void *path) {
  while (!is_done) {
    if (!path) continue;
    OH_AI_ModelHandle model = build(path);
    OH_AI_ModelDestroy(&model);
  }
  return NULL;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static int compare(const void *a, const void *b) {
  double difference = *(const double *)a - *(const double *)b;
  return (difference > 0) - (difference < 0);
}

static double median_beside(OH_AI_ModelHandle model, char *other_path) {
  static float images[MOST_IMAGES][SIDE][SIDE];
  static double seconds[CALLS];
  pthread_t other;
  is_done = false;
  if (pthread_create(&other, NULL, keep_building, other_path)) exit(EXIT_FAILURE);
  OH_AI_TensorHandleArray inputs = OH_AI_ModelGetInputs(model);
  for (int call = 0; call < CALLS; call++) {
    OH_AI_ShapeInfo shape = {4, {1 + call % MOST_IMAGES, SIDE, SIDE, 1}};
    OH_AI_TensorHandleArray outputs = {0};
    double start = now();
    check(OH_AI_ModelResize(model, inputs, &shape, 1));
    OH_AI_TensorSetData(inputs.handle_list[0], images);
    check(OH_AI_ModelPredict(model, inputs, &outputs, NULL, NULL));
    seconds[call] = now() - start;
    /* As a request's arrival does, this lets the other thread take the GIL. */
    nanosleep(&(struct timespec){.tv_nsec = 500000}, NULL);
  }
  is_done = true;
  pthread_join(other, NULL);
  qsort(seconds, CALLS, sizeof *seconds, compare);
  return seconds[CALLS / 2];
}

int main(int argc, char **argv) {
  if (argc != 3) return EXIT_FAILURE;
  OH_AI_ModelHandle model = build(argv[1]);
  printf("%g\n", median_beside(model, NULL));
  printf("%g\n", median_beside(model, argv[2]));
  return EXIT_SUCCESS;
}
