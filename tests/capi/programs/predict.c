/* Running a model: inputs, outputs and callbacks. */

#include "check.h"

#include <sys/mman.h>

static void *unreadable(void) {
  return mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

CASE(predict_checks_come_in_order) {
  Model model = filled_pair(), unbuilt = OH_AI_ModelCreate();
  Tensors inputs = OH_AI_ModelGetInputs(model), none = {0, NULL}, untouched = {77, (Tensor *)8};
  Tensor a = input(model, 0), b = input(model, 1);
  OK(predict(model));
  GIVES(NULLPTR, predict_with(NULL, inputs, none));
  GIVES(NULLPTR, OH_AI_ModelPredict(model, inputs, NULL, NULL, NULL));
  GIVES(ERROR, predict_with(model, TENSORS(a), none));
  GIVES(ERROR, predict_with(unbuilt, inputs, none));
  GIVES(NULLPTR, predict_with(unbuilt, none, none));
  GIVES(ERROR, predict_with(model, (Tensors){2, NULL}, none));
  GIVES(ERROR, predict_with(model, (Tensors){2, unreadable()}, none));
  GIVES(ERROR, predict_with(model, TENSORS(NULL, model), none));
  GIVES(NULLPTR, predict_with(model, TENSORS(a, NULL), none));
  GIVES(INPUT_TENSOR_ERROR, predict_with(model, TENSORS(a, blank(DIMS(3))), none));
  GIVES(INPUT_TENSOR_ERROR, predict_with(model, TENSORS(a, fill(blank(DIMS(1)), VALUES(1))), none));
  SAYS("input 1, tensor 'mine', is float32[1], but the model takes float32[1,3]");

  OH_AI_TensorSetShape(b, DIMS(3, 1));
  GIVES(ERROR, OH_AI_ModelPredict(model, inputs, &untouched, NULL, NULL));
  CHECK(untouched.handle_num == 77 && untouched.handle_list == (Tensor *)8);
  OH_AI_TensorSetShape(b, DIMS(1, 3));
  OK(predict(model));
  OH_AI_TensorSetDataType(b, INT32);
  GIVES(INPUT_TENSOR_ERROR, predict(model));
  OH_AI_TensorSetDataType(b, FLOAT32);
  OK(predict(model));
  OH_AI_TensorSetData(b, NULL);
  GIVES(INPUT_TENSOR_ERROR, predict(model));
}

CASE(a_failed_operator_leaves_the_model_usable) {
  Model model = build("scatter.ms");
  int32_t *index = OH_AI_TensorGetMutableData(input(model, 0));
  for (int round = 0; round < 2; round++) {
    *index = 3;
    GIVES(ERROR, predict(model));
    SAYS("node 'raised'");
    *index = 1;
    OK(predict(model));
    CHECK(holds(output(model, 0), VALUES(0, 5, 0)));
  }
}

CASE(a_gather_names_an_index_out_of_range) {
  Model model = build("lookup.ms");
  int32_t *index = OH_AI_TensorGetMutableData(input(model, 0));
  for (int round = 0; round < 2; round++) {
    *index = -1;
    OK(predict(model));
    CHECK(holds(output(model, 0), VALUES(6)));
    *index = 3;
    GIVES(ERROR, predict(model));
    SAYS("node 'table' (Gather): index 3 is outside");
  }
}

CASE(outputs_are_overwritten_in_place) {
  Model model = filled_pair();
  OK(predict(model));
  float *sum = OH_AI_TensorGetMutableData(output(model, 0));
  sum[0] = -1;
  OK(predict(model));
  CHECK(are_near(sum, SUM) && holds(input(model, 0), VALUES(10, 20, 30)));
  fill(input(model, 1), VALUES(NAN, INFINITY, 0));
  OK(predict(model));
  CHECK(isnan(sum[0]) && isinf(sum[1]) && sum[2] == 30);
}

CASE(any_tensor_is_an_input) {
  Model model = build("pair.ms"), other = filled_pair();
  OK(predict(other));
  Tensor mine = fill(blank(DIMS(3, 1, 1)), VALUES(1, 2, 3));
  OK(predict_with(model, TENSORS(output(other, 1), mine), (Tensors){0, NULL}));
  OH_AI_TensorDestroy(&mine);
  OH_AI_ModelDestroy(&other);
  CHECK(holds(output(model, 0), VALUES(10, 20, 30)) && !OH_AI_TensorGetData(input(model, 0)));
}

CASE(uninitialised_outputs_are_set) {
  Model model = filled_pair(), other = filled_pair();
  Tensors own = OH_AI_ModelGetOutputs(model);
  Tensor sum = own.handle_list[0], dead = blank(DIMS(3));
  OH_AI_TensorDestroy((Tensor[]){dead});
  for (size_t i = 0; i < 2; i++) OH_AI_TensorGetMutableData(output(other, i));
  Tensors inputs = TENSORS(input(model, 0), input(model, 1));
  Tensors stale[] = {
      {0, NULL},
      {2, NULL},
      {2, (Tensor *)3},
      {2, unreadable()},
      {SIZE_MAX, own.handle_list},
      inputs,
      OH_AI_ModelGetInputs(model),
      OH_AI_ModelGetInputs(other),
      OH_AI_ModelGetOutputs(other),
      TENSORS(blank(DIMS(3)), dead),
      TENSORS(blank(DIMS(3)), NULL),
      TENSORS(blank(DIMS(3))),
  };
  for (size_t i = 0; i < COUNT(stale); i++) {
    fill(sum, VALUES(0, 0, 0));
    own.handle_list[0] = blank(DIMS(3));
    OK(OH_AI_ModelPredict(model, inputs, &stale[i], NULL, NULL));
    CHECK(stale[i].handle_num == 2 && stale[i].handle_list == own.handle_list);
    CHECK(own.handle_list[0] == sum && holds(sum, SUM));
  }
  CHECK(holds(input(other, 0), VALUES(10, 20, 30)) && holds(output(other, 0), VALUES(0, 0, 0)));
}

/* The address of a list in a frame that has ended, too deep for the next call to overwrite. */
__attribute__((noinline)) static uintptr_t abandon_list(Tensor a, Tensor b) {
  volatile Tensor frame[30000];
  frame[0] = a;
  frame[1] = b;
  volatile uintptr_t address = (uintptr_t)frame;
  return address;
}

CASE(a_list_in_a_finished_frame_is_stale) {
  Model model = filled_pair();
  Tensors inputs = OH_AI_ModelGetInputs(model);
  Tensor a = fill(blank(DIMS(3)), VALUES(0, 0, 0)), b = fill(blank(DIMS(3)), VALUES(0, 0, 0));
  for (int round = 0; round < 2; round++) {
    Tensors outputs = {2, (Tensor *)abandon_list(a, b)};
    OK(OH_AI_ModelPredict(model, inputs, &outputs, NULL, NULL));
    CHECK(outputs.handle_list[0] == output(model, 0) && holds(a, VALUES(0, 0, 0)));
  }
}

CASE(supplied_outputs_are_filled) {
  Model model = filled_pair();
  Tensors inputs = OH_AI_ModelGetInputs(model);
  Tensor list[] = {blank(DIMS(2, 2)), OH_AI_TensorCreate("", INT32, DIMS(-1), NULL, 0)};
  Tensors outputs = {2, list};
  OK(OH_AI_ModelPredict(model, inputs, &outputs, NULL, NULL));
  CHECK(outputs.handle_list == list && has_shape(list[0], DIMS(2, 2)) && holds(list[0], SUM));
  CHECK(has_shape(list[1], DIMS(1, 3)) && OH_AI_TensorGetDataType(list[1]) == FLOAT32);
  CHECK(holds(list[1], DIFFERENCE));
  GIVES(ERROR, predict_with(model, inputs, TENSORS(list[0], fill(blank(DIMS(2)), VALUES(0, 0)))));
  SAYS("holds 8 bytes");

  OK(predict_with(model, inputs, TENSORS(output(model, 1), output(model, 0))));
  CHECK(holds(output(model, 1), SUM) && holds(output(model, 0), DIFFERENCE));

  outputs = OH_AI_ModelGetOutputs(model);
  Tensor mine = outputs.handle_list[1] = blank(DIMS(3));
  OK(OH_AI_ModelPredict(model, inputs, &outputs, NULL, NULL));
  CHECK(output(model, 1) == mine && holds(mine, DIFFERENCE) && holds(output(model, 0), SUM));
}

CASE(borrowed_memory_is_used_in_place) {
  Model model = filled_pair();
  for (int round = 0; round < 3; round++) {
    float memory[8] = {0}, *a = memory + 1, *sum = memory + 4;
    OK(OH_AI_TensorSetUserData(input(model, 0), a, 12));
    OH_AI_TensorSetData(output(model, 0), sum);
    a[0] = round;
    OK(predict(model));
    CHECK(are_near(memory, VALUES(0, round, 0, 0, round + 1, 2, 3, 0)));
  }
}

CASE(one_buffer_is_both_input_and_output) {
  Model model = filled_pair();
  OK(predict(model));
  for (int shift = 0; shift < 3; shift++) {
    float memory[5] = {10, 20, 30};
    OH_AI_TensorSetData(input(model, 0), memory);
    OH_AI_TensorSetData(output(model, 0), memory + shift);
    OK(predict(model));
    CHECK(are_near(memory + shift, SUM) && holds(output(model, 1), DIFFERENCE));
  }
  Tensor a = fill(blank(DIMS(3)), VALUES(10, 20, 30)), b = fill(blank(DIMS(3)), VALUES(1, 2, 3));
  OK(predict_with(model, TENSORS(a, b), TENSORS(a, b)));
  CHECK(holds(a, SUM) && holds(b, DIFFERENCE));
  Tensor both = fill(blank(DIMS(3)), VALUES(0, 0, 0));
  OK(predict_with(model, TENSORS(a, b), TENSORS(both, both)));
  CHECK(holds(both, VALUES(2, 4, 6)));
}

CASE(an_output_whose_shape_depends_on_data) {
  Model model = build("unique.ms");
  Tensor x = input(model, 0), distinct = output(model, 0);
  CHECK(has_shape(distinct, DIMS(-1)));
  fill(x, VALUES(7, 7, 7, 7));
  OK(predict(model));
  CHECK(has_shape(distinct, DIMS(1)) && holds(distinct, VALUES(7)));
  fill(x, VALUES(3, 1, 3, 2));
  OK(predict(model));
  CHECK(has_shape(distinct, DIMS(3)) && holds(distinct, VALUES(3, 1, 2)));

  GIVES(ERROR, predict_with(model, TENSORS(x), TENSORS(blank(DIMS(2)))));
  float memory[3] = {0};
  OK(OH_AI_TensorSetUserData(distinct, memory, sizeof(memory)));
  fill(x, VALUES(1, 2, 3, 4));
  GIVES(ERROR, predict(model));
  fill(x, VALUES(5, 5, 6, 6));
  OK(predict(model));
  CHECK(has_shape(distinct, DIMS(2)) && are_near(memory, VALUES(5, 6, 0)));
}

CASE(an_empty_output_takes_the_shape_of_every_result) {
  Model model = build("unique.ms");
  Tensor x = input(model, 0), outputs[] = {blank(DIMS(0)), blank(DIMS(-1)), output(model, 0)};
  for (size_t i = 0; i < COUNT(outputs); i++) {
    Tensor y = outputs[i];
    float memory[4] = {0}, smaller[2] = {0, -1};
    if (i > 0) OK(OH_AI_TensorSetUserData(y, memory, sizeof(memory)));
    OK(predict_with(model, TENSORS(fill(x, VALUES(3, 1, 3, 2))), TENSORS(y)));
    OK(predict_with(model, TENSORS(fill(x, VALUES(7, 7, 7, 7))), TENSORS(y)));
    CHECK(has_shape(y, DIMS(1)) && holds(y, VALUES(7)));
    OK(OH_AI_TensorSetUserData(y, memory, sizeof(memory)));
    OK(predict_with(model, TENSORS(fill(x, VALUES(4, 3, 2, 1))), TENSORS(y)));
    CHECK(has_shape(y, DIMS(4)) && are_near(memory, VALUES(4, 3, 2, 1)));

    OK(OH_AI_TensorSetUserData(y, smaller, sizeof(float)));
    CHECK(OH_AI_TensorGetData(y) == smaller && OH_AI_TensorGetDataSize(y) == 0);
    GIVES(ERROR, predict_with(model, TENSORS(x), TENSORS(y)));
    SAYS("holds 4 bytes");
    OK(predict_with(model, TENSORS(fill(x, VALUES(5, 5, 5, 5))), TENSORS(y)));
    CHECK(are_near(smaller, VALUES(5, -1)));
  }
}

CASE(an_empty_output_follows_resizes_until_it_is_given_a_shape) {
  Model model = build("pair.ms");
  Tensor sum = blank(DIMS(0)), rest = blank(DIMS(0));
  float memory[6];
  OK(OH_AI_TensorSetUserData(sum, memory, sizeof(memory)));
  int64_t shapes[][2] = {{1, 3}, {2, 3}, {3, 2}, {1, 2}};
  for (size_t i = 0; i < 2 * COUNT(shapes); i++) {
    const int64_t *shape = shapes[i / 2];
    OK(resize(model, shape, 2));
    float *x = OH_AI_TensorGetMutableData(input(model, 0));
    x[1] = i;
    OK(predict_with(model, TENSORS(input(model, 0), input(model, 0)), TENSORS(sum, rest)));
    CHECK(has_shape(sum, shape, 2) && has_shape(rest, shape, 2) && memory[1] == 2 * i);
  }
  OH_AI_TensorSetShape(sum, DIMS(6));
  OK(predict_with(model, TENSORS(input(model, 0), input(model, 0)), TENSORS(sum, rest)));
  CHECK(has_shape(sum, DIMS(6)));
  GIVES(PARAM_INVALID, OH_AI_TensorSetUserData(sum, memory, 8));
}

/* Room for `count` floats, before a page that faults. */
static float *before_a_guard(size_t count) {
  size_t page = sysconf(_SC_PAGESIZE);
  char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(mprotect(pages + page, page, PROT_NONE) == 0);
  return (float *)(pages + page) - count;
}

CASE(a_tensor_never_reaches_past_the_memory_that_it_was_lent) {
  Model model = filled_pair();
  OK(predict(model));
  float *two = before_a_guard(2);
  Tensor a = input(model, 0), b = input(model, 1);
  Tensor grown[] = {OH_AI_TensorCreate("t", FLOAT32, DIMS(2), two, 8), blank(DIMS(-1)),
                    OH_AI_TensorCreate("t", OH_AI_DATATYPE_NUMBERTYPE_INT16, DIMS(3), two, 6)};
  OK(OH_AI_TensorSetUserData(grown[1], two, 8));
  for (size_t i = 0; i < COUNT(grown); i++) {
    OH_AI_TensorSetShape(grown[i], DIMS(3));
    OH_AI_TensorSetDataType(grown[i], FLOAT32);
    GIVES(INPUT_TENSOR_ERROR, predict_with(model, TENSORS(a, grown[i]), (Tensors){0, NULL}));
    SAYS("has grown to 12 bytes, and was lent only");
    GIVES(ERROR, predict_with(model, TENSORS(a, b), TENSORS(grown[i], output(model, 1))));
    CHECK(!OH_AI_TensorGetData(grown[i]) && !OH_AI_TensorClone(grown[i]));
    OH_AI_TensorSetShape(grown[i], DIMS(1));
    CHECK(OH_AI_TensorGetData(grown[i]) == two);
    OH_AI_TensorSetShape(grown[i], DIMS(3));
    OK(predict_with(model, TENSORS(a, fill(grown[i], VALUES(1, 2, 3))), (Tensors){0, NULL}));
    CHECK(holds(output(model, 0), SUM) && two[0] == 0);
  }

  /* SetData gives no length, so the caller's shape is believed. */
  Tensor trusted = blank(DIMS(1));
  OH_AI_TensorSetData(trusted, before_a_guard(3));
  OH_AI_TensorSetShape(trusted, DIMS(3));
  OK(predict_with(model, TENSORS(a, b), TENSORS(trusted, output(model, 1))));
  CHECK(holds(trusted, SUM));
}

CASE(string_tensors) {
  Model model = build("strings.ms");
  CHECK(OH_AI_TensorGetDataType(input(model, 0)) == OH_AI_DATATYPE_OBJECTTYPE_STRING);
  OK(resize(model, DIMS(5)));
  memcpy(OH_AI_TensorGetMutableData(input(model, 0)), "a\0b\xff", 5);
  OK(predict(model));
  CHECK(OH_AI_TensorGetDataType(output(model, 0)) == OH_AI_DATATYPE_OBJECTTYPE_STRING);
  CHECK(memcmp(OH_AI_TensorGetData(output(model, 0)), "a\0b\xff", 5) == 0);
}

static OH_AI_Status predict_with_config(Model model, Tensors inputs, const char *config) {
  return OH_AI_ModelPredictWithConfig(model, inputs, &(Tensors){0, NULL}, config, NULL, NULL);
}

CASE(a_config_on_the_cpu) {
  Model model = build("dense.ms");
  Tensor mine = fill(blank(DIMS(4)), FEATURES);
  GIVES(PARAM_INVALID, predict_with_config(NULL, TENSORS(mine), NULL));
  GIVES(PARAM_INVALID, predict_with_config(model, TENSORS(mine), ""));
  GIVES(NULLPTR, predict_with_config(NULL, TENSORS(mine), "text"));
  GIVES(ERROR, predict_with_config(model, TENSORS(mine, mine), "text"));
  GIVES(INPUT_TENSOR_ERROR, predict_with_config(model, TENSORS(input(model, 0)), "text"));
  GIVES(PARAM_INVALID,
        predict_with_config(model, TENSORS(fill(input(model, 0), FEATURES)), "text"));
  GIVES(INPUT_PARAM_INVALID,
        predict_with_config(model, TENSORS(fill(blank(DIMS(1)), VALUES(1))), "text"));
  OK(predict_with_config(model, TENSORS(mine), "text"));
  CHECK(holds(output(model, 0), SCORES));
}

static Model running;
static pthread_t running_thread;
static char trace[256];
static Tensor lent, kept;

static bool note(const char *when, OH_AI_CallBackParam node) {
  CHECK(pthread_equal(pthread_self(), running_thread));
  sprintf(trace + strlen(trace), "%s %s %s,", when, node.node_name, node.node_type);
  return false;
}

static bool before(Tensors inputs, Tensors outputs, OH_AI_CallBackParam node) {
  if (same(node.node_name, "scores")) {
    CHECK(inputs.handle_num == 3 && holds(inputs.handle_list[0], FEATURES));
    CHECK(same(OH_AI_TensorGetName(inputs.handle_list[1]), "weights"));
    CHECK(has_shape(inputs.handle_list[1], DIMS(4, 3)) &&
          holds(inputs.handle_list[1], VALUES(0, -1, -2, 1)));
    CHECK(outputs.handle_num == 1 && has_shape(outputs.handle_list[0], DIMS(1, 3)));
  }
  return note("before", node);
}

static bool after(Tensors inputs, Tensors outputs, OH_AI_CallBackParam node) {
  CHECK(OH_AI_TensorGetData(inputs.handle_list[0]) != NULL);
  if (same(node.node_name, "scores")) kept = OH_AI_TensorClone(lent = outputs.handle_list[0]);
  CHECK(same(OH_AI_TensorGetName(output(running, 0)), "scores"));
  GIVES(ERROR, predict(running));
  GIVES(ERROR, resize(running, DIMS(2, 4)));
  OK(predict(filled_pair()));
  return note("after", node);
}

static OH_AI_Status run_dense_with(OH_AI_KernelCallBack first, OH_AI_KernelCallBack second) {
  running = build("dense.ms");
  running_thread = pthread_self();
  fill(input(running, 0), FEATURES);
  OK(predict(running));
  trace[0] = '\0';
  return OH_AI_ModelPredict(running, OH_AI_ModelGetInputs(running), &(Tensors){0, NULL}, first,
                            second);
}

CASE(callbacks_see_each_node) {
  OK(run_dense_with(before, after));
  CHECK(same(trace,
             "before scores MatMulFusion,after scores MatMulFusion,before shares Softmax,after "
             "shares Softmax,"));
  CHECK(holds(kept, SCORES) && same(OH_AI_TensorGetName(kept), "scores_duplicate"));
  CHECK(!OH_AI_TensorGetName(lent) && holds(output(running, 0), SCORES));
  OK(run_dense_with(before, NULL));
  CHECK(same(trace, "before scores MatMulFusion,before shares Softmax,"));
}

static bool destroy_model(Tensors inputs, Tensors outputs, OH_AI_CallBackParam node) {
  OH_AI_ModelDestroy((Model[]){running});
  CHECK(OH_AI_ModelGetInputs(running).handle_num == 0);
  CHECK(OH_AI_TensorGetData(inputs.handle_list[0]) && OH_AI_TensorGetData(outputs.handle_list[0]));
  return note("destroyed", node);
}

CASE(a_callback_destroys_its_model) {
  OK(run_dense_with(NULL, destroy_model));
  CHECK(same(trace, "destroyed scores MatMulFusion,destroyed shares Softmax,"));
}

CASE(fp16_rounds_the_weights_and_nothing_else) {
  OH_AI_DeviceInfoHandle cpu = OH_AI_DeviceInfoCreate(OH_AI_DEVICETYPE_CPU);
  OH_AI_DeviceInfoSetEnableFP16(cpu, true);
  Context context = OH_AI_ContextCreate();
  OH_AI_ContextAddDeviceInfo(context, cpu);
  Model models[] = {build("wide.ms"), OH_AI_ModelCreate()};
  OK(build_into(models[1], "wide.ms", context));
  const float *results[2];
  for (size_t i = 0; i < 2; i++) {
    float *x = OH_AI_TensorGetMutableData(input(models[i], 0));
    for (size_t k = 0; k < 512; k++) x[k] = 1;
    OK(predict(models[i]));
    results[i] = OH_AI_TensorGetData(output(models[i], 0));
  }
  float worst = 0;
  for (size_t k = 0; k < 512; k++) worst = fmaxf(worst, fabsf(results[0][k] - results[1][k]));
  CHECK(worst > 1e-4f && worst < 1e-2f);
  for (size_t i = 0; i < 2; i++) OH_AI_ModelDestroy(&models[i]);
}
