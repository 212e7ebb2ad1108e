/* A host that embeds Python itself. The file "libpython" names the library. */

#include "check.h"

#include <dlfcn.h>

static void *python;

#define PYTHON(Result, function, ...) ((Result (*)(__VA_ARGS__))dlsym(python, #function))

static void start_python(int scope) {
  size_t length;
  const char *path = read_file("libpython", &length);
  python = dlopen(strndup(path, length), RTLD_NOW | scope);
  CHECK(python != NULL);
  PYTHON(void, Py_InitializeEx, int)(0);
}

static void run_python(const char *code) {
  CHECK(PYTHON(int, PyRun_SimpleString, const char *)(code) == 0);
}

static void *use_a_model(void *unused) {
  Model model = filled_pair();
  OK(predict(model));
  CHECK(holds(output(model, 0), SUM));
  return unused;
}

CASE(its_python_was_loaded_locally) {
  start_python(RTLD_LOCAL);
  run_python("kept = 7");
  use_a_model(NULL);
  run_python("import sys; assert kept == 7 and 'ohai' in sys.modules and not sys.flags.isolated");
  PYTHON(void *, PyEval_SaveThread, void)();
  on_threads(2, 0, use_a_model, NULL);
}

CASE(it_restarts_its_python_before_the_first_call) {
  start_python(RTLD_GLOBAL);
  PYTHON(int, Py_FinalizeEx, void)();
  start_python(RTLD_GLOBAL);
  use_a_model(NULL);
}

CASE(it_restarts_its_python_after_a_run) {
  start_python(RTLD_GLOBAL);
  Model model = filled_pair(), unbuilt = OH_AI_ModelCreate();
  Context context = cpu_context();
  OK(predict(model));
  PYTHON(int, Py_FinalizeEx, void)();
  start_python(RTLD_GLOBAL);

  GIVES(ERROR, OH_AI_ModelBuildFromFile(unbuilt, "pair.ms", MINDIR, context));
  SAYS("cannot start twice");
  GIVES(ERROR, resize(model, DIMS(2, 3)));
  fill(input(model, 1), VALUES(0, 0, 0));
  OK(predict(model)); /* This run needs no Python. */
  CHECK(holds(output(model, 0), VALUES(10, 20, 30)));
}

static void *other_interpreter;

static void *resize_from_the_other_interpreter(void *model) {
  PYTHON(void *, PyThreadState_New, void *)(other_interpreter);
  GIVES(ERROR, resize(model, DIMS(2, 3)));
  SAYS("another Python interpreter");
  return NULL;
}

CASE(a_thread_belongs_to_a_second_interpreter) {
  start_python(RTLD_GLOBAL);
  Model model = filled_pair();
  void *state = PYTHON(void *, Py_NewInterpreter, void)();
  other_interpreter = PYTHON(void *, PyThreadState_GetInterpreter, void *)(state);
  PYTHON(void *, PyEval_SaveThread, void)();
  on_threads(1, 0, resize_from_the_other_interpreter, model);
}
