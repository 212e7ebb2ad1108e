/* Living in someone else's process. */

#include "check.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <malloc.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/wait.h>

static size_t entries_in(const char *path) {
  size_t count = 0;
  DIR *folder = opendir(path);
  while (readdir(folder)) count++;
  closedir(folder);
  return count - 2;
}

static long resident_kib(void) {
  long pages;
  FILE *file = fopen("/proc/self/statm", "r");
  CHECK(fscanf(file, "%*d %ld", &pages) == 1);
  fclose(file);
  return pages * (sysconf(_SC_PAGESIZE) / 1024);
}

static bool has_mapped(const char *name) {
  char line[4096];
  bool found = false;
  FILE *maps = fopen("/proc/self/maps", "r");
  while (!found && fgets(line, sizeof(line), maps)) found = strstr(line, name);
  fclose(maps);
  return found;
}

static void *use_a_model(void *unused) {
  Model model = filled_pair();
  for (int i = 0; i < 20; i++) OK(predict(model));
  CHECK(holds(output(model, 0), SUM));
  OK(resize(model, DIMS(5, 3)));
  OH_AI_ModelDestroy(&model);
  return unused;
}

static Model filled_wide(int threads) {
  Model model = OH_AI_ModelCreate();
  Context context = cpu_context();
  OH_AI_ContextSetThreadNum(context, threads);
  OK(build_into(model, "wide.ms", context));
  OH_AI_TensorGetMutableData(input(model, 0));
  return model;
}

static int exit_status_of(void (*work)(void)) {
  pid_t child = fork();
  if (child == 0) {
    alarm(60);
    work();
    exit(0);
  }
  int status;
  CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status));
  return WEXITSTATUS(status);
}

CASE(each_part_loads_only_when_it_is_needed) {
  CHECK(!has_mapped("libpython") && entries_in("/proc/self/task") == 1 &&
        same(OHAI_LastError(), ""));
  cpu_context();
  OH_AI_TensorClone(fill(blank(DIMS(1)), VALUES(1)));
  OH_AI_ModelCreate();
  CHECK(has_mapped("libpython") && !has_mapped("numpy"));
  OK(predict(filled_wide(1)));
  CHECK(has_mapped("numpy") && entries_in("/proc/self/task") == 1);
}

CASE(the_hosts_state_is_left_alone) {
  struct sigaction before[32], after;
  cpu_set_t cpus_before, cpus_after;
  for (int i = 1; i < 32; i++) sigaction(i, NULL, &before[i]);
  sched_getaffinity(0, sizeof(cpus_before), &cpus_before);
  setenv("LC_ALL", "C.UTF-8", 1);
  setenv("PYTHONHOME", "/nowhere", 1);
  setenv("PYTHONPATH", ".", 1);
  write_file("numpy.py", "raise SystemExit(9)");

  errno = EDOM;
  Context context = cpu_context();
  OH_AI_ContextSetThreadAffinityCoreList(context, LIST(int32_t, 0));
  Model model = OH_AI_ModelCreate();
  GIVES(ERROR, OH_AI_ModelBuildFromFile(model, "missing.ms", MINDIR, context));
  OK(build_into(model, "wide.ms", context));
  OH_AI_TensorGetMutableData(input(model, 0));
  OK(predict(model));
  GIVES(ERROR, predict_with(model, (Tensors){1, (Tensor *)8}, (Tensors){0, NULL}));
  CHECK(errno == EDOM);

  for (int i = 1; i < 32; i++)
    CHECK(sigaction(i, NULL, &after) || after.sa_handler == before[i].sa_handler);
  sched_getaffinity(0, sizeof(cpus_after), &cpus_after);
  CHECK(CPU_EQUAL(&cpus_before, &cpus_after) && same(setlocale(LC_ALL, NULL), "C"));
}

static void *fail_in_another_way(void *unused) {
  CHECK(same(OHAI_LastError(), ""));
  OH_AI_TensorClone(NULL);
  SAYS("OH_AI_TensorClone");
  return unused;
}

CASE(the_last_error_is_per_thread) {
  OH_AI_DeviceInfoCreate(7);
  on_threads(1, 0, fail_in_another_way, NULL);
  OH_AI_ContextCreate();
  CHECK(same(OHAI_LastError(), "OH_AI_DeviceInfoCreate: 7 is not a device type"));
}

CASE(the_first_call_comes_from_eight_threads) { on_threads(8, 0, use_a_model, NULL); }

CASE(the_first_call_comes_from_a_small_stack) {
  size_t least = sysconf(_SC_THREAD_STACK_MIN), wanted = 64 * 1024;
  on_threads(2, least > wanted ? least : wanted, use_a_model, NULL);
  use_a_model(NULL);
}

static bool ignore_node(Tensors inputs, Tensors outputs, OH_AI_CallBackParam node) {
  return inputs.handle_num && outputs.handle_num && node.node_name;
}

static void *take_the_long_ways_through_python(void *unused) {
  Model unique = build("unique.ms"), scatter = build("scatter.ms"), pair = filled_pair();
  fill(input(unique, 0), VALUES(3, 1, 3, 2));
  OK(predict(unique));
  *(int32_t *)OH_AI_TensorGetMutableData(input(scatter, 0)) = 9;
  GIVES(ERROR, predict(scatter));
  OK(OH_AI_ModelPredict(pair, OH_AI_ModelGetInputs(pair), &(Tensors){0, NULL}, ignore_node, NULL));
  OK(OHAI_ModelStartDump(pair, "dump", OHAI_DUMP_OUTPUTS, NULL, 0));
  OK(OHAI_ModelStartProfile(pair));
  OK(predict(pair));
  OK(OHAI_ModelSaveTrace(pair, "trace.json"));
  OK(OHAI_ModelStartDump(scatter, "fault", 0, NULL, 0));
  GIVES(ERROR, predict(scatter));
  return unused;
}

CASE(runs_that_plan_fail_or_dump_fit_a_small_stack) {
  size_t least = sysconf(_SC_THREAD_STACK_MIN), wanted = 64 * 1024;
  on_threads(1, least > wanted ? least : wanted, take_the_long_ways_through_python, NULL);
}

static void *run_on_own_tensors(void *model) {
  static atomic_int next;
  float x = next++;
  Tensor in = fill(blank(DIMS(3)), VALUES(x, x, x)), sum = blank(DIMS(3)), rest = blank(DIMS(3));
  for (int i = 0; i < 200; i++) {
    OK(predict_with(model, TENSORS(in, in), TENSORS(sum, rest)));
    CHECK(holds(sum, VALUES(2 * x, 2 * x, 2 * x)));
    OK(predict(model));
  }
  return NULL;
}

CASE(threads_take_turns_on_one_model) { on_threads(4, 0, run_on_own_tensors, filled_pair()); }

static atomic_long runs;

static void *run_until_destroyed(void *model) {
  Tensor x = OH_AI_ModelGetInputByTensorName(model, "x");
  while (predict_with(model, TENSORS(x), (Tensors){0, NULL}) != OH_AI_STATUS_LITE_NULLPTR) runs++;
  return NULL;
}

static void wait_for_runs(void) {
  for (long goal = runs + 3; runs < goal;) sched_yield();
}

static pthread_t keep_busy(Model model) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, run_until_destroyed, model) == 0);
  wait_for_runs();
  return thread;
}

CASE(a_running_model_is_resized_and_destroyed) {
  setenv("OHAI_LOG", "off", 1);
  for (int round = 0; round < 5; round++) {
    Model model = filled_wide(2);
    pthread_t thread = keep_busy(model);
    for (int batch = 1; batch < 40; batch += 13) {
      OK(resize(model, DIMS(batch, 512)));
      OH_AI_TensorGetMutableData(input(model, 0));
      wait_for_runs();
      OH_AI_TensorSetShape(output(model, 0), DIMS(1 << 20));
    }
    OH_AI_ModelDestroy(&model);
    pthread_join(thread, NULL);
  }
}

CASE(a_thread_is_cancelled_in_the_first_build) {
  alarm(60);
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, use_a_model, NULL) == 0);
  while (!has_mapped("numpy")) usleep(1000);
  pthread_cancel(thread);
  pthread_join(thread, NULL);
  use_a_model(NULL);
}

CASE(a_thread_is_cancelled_while_it_runs_a_model) {
  alarm(60);
  Model model = filled_wide(2);
  for (int round = 0; round < 5; round++) {
    pthread_t thread = keep_busy(model);
    void *result;
    pthread_cancel(thread);
    CHECK(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
    OK(predict(model));
  }
}

CASE(standard_streams_are_open_on_a_folder) {
  int folder = open(".", O_RDONLY);
  CHECK(dup2(folder, STDIN_FILENO) >= 0 && dup3(folder, STDOUT_FILENO, O_CLOEXEC) >= 0);
  use_a_model(NULL);
  struct stat status;
  CHECK(fstat(STDIN_FILENO, &status) == 0 && S_ISDIR(status.st_mode));
  CHECK(fcntl(STDIN_FILENO, F_GETFD) == 0 && fcntl(STDOUT_FILENO, F_GETFD) == FD_CLOEXEC);
}

static Tensor _Atomic lent;

static void *run_on_lent_tensor(void *model) {
  while (predict_with(model, TENSORS(lent), (Tensors){0, NULL}) != OH_AI_STATUS_LITE_NULLPTR)
    runs++;
  return NULL;
}

CASE(a_tensor_is_destroyed_while_a_run_reads_it) {
  setenv("OHAI_LOG", "off", 1);
  mallopt(M_MMAP_THRESHOLD, 64 * 1024); /* So that reading a freed buffer faults. */
  Model model = filled_wide(1);
  OK(resize(model, DIMS(64, 512)));
  lent = blank(DIMS(64, 512));
  OH_AI_TensorGetMutableData(lent);
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, run_on_lent_tensor, model) == 0);
  for (int round = 0; round < 60; round++) {
    wait_for_runs();
    Tensor old = lent, fresh = blank(DIMS(64, 512));
    OH_AI_TensorGetMutableData(fresh);
    lent = fresh;
    if (round % 2) OH_AI_TensorSetShape(old, DIMS(65, 512));
    OH_AI_TensorDestroy(&old);
  }
  lent = NULL;
  pthread_join(thread, NULL);
}

CASE(the_context_steers_the_workers) {
  cpu_set_t allowed, actual;
  sched_getaffinity(0, sizeof(allowed), &allowed);
  int32_t core = sched_getcpu();
  Context context = cpu_context();
  OH_AI_ContextSetThreadNum(context, 2);
  OH_AI_ContextSetThreadAffinityCoreList(context, &core, 1);
  Model model = OH_AI_ModelCreate();
  OK(build_into(model, "wide.ms", context));
  OK(resize(model, DIMS(64, 512)));
  OH_AI_TensorGetMutableData(input(model, 0));
  OK(predict(model));

  int workers = 0;
  DIR *threads = opendir("/proc/self/task");
  for (struct dirent *entry; (entry = readdir(threads));) {
    pid_t thread = atoi(entry->d_name);
    if (thread == 0 || thread == getpid()) continue;
    workers++;
    alarm(20); /* A worker moves when it first gets to run. */
    while (sched_getaffinity(thread, sizeof(actual), &actual) || CPU_COUNT(&actual) > 1)
      usleep(1000);
    CHECK(CPU_ISSET(core, &actual));
  }
  CHECK(workers == (CPU_COUNT(&allowed) > 1));
}

static Model inherited;

static void use_models_in_child(void) {
  if (inherited) OK(predict(inherited));
  use_a_model(NULL);
}

static void *fork_and_check(void *unused) {
  CHECK(exit_status_of(use_models_in_child) == 0);
  return unused;
}

CASE(forking_before_and_during_the_start) {
  fork_and_check(NULL);
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, use_a_model, NULL) == 0);
  while (!has_mapped("numpy")) usleep(1000);
  fork_and_check(NULL);
  pthread_join(thread, NULL);
}

CASE(forking_while_a_model_runs) {
  keep_busy(inherited = filled_wide(2));
  for (int i = 0; i < 3; i++) fork_and_check(NULL);
  on_threads(1, 0, fork_and_check, NULL);
}

static void *build_forever(void *unused) {
  for (;; runs++) {
    Model model = OH_AI_ModelCreate();
    build_into(model, "wide.ms", cpu_context());
    OH_AI_ModelDestroy(&model);
  }
  return unused;
}

static void use_a_model_at_exit(void) { OK(predict(inherited)); }

static void exit_while_busy(void) {
  atexit(use_a_model_at_exit);
  inherited = filled_pair();
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, build_forever, NULL) == 0);
  keep_busy(filled_wide(2));
  exit(42);
}

CASE(the_exit_status_survives_busy_threads) { CHECK(exit_status_of(exit_while_busy) == 42); }

CASE(runs_do_not_grow_the_process) {
  Model model = filled_pair();
  Tensor mine = fill(blank(DIMS(3)), VALUES(1, 2, 3));
  long start = 0;
  for (int i = 0; i < 10000; i++) {
    if (i == 100) start = resident_kib();
    Tensor result = blank(DIMS(3));
    OK(predict_with(model, TENSORS(mine, mine), TENSORS(result, output(model, 1))));
    OH_AI_TensorDestroy(&result);
    OK(predict(model));
  }
  CHECK(resident_kib() - start < 1024);
}

static Model built_from_memory(const char *content, size_t size) {
  Model model = OH_AI_ModelCreate();
  OK(OH_AI_ModelBuild(model, content, size, MINDIR, cpu_context()));
  OH_AI_TensorGetMutableData(input(model, 0));
  return model;
}

CASE(destroying_a_model_releases_it_at_once) {
  long start = 0;
  size_t files = 0, threads = 0, size;
  const char *content = read_file("wide.ms", &size);
  for (int i = 0; i < 20; i++) {
    Model model = i % 2 ? filled_wide(2) : built_from_memory(content, size);
    OK(predict(model));
    long built = resident_kib();
    OH_AI_ModelDestroy(&model);
    CHECK(built - resident_kib() > 7 * 1024); /* Its file and its packed weights: 4 MiB each. */
    if (i == 2) {
      start = resident_kib();
      files = entries_in("/proc/self/fd");
      threads = entries_in("/proc/self/task");
    }
  }
  CHECK(resident_kib() - start < 2 * 1024);
  CHECK(entries_in("/proc/self/fd") == files && entries_in("/proc/self/task") <= threads);
}

CASE(destroying_a_model_leaves_the_hosts_heap_alone) {
  Model model = filled_pair();
  enum { PIECE = 64 * 1024 };
  char *pieces[512];
  for (size_t i = 0; i < COUNT(pieces); i++) pieces[i] = memset(malloc(PIECE), 1, PIECE);
  for (size_t i = 0; i < COUNT(pieces); i += 2) free(pieces[i]);
  long before = resident_kib();
  OH_AI_ModelDestroy(&model);
  CHECK(before - resident_kib() < 4 * 1024); /* The host has 16 MiB free, to use again. */
}

CASE(a_long_life_does_not_grow_the_process) {
  use_a_model(NULL);
  Model model = filled_wide(2);
  OK(predict(model));
  OH_AI_ModelDestroy(&model);
  const size_t files = entries_in("/proc/self/fd"), threads = entries_in("/proc/self/task");
  long start = resident_kib();
  for (int i = 0; i < 300; i++) use_a_model(NULL);
  CHECK(resident_kib() - start < 2 * 1024);
  model = filled_pair();
  start = resident_kib();
  for (int i = 0; i < 100000; i++) OK(predict(model));
  CHECK(resident_kib() - start < 1024);
  CHECK(entries_in("/proc/self/fd") == files && entries_in("/proc/self/task") <= threads);
}

static Tensor callers[3];

static void *run_without_python(void *model) {
  Tensors inputs = OH_AI_ModelGetInputs(model), outputs;
  memset(&outputs, 0xa5, sizeof(outputs));
  fill(inputs.handle_list[1], VALUES(0, 0, 1));
  for (int i = 0; i < 2; i++) OK(OH_AI_ModelPredict(model, inputs, &outputs, NULL, NULL));
  CHECK(has_shape(outputs.handle_list[0], DIMS(1, 3)) &&
        holds(outputs.handle_list[0], VALUES(10, 20, 31)));
  outputs = OH_AI_ModelGetOutputs(model);
  outputs.handle_list[0] = callers[1];
  outputs.handle_list[1] = callers[2];
  OK(predict_with(model, TENSORS(input(model, 0), callers[0]), outputs));
  CHECK(holds(callers[1], SUM) && holds(callers[2], DIFFERENCE));

  float ones[] = {1, 1, 1}, sum[3];
  OH_AI_TensorSetData(callers[0], ones);
  OK(OH_AI_TensorSetUserData(callers[1], sum, sizeof(sum)));
  OK(predict_with(model, TENSORS(input(model, 0), callers[0]), outputs));
  CHECK(are_near(sum, VALUES(11, 21, 31)));
  return NULL;
}

/* This thread keeps the GIL, so a call that entered Python would hang until the alarm. */
CASE(a_plain_run_needs_no_python) {
  Model model = filled_pair();
  OK(predict(model));
  OH_AI_TensorSetData(input(model, 0), (float[]){10, 20, 30});
  for (size_t i = 0; i < COUNT(callers); i++) callers[i] = fill(blank(DIMS(3)), VALUES(1, 2, 3));
  int (*take_gil)(void) = (int (*)(void))dlsym(RTLD_DEFAULT, "PyGILState_Ensure");
  alarm(20);
  take_gil();
  on_threads(1, 0, run_without_python, model);
}

CASE(the_librarys_own_python_hands_the_gil_over_quickly) {
  cpu_context();
  ((int (*)(void))dlsym(RTLD_DEFAULT, "PyGILState_Ensure"))();
  int (*run_python)(const char *) =
      (int (*)(const char *))dlsym(RTLD_DEFAULT, "PyRun_SimpleString");
  CHECK(run_python("import sys; assert sys.getswitchinterval() < 0.0002") == 0);
}

static void *use_a_wide_model(void *unused) {
  Model model = filled_wide(8);
  for (int i = 0; i < 50; i++) OK(predict(model));
  OH_AI_ModelDestroy(&model);
  return use_a_model(unused);
}

CASE(eight_threads_share_one_cpu) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  CHECK(sched_setaffinity(0, sizeof(one), &one) == 0);
  on_threads(8, 0, use_a_wide_model, NULL);
}
