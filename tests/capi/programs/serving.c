/* What ohai.h adds: memory, profiles, dumps and the manager. */

#include <semaphore.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "check.h"

typedef OHAI_ManagerHandle Manager;

static bool exists(const char *path) { return access(path, F_OK) == 0; }

static bool says_number(size_t number) {
  char text[32];
  snprintf(text, sizeof(text), " %zu", number);
  return strstr(OHAI_LastError(), text);
}

static Model filled_wide(void *block, size_t size) {
  Model model = OH_AI_ModelCreate();
  OK(OHAI_ModelSetWeightBlock(model, block, size));
  OK(build_into(model, "wide.ms", cpu_context()));
  float *x = OH_AI_TensorGetMutableData(input(model, 0));
  for (int i = 0; i < 512; i++) x[i] = sinf(i);
  return model;
}

CASE(a_model_runs_in_the_callers_blocks) {
  OHAI_Memory needs, held;
  OK(OHAI_QueryMemoryFromFile("wide.ms", NULL, NULL, 0, &needs));
  char *block = calloc(1, needs.weights + 1), *workspace = malloc(needs.workspace + 1);

  Model refused = OH_AI_ModelCreate();
  OK(OHAI_ModelSetWeightBlock(refused, block, needs.weights - 1));
  GIVES(ERROR, build_into(refused, "wide.ms", cpu_context()));
  CHECK(says_number(needs.weights) && says_number(needs.weights - 1));

  Model plain = filled_wide(NULL, 0), lent = filled_wide(block + 1, needs.weights);
  GIVES(ERROR, OHAI_ModelSetWorkspace(lent, workspace, needs.workspace - 1));
  CHECK(says_number(needs.workspace) && says_number(needs.workspace - 1));
  OK(OHAI_ModelSetWorkspace(lent, workspace + 1, needs.workspace));
  OK(predict(plain));
  OK(predict(lent));
  const float *expected = OH_AI_TensorGetData(output(plain, 0));
  CHECK(holds(output(lent, 0), expected, 512));
  OK(OHAI_ModelGetMemory(plain, &held));
  CHECK(memcmp(&held, &needs, sizeof(held)) == 0);

  memset(block, 0, needs.weights + 1);
  OK(predict(lent));
  CHECK(!holds(output(lent, 0), expected, 512));
  GIVES(ERROR, OHAI_ModelSetWeightBlock(lent, block, needs.weights));

  /* The block is free for another model as soon as this one is destroyed. */
  OH_AI_ModelDestroy(&lent);
  OK(OHAI_ModelSetWeightBlock(refused, block, needs.weights));
  OK(build_into(refused, "dense.ms", cpu_context()));
}

CASE(a_query_needs_known_shapes) {
  size_t size;
  char *content = read_file("dynamic.ms", &size);
  OHAI_Memory needs;
  GIVES(ERROR, OHAI_QueryMemory(content, size, NULL, NULL, 0, &needs));
  SAYS("[-1,4]");
  Context context = cpu_context();
  OK(OHAI_QueryMemory(content, size, context, &(OH_AI_ShapeInfo){2, {5, 4}}, 1, &needs));
  CHECK(needs.constants >= size);
  GIVES(NULLPTR, OHAI_QueryMemory(content, size, NULL, NULL, 0, NULL));
  OK(build_into(OH_AI_ModelCreate(), "dense.ms", context));
}

CASE(a_profile_counts_the_runs_between_start_and_stop) {
  Model model = filled_pair();
  size_t count = 7;
  OK(predict(model));
  CHECK(!OHAI_ModelGetProfile(model, false, &count) && count == 0);
  OK(OHAI_ModelStartProfile(model));
  for (int i = 0; i < 3; i++) OK(predict(model));
  OK(OHAI_ModelStopProfile(model));
  OK(predict(model));
  const OHAI_Timing *timings = OHAI_ModelGetProfile(model, false, &count);
  CHECK(count == 2 && timings[0].calls == 3 && timings[0].seconds >= timings[1].seconds);
  CHECK(same(timings[same(timings[0].name, "difference")].type, "AddFusion"));
  timings = OHAI_ModelGetProfile(model, true, &count);
  CHECK(count == 2 && same(timings[0].name, timings[0].type));
  OK(OHAI_ModelSaveTrace(model, "trace.json"));
  CHECK(exists("trace.json") && holds(output(model, 0), SUM));
  GIVES(NULLPTR, OHAI_ModelStartProfile(OH_AI_ModelCreate()));
}

CASE(a_dump_has_the_chosen_tensors) {
  Model model = filled_pair();
  OK(OHAI_ModelStartDump(model, "out", OHAI_DUMP_OUTPUTS, LIST(const char *, "sum")));
  OK(predict(model));
  OK(OHAI_ModelStopDump(model));
  fill(input(model, 0), VALUES(0, 0, 0));
  OK(predict(model));
  size_t size;
  float *sum = (float *)read_file("out/0/sum_output_0_shape_1_3_Float32_NHWC.bin", &size);
  CHECK(size == 12 && are_near(sum, SUM));
  CHECK(!exists("out/0/sum_input_0_shape_1_3_Float32_NHWC.bin"));
  CHECK(!exists("out/0/difference_output_0_shape_1_3_Float32_NHWC.bin"));
  GIVES(PARAM_INVALID, OHAI_ModelStartDump(model, "out", 8, NULL, 0));
  GIVES(ERROR, OHAI_ModelStartDump(model, "pair.ms/out", 0, NULL, 0));
}

CASE(a_failed_node_is_saved) {
  Model model = build("scatter.ms");
  OK(OHAI_ModelStartDump(model, "out", 0, NULL, 0));
  *(int32_t *)OH_AI_TensorGetMutableData(input(model, 0)) = 9;
  GIVES(ERROR, predict(model));
  Model alone = build("out/0/failed_raised/model.ms");
  size_t size;
  char *index = read_file("out/0/failed_raised/input_0.bin", &size);
  OK(OH_AI_TensorSetUserData(input(alone, 0), index, size));
  GIVES(ERROR, predict(alone));
  SAYS("node 'raised'");
}

static OHAI_ModelId load(Manager manager, const char *path) {
  OHAI_ModelId id;
  OK(OHAI_ManagerLoadFromFile(manager, path, NULL, &id));
  return id;
}

CASE(a_manager_runs_the_declared_shapes) {
  Manager manager = OHAI_ManagerCreate(0);
  size_t size;
  char *content = read_file("dynamic.ms", &size);
  OHAI_ShapeSet set = {&(OH_AI_ShapeInfo){2, {2, 4}}, 1};
  OHAI_LoadOptions options = {cpu_context(), 5, LIST(int64_t, 1), &set, 1};
  OHAI_ModelId id;
  OK(OHAI_ManagerLoad(manager, content, size, &options, &id));
  OHAI_ModelInfo info;
  OK(OHAI_ManagerDescribe(manager, id, &info));
  CHECK(info.priority == 5 && info.shape_set_num == 2 && info.shape_sets[1].shapes->shape[0] == 1);
  CHECK(has_shape(info.inputs.handle_list[0], DIMS(2, 4)));

  OK(OHAI_ManagerRun(manager, id, TENSORS(fill(blank(DIMS(1, 4)), FEATURES)), info.outputs));
  CHECK(holds(info.outputs.handle_list[0], SCORES));
  OK(OHAI_ManagerDescribe(manager, id, &info));
  CHECK(has_shape(info.inputs.handle_list[0], DIMS(1, 4)));
  Tensor other = fill(blank(DIMS(4, 1)), FEATURES);
  GIVES(INPUT_TENSOR_ERROR, OHAI_ManagerRun(manager, id, TENSORS(other), info.outputs));
  SAYS("[2,4] or [1,4]");
  GIVES(INPUT_TENSOR_ERROR, OHAI_ManagerRun(manager, id, info.inputs, info.outputs));
  GIVES(UNINITIALIZED_OBJ,
        OHAI_ManagerSubmit(manager, id, TENSORS(fill(blank(DIMS(1, 4)), FEATURES)), NULL));

  Tensor shown = info.inputs.handle_list[0];
  OK(OHAI_ManagerUnload(manager, id, false));
  GIVES(PARAM_INVALID, OHAI_ManagerDescribe(manager, id, &info));
  OHAI_Memory memory;
  OK(OHAI_ManagerGetMemory(manager, &memory));
  CHECK(memory.constants == 0 && !OH_AI_TensorGetName(shown));
  GIVES(ERROR, OHAI_ManagerLoadFromFile(manager, "missing.ms", NULL, &id));
  CHECK(id == 0);
  OHAI_ManagerDestroy(&manager);
  CHECK(!manager);
}

/* A request's `user_data`. */
typedef struct {
  atomic_int answers;
  OH_AI_Status status;
  float first;
} Ticket;

static Manager shared_manager;
static sem_t entered, released;

static void record(OHAI_ModelId id, OH_AI_Status status, Tensors outputs, void *user_data) {
  Ticket *ticket = user_data;
  CHECK(id && (outputs.handle_num > 0) == (status == OH_AI_STATUS_SUCCESS));
  if (outputs.handle_num) ticket->first = *(float *)OH_AI_TensorGetData(outputs.handle_list[0]);
  if (status == OH_AI_STATUS_LITE_ERROR) SAYS("node 'raised'");
  ticket->status = status;
  ticket->answers++;
}

/* Holds the worker in its first answer, until a cancellation arrives. */
static void record_slowly(OHAI_ModelId id, OH_AI_Status status, Tensors outputs, void *user_data) {
  GIVES(ERROR, OHAI_ManagerStop(shared_manager, id, true));
  if (status == OH_AI_STATUS_SUCCESS) {
    sem_post(&entered);
    sem_wait(&released);
  }
  record(id, status, outputs, user_data);
  sem_post(&released);
}

CASE(a_full_queue_refuses_and_a_stop_cancels) {
  sem_init(&entered, 0, 0);
  sem_init(&released, 0, 0);
  Manager manager = shared_manager = OHAI_ManagerCreate(1);
  OHAI_ModelId id = load(manager, "dense.ms");
  Tensors inputs = TENSORS(fill(blank(DIMS(1, 4)), FEATURES));
  Ticket tickets[4] = {0};
  OK(OHAI_ManagerStart(manager, id, 2, record_slowly));
  OK(OHAI_ManagerSubmit(manager, id, inputs, &tickets[0]));
  sem_wait(&entered);
  OK(OHAI_ManagerSubmit(manager, id, inputs, &tickets[1]));
  OK(OHAI_ManagerSubmit(manager, id, inputs, &tickets[2]));
  CHECK(OHAI_ManagerSubmit(manager, id, inputs, &tickets[3]) == OHAI_STATUS_QUEUE_FULL);
  OHAI_ManagerDestroy(&manager);
  for (int i = 0; i < 4; i++) CHECK(tickets[i].answers == (i < 3));
  CHECK(tickets[0].first == 21);
  CHECK(tickets[1].status == OHAI_STATUS_CANCELLED && tickets[2].status == OHAI_STATUS_CANCELLED);
}

CASE(a_chain_answers_with_its_last_model_or_its_failure) {
  Manager manager = OHAI_ManagerCreate(0);
  OHAI_ModelId ids[] = {load(manager, "image.ms"), load(manager, "image.ms"),
                        load(manager, "scatter.ms")};
  for (size_t i = 0; i < COUNT(ids); i++) OK(OHAI_ManagerStart(manager, ids[i], 1, record));
  OK(OHAI_ManagerConnect(manager, ids[0], ids[1]));
  GIVES(ERROR, OHAI_ManagerConnect(manager, ids[1], ids[0]));
  Ticket chained = {0}, failed = {0};
  int32_t nine = 9;
  Tensor pixel = fill(blank(DIMS(1, 1, 1, 3)), VALUES(5, 6, 7));
  Tensor index = OH_AI_TensorCreate("index", INT32, DIMS(1, 1), &nine, sizeof(nine));
  OK(OHAI_ManagerSubmit(manager, ids[0], TENSORS(pixel), &chained));
  GIVES(INPUT_TENSOR_ERROR, OHAI_ManagerSubmit(manager, ids[2], TENSORS(pixel), &failed));
  OK(OHAI_ManagerSubmit(manager, ids[2], TENSORS(index), &failed));
  OK(OHAI_ManagerStop(manager, ids[0], false));
  OK(OHAI_ManagerStop(manager, ids[2], false));
  CHECK(chained.answers == 1 && chained.first == 20);
  CHECK(failed.answers == 1 && failed.status == OH_AI_STATUS_LITE_ERROR);

  /* A child starts the models for itself, and a process may exit with a live worker. */
  pid_t child = fork();
  if (child == 0) {
    OK(OHAI_ManagerStart(manager, ids[1], 1, record));
    OK(OHAI_ManagerSubmit(manager, ids[1], TENSORS(pixel), &chained));
    OK(OHAI_ManagerStop(manager, ids[1], false));
    exit(chained.first == 10 ? 0 : 1);
  }
  int status;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

/* Four producers and three models, of which the first keeps being unloaded and loaded again. */

enum { PRODUCERS = 4, MODELS = 3 };

static _Atomic OHAI_ModelId stress_ids[MODELS];
static Ticket *stress_tickets;
static size_t stress_count;
static atomic_size_t next_request;

static const char *const stress_paths[MODELS] = {"image.ms", "dense.ms", "pair.ms"};

static float value_of(size_t request) { return request % 1000; }

static float expected_for(size_t request) {
  float value = value_of(request);
  return (float[MODELS]){2 * value, value + 1, value + 0.5f}[request % MODELS];
}

static size_t resident_bytes(void) {
  size_t pages = 0;
  FILE *file = fopen("/proc/self/statm", "r");
  CHECK(file && fscanf(file, "%*u %zu", &pages) == 1 && fclose(file) == 0);
  return pages * sysconf(_SC_PAGESIZE);
}

static void start_stressed(size_t index) {
  OHAI_ModelId id = load(shared_manager, stress_paths[index]);
  OK(OHAI_ManagerStart(shared_manager, id, 8, record));
  stress_ids[index] = id;
}

static void *produce(void *unused) {
  Tensor pixel = blank(DIMS(1, 1, 1, 3)), features = blank(DIMS(1, 4)), a = blank(DIMS(1, 3));
  Tensor b = fill(blank(DIMS(1, 3)), VALUES(0.5, 0, 0));
  Tensors inputs[MODELS] = {TENSORS(pixel), TENSORS(features), TENSORS(a, b)};
  for (size_t i = next_request++; i < stress_count; i = next_request++) {
    fill(pixel, VALUES(value_of(i), 0, 0));
    fill(features, VALUES(0, value_of(i), 0, 0));
    fill(a, VALUES(value_of(i), 0, 0));
    while (OHAI_ManagerSubmit(shared_manager, stress_ids[i % MODELS], inputs[i % MODELS],
                              &stress_tickets[i])) {
      usleep(500);
    }
  }
  return unused;
}

CASE(each_accepted_request_is_answered_once) {
  setenv("OHAI_LOG", "off", 1);
  stress_count = getenv("REQUESTS") ? atol(getenv("REQUESTS")) : 3000;
  stress_tickets = malloc(stress_count * sizeof(Ticket));
  for (size_t i = 0; i < stress_count; i++) stress_tickets[i] = (Ticket){.first = -1};
  shared_manager = OHAI_ManagerCreate(2);
  for (size_t i = 0; i < MODELS; i++) start_stressed(i);
  pthread_t threads[PRODUCERS];
  for (size_t i = 0; i < PRODUCERS; i++) CHECK(!pthread_create(&threads[i], NULL, produce, NULL));
  size_t warm = 0, reloads = 0, cancelled = 0;
  for (size_t at = 100; at < stress_count; at += 100) {
    while (next_request < at) usleep(1000);
    OK(OHAI_ManagerUnload(shared_manager, stress_ids[0], reloads++ % 2));
    start_stressed(0);
    if (!warm && at > stress_count / 10) warm = resident_bytes();
  }
  for (size_t i = 0; i < PRODUCERS; i++) pthread_join(threads[i], NULL);
  for (size_t i = 0; i < MODELS; i++) OK(OHAI_ManagerStop(shared_manager, stress_ids[i], false));
  for (size_t i = 0; i < stress_count; i++) {
    const Ticket *ticket = &stress_tickets[i];
    bool is_cancelled = i % MODELS == 0 && ticket->status == OHAI_STATUS_CANCELLED;
    CHECK(ticket->answers == 1 && (is_cancelled || ticket->first == expected_for(i)));
    cancelled += is_cancelled;
  }
  size_t now = resident_bytes();
  fprintf(stderr, "ohai: %zu requests, %zu cancelled, %zu reloads, resident %zu KiB then %zu KiB\n",
          stress_count, cancelled, reloads, warm >> 10, now >> 10);
  CHECK(now < warm + (4 << 20));
}
