/* Names what is in a photograph, with the model and the labels that prepare.py writes. Uses only
 * the NDK's functions. It reads a binary PPM image, which needs no decoder; "-" is standard input.
 *
 *   cc name_photo.c -o name_photo $(ohai-config --cflags --libs) -lm
 *   djpeg photo.jpg | ./name_photo resnet18.ms labels.txt -
 */

#include <ctype.h>
#include <math.h>
#include <mindspore/model.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SIDE = 224, CHANNELS = 3, CLASSES = 1000, SHOWN = 5 };
enum { LONGEST_LABEL = 256, LONGEST_SIDE = 16384 };

/* How the network was trained to see: the middle of the picture, with ImageNet's statistics. */
static const double CROP = 0.95;
static const float MEAN[CHANNELS] = {123.675f, 116.28f, 103.53f};
static const float STD[CHANNELS] = {58.395f, 57.12f, 57.375f};

typedef struct {
  int width, height;
  uint8_t *pixels;
} Photo;

static char labels[CLASSES][LONGEST_LABEL];

static bool read_labels(const char *path) {
  FILE *file = fopen(path, "r");
  if (!file) {
    perror(path);
    return false;
  }
  int count = 0;
  for (; count < CLASSES && fgets(labels[count], LONGEST_LABEL, file); count++) {
    labels[count][strcspn(labels[count], "\r\n")] = '\0';
  }
  fclose(file);
  if (count < CLASSES) fprintf(stderr, "%s: it has %d labels, not %d\n", path, count, CLASSES);
  return count == CLASSES;
}

/* The next number of a PPM header, with the one space after it; 0 if there is none in range. */
static int header_number(FILE *file) {
  int c = fgetc(file), number = 0;
  for (bool in_comment = c == '#'; c != EOF && (in_comment || isspace(c));) {
    c = fgetc(file);
    in_comment = c == '#' || (in_comment && c != '\n');
  }
  for (; isdigit(c) && number <= LONGEST_SIDE; c = fgetc(file)) number = number * 10 + c - '0';
  return isspace(c) && number <= LONGEST_SIDE ? number : 0;
}

/* The caller frees the pixels, even after a failure. */
static bool parse_photo(FILE *file, Photo *photo) {
  if (fgetc(file) != 'P' || fgetc(file) != '6') return false;
  photo->width = header_number(file);
  photo->height = header_number(file);
  size_t size = (size_t)photo->width * photo->height * CHANNELS;
  if (size == 0 || header_number(file) != UINT8_MAX) return false;
  photo->pixels = malloc(size);
  return photo->pixels && fread(photo->pixels, 1, size, file) == size;
}

static bool read_photo(const char *path, Photo *photo) {
  FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
  if (!file) {
    perror(path);
    return false;
  }
  bool is_read = parse_photo(file, photo);
  if (!is_read) fprintf(stderr, "%s: not a whole PPM image (P6) with 8 bits for a colour\n", path);
  fclose(file);
  return is_read;
}

/* The mean of one channel over the pixels that a square touches. */
static float mean_over(const Photo *photo, double left, double top, double side, int channel) {
  float sum = 0;
  int count = 0;
  for (int y = (int)top; y < top + side && y < photo->height; y++) {
    for (int x = (int)left; x < left + side && x < photo->width; x++, count++) {
      sum += photo->pixels[((size_t)y * photo->width + x) * CHANNELS + channel];
    }
  }
  return sum / count;
}

/* Shrinks the middle of the photograph into the model's NHWC input. */
static void fill_input(const Photo *photo, float *input) {
  double square = CROP * fmin(photo->width, photo->height), step = square / SIDE;
  double left = (photo->width - square) / 2, top = (photo->height - square) / 2;
  for (int y = 0; y < SIDE; y++) {
    for (int x = 0; x < SIDE; x++) {
      for (int c = 0; c < CHANNELS; c++) {
        *input++ = (mean_over(photo, left + x * step, top + y * step, step, c) - MEAN[c]) / STD[c];
      }
    }
  }
}

static int best_class(const float *scores) {
  int best = 0;
  for (int i = 1; i < CLASSES; i++) {
    if (scores[i] > scores[best]) best = i;
  }
  return best;
}

static void print_best(const float *logits) {
  float weights[CLASSES], total = 0, peak = logits[best_class(logits)];
  for (int i = 0; i < CLASSES; i++) total += weights[i] = expf(logits[i] - peak);
  for (int rank = 0; rank < SHOWN; rank++) {
    int best = best_class(weights);
    printf("%5.1f%%  %s\n", 100 * weights[best] / total, labels[best]);
    weights[best] = -1;
  }
}

static bool is_floats(OH_AI_TensorHandleArray tensors, int64_t count) {
  return tensors.handle_num == 1 && OH_AI_TensorGetElementNum(tensors.handle_list[0]) == count &&
         OH_AI_TensorGetDataType(tensors.handle_list[0]) == OH_AI_DATATYPE_NUMBERTYPE_FLOAT32;
}

/* When a call fails, the library has said why on stderr. */
static bool classify(OH_AI_ModelHandle model, const Photo *photo) {
  OH_AI_TensorHandleArray inputs = OH_AI_ModelGetInputs(model), outputs = {0, NULL};
  if (!is_floats(inputs, SIDE * SIDE * CHANNELS) ||
      !is_floats(OH_AI_ModelGetOutputs(model), CLASSES)) {
    fprintf(stderr, "the model must take one %dx%d image and give %d scores\n", SIDE, SIDE,
            CLASSES);
    return false;
  }
  float *input = OH_AI_TensorGetMutableData(inputs.handle_list[0]);
  if (!input) return false;
  fill_input(photo, input);
  if (OH_AI_ModelPredict(model, inputs, &outputs, NULL, NULL) != OH_AI_STATUS_SUCCESS) return false;
  print_best(OH_AI_TensorGetData(outputs.handle_list[0]));
  return true;
}

int main(int argc, char **argv) {
  if (argc != 4) {
    fprintf(stderr, "usage: %s MODEL.ms LABELS.txt PHOTO.ppm\n", argv[0]);
    return 2;
  }
  OH_AI_ContextHandle context = OH_AI_ContextCreate();
  OH_AI_ContextAddDeviceInfo(context, OH_AI_DeviceInfoCreate(OH_AI_DEVICETYPE_CPU));
  OH_AI_ModelHandle model = OH_AI_ModelCreate();
  Photo photo = {0, 0, NULL};
  bool is_done = read_labels(argv[2]) && read_photo(argv[3], &photo) &&
                 OH_AI_ModelBuildFromFile(model, argv[1], OH_AI_MODELTYPE_MINDIR, context) ==
                     OH_AI_STATUS_SUCCESS &&
                 classify(model, &photo);
  free(photo.pixels);
  OH_AI_ModelDestroy(&model);
  OH_AI_ContextDestroy(&context);
  return is_done ? 0 : 1;
}
