/* Serves a model from a queue: two threads submit digits, and a listener counts the right answers.
 * Then it shows where the time went, and how much memory is in use.
 *
 *   cc serve.c -o serve -pthread $(ohai-config --cflags --libs)
 *   ./serve ../digits/digits.ms ../digits/test.bin
 */

#include <ohai.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum { SIDE = 8, PIXELS = SIDE * SIDE, FULL_INK = 16, MOST_DIGITS = 1000, PRODUCERS = 2 };

/* A record of test.bin. */
typedef struct {
  uint8_t label;
  uint8_t pixels[PIXELS];
} Digit;

static OHAI_ManagerHandle manager;
static OHAI_ModelId classifier;
static Digit digits[MOST_DIGITS];
static size_t digit_count;
static atomic_size_t next_digit, answered, right;

static void count_answer(OHAI_ModelId id, OH_AI_Status status, OH_AI_TensorHandleArray outputs,
                         void *user_data) {
  (void)id;
  if (status != OH_AI_STATUS_SUCCESS) return;
  const float *scores = OH_AI_TensorGetData(outputs.handle_list[0]);
  int best = 0;
  for (int i = 1; i < OH_AI_TensorGetElementNum(outputs.handle_list[0]); i++) {
    if (scores[i] > scores[best]) best = i;
  }
  right += best == ((const Digit *)user_data)->label;
  answered++;
}

static void *produce(void *unused) {
  float image[PIXELS] = {0};
  int64_t shape[] = {1, SIDE, SIDE, 1};
  OH_AI_TensorHandle tensor = OH_AI_TensorCreate("image", OH_AI_DATATYPE_NUMBERTYPE_FLOAT32, shape,
                                                 4, image, sizeof(image));
  OH_AI_TensorHandleArray inputs = {1, &tensor};
  for (size_t i = next_digit++; i < digit_count; i = next_digit++) {
    for (int k = 0; k < PIXELS; k++) image[k] = (float)digits[i].pixels[k] / FULL_INK;
    /* A camera would drop the frame instead. */
    while (OHAI_ManagerSubmit(manager, classifier, inputs, &digits[i]) == OHAI_STATUS_QUEUE_FULL) {
      usleep(200);
    }
  }
  OH_AI_TensorDestroy(&tensor);
  return unused;
}

static void print_costs(OH_AI_ModelHandle model) {
  size_t count;
  const OHAI_Timing *timings = OHAI_ModelGetProfile(model, true, &count);
  for (size_t i = 0; i < count; i++)
    printf("%-16s %8.2f ms\n", timings[i].type, 1000 * timings[i].seconds);
  OHAI_Memory memory;
  if (OHAI_ManagerGetMemory(manager, &memory) == OH_AI_STATUS_SUCCESS) {
    printf("memory: %zu bytes\n", memory.weights + memory.workspace + memory.constants);
  }
}

/* False on failure; the library has then said why on stderr. */
static bool serve(const char *path) {
  OHAI_ModelInfo info;
  if (OHAI_ManagerLoadFromFile(manager, path, NULL, &classifier) ||
      OHAI_ManagerDescribe(manager, classifier, &info) || OHAI_ModelStartProfile(info.model) ||
      OHAI_ManagerStart(manager, classifier, 8, count_answer)) {
    return false;
  }
  pthread_t threads[PRODUCERS];
  int started = 0;
  while (started < PRODUCERS && !pthread_create(&threads[started], NULL, produce, NULL)) started++;
  while (started > 0) pthread_join(threads[--started], NULL);
  OHAI_ManagerStop(manager, classifier, false);

  printf("accuracy: %zu of %zu held-out digits\n", (size_t)right, digit_count);
  print_costs(info.model);
  return answered == digit_count;
}

int main(int argc, char **argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: %s MODEL.ms DIGITS.bin\n", argv[0]);
    return 2;
  }
  FILE *file = fopen(argv[2], "rb");
  if (!file) {
    perror(argv[2]);
    return 1;
  }
  digit_count = fread(digits, sizeof(Digit), MOST_DIGITS, file);
  fclose(file);
  manager = OHAI_ManagerCreate(0);
  bool is_done = serve(argv[1]);
  OHAI_ManagerDestroy(&manager);
  return is_done ? 0 : 1;
}
