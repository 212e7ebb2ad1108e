/* Lists the NNRT devices, then classifies a digit on one of them without copying a tensor. Uses
 * only the NDK's functions, so it builds for OpenHarmony as it is.
 *
 *   cc devices.c -o devices $(ohai-config --cflags --libs)
 *   ./devices ../digits/digits.ms ../digits/test.bin [DEVICE]
 */

#include <mindspore/model.h>
#include <stdio.h>

enum { PIXELS = 64, FULL_INK = 16, CLASSES = 10 };

/* A record of test.bin. */
typedef struct {
  uint8_t label;
  uint8_t pixels[PIXELS];
} Digit;

static void list_devices(void) {
  static const char *const types[] = {"other", "CPU", "GPU", "accelerator"};
  size_t count = 0;
  NNRTDeviceDesc *all = OH_AI_GetAllNNRTDeviceDescs(&count);
  printf("NNRT devices: %zu\n", count);
  for (size_t i = 0; i < count; i++) {
    NNRTDeviceDesc *device = OH_AI_GetElementOfNNRTDeviceDescs(all, i);
    printf("  %-20s %-12s id %zu\n", OH_AI_GetNameFromNNRTDeviceDesc(device),
           types[OH_AI_GetTypeFromNNRTDeviceDesc(device)],
           OH_AI_GetDeviceIdFromNNRTDeviceDesc(device));
  }
  OH_AI_DestroyAllNNRTDeviceDescs(&all);
}

/* The CPU is listed too, for whatever the device does not take. NULL on failure. */
static OH_AI_ModelHandle load_model(const char *path, OH_AI_DeviceInfoHandle device) {
  OH_AI_ContextHandle context = OH_AI_ContextCreate();
  OH_AI_DeviceInfoSetPerformanceMode(device, OH_AI_PERFORMANCE_HIGH);
  OH_AI_ContextAddDeviceInfo(context, device);
  OH_AI_ContextAddDeviceInfo(context, OH_AI_DeviceInfoCreate(OH_AI_DEVICETYPE_CPU));
  OH_AI_ModelHandle model = OH_AI_ModelCreate();
  if (OH_AI_ModelBuildFromFile(model, path, OH_AI_MODELTYPE_MINDIR, context) !=
      OH_AI_STATUS_SUCCESS) {
    OH_AI_ModelDestroy(&model);
  }
  OH_AI_ContextDestroy(&context);
  return model;
}

/* A tensor like the model's only one, in memory that the device uses in place. NULL unless that
 * one holds `count` floats. */
static OH_AI_TensorHandle shared_tensor(OH_AI_TensorHandleArray tensors, int64_t count) {
  OH_AI_TensorHandle own = tensors.handle_num == 1 ? tensors.handle_list[0] : NULL;
  OH_AI_DataType type = OH_AI_TensorGetDataType(own);
  if (OH_AI_TensorGetElementNum(own) != count || type != OH_AI_DATATYPE_NUMBERTYPE_FLOAT32) {
    fprintf(stderr, "the model must take %d pixels and give %d scores\n", PIXELS, CLASSES);
    return NULL;
  }
  size_t rank;
  const int64_t *shape = OH_AI_TensorGetShape(own, &rank);
  OH_AI_TensorHandle tensor = OH_AI_TensorCreate("shared", type, shape, rank, NULL, 0);
  OH_AI_TensorSetAllocator(tensor, OH_AI_TensorGetAllocator(own));
  return tensor;
}

static bool classify(OH_AI_ModelHandle model, OH_AI_TensorHandle image, OH_AI_TensorHandle scores,
                     const Digit *digit) {
  float *pixels = OH_AI_TensorGetMutableData(image); /* Allocates, from the device. */
  if (!pixels) return false;
  for (int i = 0; i < PIXELS; i++) pixels[i] = (float)digit->pixels[i] / FULL_INK;

  OH_AI_TensorHandleArray inputs = {1, &image}, outputs = {1, &scores};
  if (OH_AI_ModelPredict(model, inputs, &outputs, NULL, NULL) != OH_AI_STATUS_SUCCESS) return false;

  const float *score = OH_AI_TensorGetData(scores);
  int best = 0;
  for (int i = 1; i < CLASSES; i++) {
    if (score[i] > score[best]) best = i;
  }
  printf("read a %d; the label says %d\n", best, digit->label);
  return true;
}

static bool read_digit(const char *path, Digit *digit) {
  FILE *file = fopen(path, "rb");
  bool found = file && fread(digit, sizeof(*digit), 1, file) == 1;
  if (file) fclose(file);
  if (!found) fprintf(stderr, "cannot read a digit from %s\n", path);
  return found;
}

int main(int argc, char **argv) {
  if (argc != 3 && argc != 4) {
    fprintf(stderr, "usage: %s MODEL.ms DIGITS.bin [DEVICE]\n", argv[0]);
    return 2;
  }
  Digit digit;
  if (!read_digit(argv[2], &digit)) return 1;
  list_devices();

  /* Without a name or an id, an NNRT entry means the first device, if there is one. */
  OH_AI_DeviceInfoHandle device = argc == 4 ? OH_AI_CreateNNRTDeviceInfoByName(argv[3])
                                            : OH_AI_DeviceInfoCreate(OH_AI_DEVICETYPE_NNRT);
  if (!device) {
    fprintf(stderr, "there is no such device\n");
    return 1;
  }
  OH_AI_ModelHandle model = load_model(argv[1], device);
  if (!model) return 1;

  OH_AI_TensorHandle image = shared_tensor(OH_AI_ModelGetInputs(model), PIXELS);
  OH_AI_TensorHandle scores = image ? shared_tensor(OH_AI_ModelGetOutputs(model), CLASSES) : NULL;
  bool done = scores && classify(model, image, scores, &digit);
  OH_AI_TensorDestroy(&image);
  OH_AI_TensorDestroy(&scores);
  OH_AI_ModelDestroy(&model);
  return done ? 0 : 1;
}
