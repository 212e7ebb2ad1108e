/* The few calls into CPython. All go through dlsym, so that one binary serves every version, and a
 * host that is itself Python gets no second interpreter. */

#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <wchar.h>

#include "front.h"

typedef struct PyObject PyObject;

typedef struct PyStatus {
  int type; /* 0 for success. */
  const char *function;
  const char *message;
  int exit_code;
} PyStatus;

typedef struct PyPreConfig {
  int before[7];
  int utf8_mode;
  int dev_mode;
  int allocator;
  int spare[6];
} PyPreConfig;

typedef struct PyObjectArenaAllocator {
  void *context;
  void *(*allocate)(void *context, size_t size);
  void (*release)(void *context, void *block, size_t size);
} PyObjectArenaAllocator;

/* Its layout changes with each version, so only Python reads and writes it. */
typedef struct PyConfig {
  long opaque[512];
} PyConfig;

enum { PY_FILE_INPUT = 257, PYMEM_ALLOCATOR_MALLOC = 3, STREAM_COUNT = 3 };

#define PYTHON_FUNCTIONS(X)                                                             \
  X(int, Py_IsInitialized, (void))                                                      \
  X(void, PyPreConfig_InitIsolatedConfig, (PyPreConfig *))                              \
  X(PyStatus, Py_PreInitialize, (const PyPreConfig *))                                  \
  X(void, PyObject_SetArenaAllocator, (PyObjectArenaAllocator *))                       \
  X(wchar_t *, Py_DecodeLocale, (const char *, size_t *))                               \
  X(void, Py_SetProgramName, (const wchar_t *))                                         \
  X(void, PyConfig_InitIsolatedConfig, (PyConfig *))                                    \
  X(PyStatus, Py_InitializeFromConfig, (const PyConfig *))                              \
  X(PyObject *, PyImport_ImportModule, (const char *))                                  \
  X(void *, PyEval_SaveThread, (void))                                                  \
  X(int, Py_AtExit, (void (*)(void)))                                                   \
  X(void *, PyInterpreterState_Main, (void))                                            \
  X(void *, PyThreadState_GetInterpreter, (void *))                                     \
  X(void *, PyGILState_GetThisThreadState, (void))                                      \
  X(int, PyGILState_Check, (void))                                                      \
  X(int, PyGILState_Ensure, (void))                                                     \
  X(void, PyGILState_Release, (int))                                                    \
  X(PyObject *, Py_BuildValue, (const char *, ...))                                     \
  X(PyObject *, PyRun_StringFlags, (const char *, int, PyObject *, PyObject *, void *)) \
  X(PyObject *, PyDict_GetItemString, (PyObject *, const char *))                       \
  X(char *, PyBytes_AsString, (PyObject *))                                             \
  X(void, PyErr_Clear, (void))                                                          \
  X(void, PyErr_SetInterrupt, (void))                                                   \
  X(void, PyOS_BeforeFork, (void))                                                      \
  X(void, PyOS_AfterFork_Parent, (void))                                                \
  X(void, PyOS_AfterFork_Child, (void))

#define DECLARE(Result, name, parameters) static Result(*name) parameters;
PYTHON_FUNCTIONS(DECLARE)

static bool resolve(void *library) {
#define RESOLVE(Result, name, parameters)                                                       \
  if (!(name = (Result(*) parameters)dlsym(library, #name))) {                                  \
    return fail("cannot start: this Python lacks %s; ohai needs CPython 3.10 or later", #name); \
  }
  PYTHON_FUNCTIONS(RESOLVE)
  return true;
}

static atomic_bool has_ended;
static void *our_interpreter;

static void note_end(void) { has_ended = true; }

bool python_is_running(void) { return !has_ended && Py_IsInitialized(); }

/* As cffi chooses it. In any other than ours it would run no body, and answer 0. */
static void *interpreter_of_thread(void) {
  void *state = PyGILState_GetThisThreadState();
  return state ? PyThreadState_GetInterpreter(state) : PyInterpreterState_Main();
}

bool thread_is_in_our_interpreter(void) { return interpreter_of_thread() == our_interpreter; }

/* Python will not start if a standard stream is open on a folder, so it is shown /dev/null there.
 */
typedef struct Stream {
  int saved; /* A duplicate of the folder's descriptor, or -1. */
  int flags;
} Stream;

static Stream hide_if_folder(int descriptor) {
  Stream stream = {.saved = -1, .flags = fcntl(descriptor, F_GETFD)};
  struct stat status;
  if (fstat(descriptor, &status) != 0 || !S_ISDIR(status.st_mode)) return stream;
  int null = open("/dev/null", O_RDWR | O_CLOEXEC);
  if (null < 0) return stream;
  stream.saved = fcntl(descriptor, F_DUPFD_CLOEXEC, STREAM_COUNT);
  if (stream.saved >= 0) dup2(null, descriptor);
  close(null);
  return stream;
}

static void restore(int descriptor, Stream stream) {
  if (stream.saved < 0) return;
  dup3(stream.saved, descriptor, stream.flags & FD_CLOEXEC ? O_CLOEXEC : 0);
  close(stream.saved);
}

static void *allocate_frames(void *context, size_t size) {
  (void)context;
  return calloc(1, size);
}

static void release_frames(void *context, void *block, size_t size) {
  (void)context, (void)size;
  free(block);
}

/* A leak checker looks for pointers in the heap, and not in the pages that Python maps for its
 * objects and frames. All that those point to would seem lost. */
static void keep_to_the_heap(PyPreConfig *preconfig) {
  preconfig->allocator = PYMEM_ALLOCATOR_MALLOC;
  PyObject_SetArenaAllocator(&(PyObjectArenaAllocator){NULL, allocate_frames, release_frames});
}

/* Isolated, so that Python reads no variable and changes no locale, signal or stream. */
static PyStatus initialize(const char *interpreter) {
  PyPreConfig preconfig;
  PyPreConfig_InitIsolatedConfig(&preconfig);
  preconfig.utf8_mode = 1;
  if (host_checks_leaks()) keep_to_the_heap(&preconfig);
  PyStatus status = Py_PreInitialize(&preconfig);
  if (status.type != 0) return status;
  Py_SetProgramName(Py_DecodeLocale(interpreter, NULL)); /* This selects the environment. */
  static PyConfig config;
  PyConfig_InitIsolatedConfig(&config);
  Stream streams[STREAM_COUNT];
  for (int i = 0; i < STREAM_COUNT; i++) streams[i] = hide_if_folder(i);
  status = Py_InitializeFromConfig(&config);
  for (int i = 0; i < STREAM_COUNT; i++) restore(i, streams[i]);
  return status;
}

bool launch_python(const Installation *installation) {
  /* Global, because extension modules expect to find Python's symbols there. */
  void *library = dlopen(installation->libpython, RTLD_NOW | RTLD_GLOBAL);
  if (!library) return fail("cannot start: %s", dlerror());
  if (!resolve(library)) return false;
  if (dlsym(RTLD_DEFAULT, "Py_IsInitialized") != (void *)Py_IsInitialized) {
    return fail(
        "cannot start: this program has a Python other than %s; initialise it before calling ohai",
        installation->libpython);
  }

  /* The first import of _signal takes SIGINT whatever the configuration says. Get it over with. */
  struct sigaction host_action;
  sigaction(SIGINT, NULL, &host_action);
  PyStatus status = initialize(installation->interpreter);
  if (status.type == 0 && !PyImport_ImportModule("_signal")) PyErr_Clear();
  sigaction(SIGINT, &host_action, NULL);

  if (status.type != 0) {
    return fail("cannot start: %s: %s", installation->interpreter,
                status.message ? status.message : "Python exited");
  }
  PyEval_SaveThread();
  return true;
}

static const char BOOT[] =
    "with open(package + b'/_boot.py', 'rb') as file:\n"
    "    exec(compile(file.read(), file.name, 'exec'))\n"
    "failure = start(package, front, is_embedded)\n";

/* With the GIL. Only the first call counts. */
static bool settle_in_interpreter(void) {
  if (our_interpreter) return true;
  if (Py_AtExit(note_end) != 0)
    return fail("cannot start: Python has no room for another Py_AtExit");
  our_interpreter = interpreter_of_thread();
  return true;
}

static Start run_boot(bool is_embedded) {
  /* Never released: see `immortal` in _boot.py. */
  PyObject *scope =
      Py_BuildValue("{s:y,s:K,s:i}", "package", package_dir(), "front",
                    (unsigned long long)(uintptr_t)&front, "is_embedded", is_embedded);
  Start outcome = START_FAILED;
  if (!scope || !PyRun_StringFlags(BOOT, PY_FILE_INPUT, scope, scope, NULL)) {
    PyErr_Clear();
    fail(
        "cannot start: cannot run %s/_boot.py; use the library where pip installed it, with Python "
        "3.10 or later",
        package_dir());
  } else if (front.bodies) {
    outcome = START_DONE;
  } else {
    const char *failure = PyBytes_AsString(PyDict_GetItemString(scope, "failure"));
    fail("cannot start: %s", *failure ? failure : "interrupted");
    if (!*failure) outcome = START_PENDING;
  }
  return outcome;
}

Start boot_package(bool is_embedded) {
  if (!is_embedded && !resolve(RTLD_DEFAULT)) return START_FAILED;
  if (!Py_IsInitialized()) {
    fail(
        "cannot start: this program has two Pythons, and the one with global symbols is not "
        "running");
    return START_FAILED;
  }
  int gil = PyGILState_Ensure();
  Start outcome = settle_in_interpreter() ? run_boot(is_embedded) : START_FAILED;
  PyGILState_Release(gil);
  return outcome;
}

void interrupt_python(void) { PyErr_SetInterrupt(); }

/* A fork that Python makes holds the GIL, and takes these steps itself. */
static _Thread_local bool took_gil;
static _Thread_local int gil_before_fork;

void python_before_fork(void) {
  took_gil = !PyGILState_Check();
  if (!took_gil) return;
  gil_before_fork = PyGILState_Ensure();
  PyOS_BeforeFork();
}

void python_after_fork(bool is_child) {
  if (!took_gil) return;
  if (is_child) {
    PyOS_AfterFork_Child();
    /* Releasing would delete the last thread state, after which 3.11 and 3.12 can make no other. */
    PyEval_SaveThread();
  } else {
    PyOS_AfterFork_Parent();
    PyGILState_Release(gil_before_fork);
  }
}
