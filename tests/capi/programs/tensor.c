/* Tensors that callers create. */

#include "check.h"

static Tensor create(OH_AI_DataType type, const int64_t *dims, size_t rank, void *data,
                     size_t size) {
  return OH_AI_TensorCreate("t", type, dims, rank, data, size);
}

CASE(creating) {
  float data[6] = {0};
  Tensor tensor = create(FLOAT32, DIMS(2, 3), data, sizeof(data));
  CHECK(same(OH_AI_TensorGetName(tensor), "t") && has_shape(tensor, DIMS(2, 3)));
  CHECK(OH_AI_TensorGetData(tensor) == data && OH_AI_TensorGetMutableData(tensor) == data);
  CHECK(OH_AI_TensorGetFormat(tensor) == OH_AI_FORMAT_NHWC && !OH_AI_TensorGetAllocator(tensor));
  CHECK(OH_AI_TensorGetElementNum(tensor) == 6 && OH_AI_TensorGetDataSize(tensor) == 24);

  int64_t ones[33];
  for (size_t i = 0; i < COUNT(ones); i++) ones[i] = 1;
  CHECK(has_shape(blank(ones, 0), ones, 0) && OH_AI_TensorGetElementNum(blank(ones, 0)) == 1);
  CHECK(has_shape(blank(ones, 32), ones, 32) && !blank(ones, 33));
  CHECK(!blank(NULL, 0) && !OH_AI_TensorCreate(NULL, FLOAT32, ones, 1, NULL, 0));
  CHECK(!blank(DIMS(-2)) && !blank(DIMS(INT32_MAX + 1LL)) && blank(DIMS(INT32_MAX)));
  CHECK(!blank(DIMS(INT32_MAX, INT32_MAX)));
  CHECK(!create(FLOAT32, DIMS(-1), data, 0) && !create(FLOAT32, DIMS(5), data, sizeof(data)));
  CHECK(!create(FLOAT32, DIMS(6), NULL, sizeof(data)));

  size_t sizes[47] = {[12] = 1, [30] = 1, [32] = 1, 2, 4, 8, [37] = 1, 2, 4, 8, [42] = 2, 4, 8};
  for (size_t type = 0; type < COUNT(sizes); type++) {
    tensor = create(type, DIMS(5), NULL, 0);
    CHECK(sizes[type] ? OH_AI_TensorGetDataSize(tensor) == 5 * sizes[type] : !tensor);
  }
}

CASE(null_and_dead_tensors) {
  Tensor dead = blank(DIMS(2)), variable = dead;
  OH_AI_TensorGetMutableData(dead);
  OH_AI_TensorDestroy(&variable);
  OH_AI_TensorDestroy(NULL);
  Tensor successor = blank(DIMS(3)), bad[] = {variable, dead};
  for (size_t i = 0; i < COUNT(bad); i++) {
    size_t rank = 7;
    OH_AI_TensorSetName(bad[i], "x");
    OH_AI_TensorSetShape(bad[i], DIMS(9));
    OH_AI_TensorSetData(bad[i], &rank);
    CHECK(!OH_AI_TensorGetName(bad[i]) && !OH_AI_TensorClone(bad[i]));
    CHECK(!OH_AI_TensorGetShape(bad[i], &rank) && rank == 0);
    CHECK(OH_AI_TensorGetDataType(bad[i]) == OH_AI_DATATYPE_UNKNOWN);
    CHECK(OH_AI_TensorGetFormat(bad[i]) == OH_AI_FORMAT_NHWC);
    CHECK(!OH_AI_TensorGetData(bad[i]) && !OH_AI_TensorGetMutableData(bad[i]));
    CHECK(!OH_AI_TensorGetElementNum(bad[i]) && !OH_AI_TensorGetAllocator(bad[i]));
    GIVES(NULLPTR, OH_AI_TensorSetUserData(bad[i], &rank, 8));
    GIVES(NULLPTR, OH_AI_TensorSetAllocator(bad[i], &rank));
  }
  CHECK(has_shape(successor, DIMS(3)) && !OH_AI_TensorGetData(successor));
}

CASE(setters) {
  Tensor tensor = fill(blank(DIMS(2)), VALUES(1, 2));
  OH_AI_TensorSetName(tensor, "\xfe\xff");
  OH_AI_TensorSetName(tensor, NULL);
  OH_AI_TensorSetName(tensor, OH_AI_TensorGetName(tensor));
  CHECK(same(OH_AI_TensorGetName(tensor), "\xfe\xff"));
  OH_AI_TensorSetName(tensor, "");
  CHECK(same(OH_AI_TensorGetName(tensor), ""));

  OH_AI_TensorSetFormat(tensor, OH_AI_FORMAT_NC4HW4);
  CHECK(OH_AI_TensorGetFormat(tensor) == OH_AI_FORMAT_NC4HW4 &&
        OH_AI_TensorGetDataSize(tensor) == 8);
  OH_AI_TensorSetDataType(tensor, OH_AI_DataTypeInvalid);
  CHECK(OH_AI_TensorGetDataType(tensor) == OH_AI_DataTypeInvalid &&
        !OH_AI_TensorGetDataSize(tensor));
  OH_AI_TensorSetDataType(tensor, FLOAT32);
  CHECK(holds(tensor, VALUES(1, 2)));

  size_t rank;
  int64_t *shape = (int64_t *)OH_AI_TensorGetShape(tensor, &rank);
  shape[0] = 77;
  OH_AI_TensorSetShape(tensor, NULL, 1);
  OH_AI_TensorSetShape(tensor, (int64_t *)8, 33);
  CHECK(has_shape(tensor, DIMS(2)) && !OH_AI_TensorGetShape(tensor, NULL));
  OH_AI_TensorSetShape(tensor, DIMS(-1, -1, 4));
  CHECK(OH_AI_TensorGetShape(tensor, &rank) == shape && rank == 3 && shape[2] == 4);
  CHECK(OH_AI_TensorGetElementNum(tensor) == 0 && OH_AI_TensorGetDataSize(tensor) == 0);
}

CASE(the_own_buffer) {
  Tensor tensor = blank(DIMS(2, 2));
  CHECK(!OH_AI_TensorGetData(tensor));
  float *own = OH_AI_TensorGetMutableData(tensor), borrowed[4];
  CHECK((uintptr_t)own % 64 == 0 && holds(tensor, VALUES(0, 0, 0, 0)));
  own[3] = 5;
  OH_AI_TensorSetData(tensor, borrowed);
  CHECK(OH_AI_TensorGetData(tensor) == borrowed);
  OH_AI_TensorSetData(tensor, own);
  OH_AI_TensorSetShape(tensor, DIMS(4));
  CHECK(holds(tensor, VALUES(0, 0, 0, 5)));
  OH_AI_TensorSetData(tensor, NULL);
  CHECK(!OH_AI_TensorGetData(tensor) && OH_AI_TensorGetMutableData(tensor) == own);
  OH_AI_TensorSetShape(tensor, DIMS(5));
  CHECK(!OH_AI_TensorGetData(tensor) && OH_AI_TensorGetMutableData(tensor));
  OH_AI_TensorSetDataType(tensor, OH_AI_DATATYPE_NUMBERTYPE_FLOAT64);
  CHECK(!OH_AI_TensorGetData(tensor));

  CHECK(!OH_AI_TensorGetMutableData(blank(DIMS(-1))) && OH_AI_TensorGetMutableData(blank(DIMS(0))));
  CHECK(!OH_AI_TensorGetMutableData(blank(DIMS(INT32_MAX, 1 << 29))));
  SAYS("out of memory");
  OH_AI_TensorSetShape(tensor, DIMS(INT64_MAX, INT64_MAX));
  CHECK(!OH_AI_TensorGetMutableData(tensor) && OH_AI_TensorGetDataSize(tensor) == 0);
}

CASE(cloning) {
  float data[] = {1, 2};
  Tensor tensor = create(FLOAT32, DIMS(1, 2), data, sizeof(data));
  OH_AI_TensorSetFormat(tensor, OH_AI_FORMAT_NC);
  data[0] = 3;
  Tensor clone = OH_AI_TensorClone(tensor);
  data[0] = 4;
  OH_AI_TensorDestroy(&tensor);
  CHECK(same(OH_AI_TensorGetName(clone), "t_duplicate") && has_shape(clone, DIMS(1, 2)));
  CHECK(OH_AI_TensorGetFormat(clone) == OH_AI_FORMAT_NC && holds(clone, VALUES(3, 2)));
  CHECK(!OH_AI_TensorClone(blank(DIMS(2))) && OH_AI_TensorClone(blank(DIMS(0))));
}

CASE(user_data_and_allocators) {
  Model model = build("dense.ms");
  OH_AI_AllocatorHandle allocator = OH_AI_TensorGetAllocator(input(model, 0));
  CHECK(allocator && allocator == OH_AI_TensorGetAllocator(output(model, 0)));
  OH_AI_ModelDestroy(&model);

  float data[2];
  Tensor tensor = create(FLOAT32, DIMS(2), data, sizeof(data));
  GIVES(NULLPTR, OH_AI_TensorSetAllocator(tensor, NULL));
  GIVES(PARAM_INVALID, OH_AI_TensorSetAllocator(tensor, data));
  GIVES(PARAM_INVALID, OH_AI_TensorSetAllocator(tensor, tensor));
  OK(OH_AI_TensorSetAllocator(tensor, allocator));
  GIVES(PARAM_INVALID, OH_AI_TensorSetUserData(tensor, data + 1, 4));
  CHECK(OH_AI_TensorGetData(tensor) == data && OH_AI_TensorGetAllocator(tensor) == allocator);
  OK(OH_AI_TensorSetUserData(tensor, (void *)8, 8));
  CHECK(OH_AI_TensorGetData(tensor) == (void *)8 && !OH_AI_TensorGetAllocator(tensor));
  OH_AI_TensorDestroy(&tensor);
  OK(OH_AI_TensorSetUserData(blank(DIMS(-1)), data, 3));
}
