/* Finds a Python that the host has initialised, even one that it loaded with RTLD_LOCAL. */

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

#include "front.h"

typedef struct Search {
  size_t to_skip;
  char *name;
} Search;

static int take_name(struct dl_phdr_info *object, size_t size, void *data) {
  (void)size;
  Search *search = data;
  if (search->to_skip-- > 0) return 0;
  search->name = strdup(object->dlpi_name);
  return 1;
}

/* Malloc'd, or NULL past the last. One at a time, because dlopen is not safe during the walk. */
static char *loaded_object_name(size_t index) {
  Search search = {.to_skip = index};
  dl_iterate_phdr(take_name, &search);
  return search.name;
}

/* The Py_IsInitialized that this object has or links to, if it says yes. */
static void *running_python_of(const char *name) {
  void *object = dlopen(*name ? name : NULL, RTLD_LAZY | RTLD_NOLOAD);
  if (!object) return NULL;
  int (*is_initialized)(void) = (int (*)(void))dlsym(object, "Py_IsInitialized");
  bool is_running = is_initialized && is_initialized();
  dlclose(object);
  return is_running ? (void *)is_initialized : NULL;
}

/* Extension modules expect to find Python's symbols in the global scope. */
static void make_global(const void *symbol) {
  Dl_info library;
  if (dladdr(symbol, &library)) dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
}

bool find_host_python(void) {
  void *found = NULL;
  char *name;
  for (size_t i = 0; !found && (name = loaded_object_name(i)); i++) {
    found = running_python_of(name);
    if (found && *name) make_global(found);
    free(name);
  }
  dlerror(); /* The misses are not the host's to find. */
  return found;
}
