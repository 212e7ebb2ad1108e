// Conversions between element types.
#include "elements.h"

KERNEL(cast) {
  const int64_t out_step = args->walk.strides[0][0], step = args->walk.strides[1][0];
  EACH_RUN(cursor, args, task) {
    if (args->target == ELEMENT_FLOAT32) {
      read_floats(args->source, cursor.at[1], !step, (float *)cursor.at[0], cursor.length);
      continue;
    }
    for (int64_t done = 0; done < cursor.length; done += CHUNK) {
      int64_t buffer[CHUNK], count = min(CHUNK, cursor.length - done);
      bool as_truth = args->target == ELEMENT_BOOL;
      read_integers(args->source, as_truth, cursor.at[1] + done * step, !step, buffer, count);
      write_integers(args->target, buffer, cursor.at[0] + done * out_step, count);
    }
  }
  return 0;
}
