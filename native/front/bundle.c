/* Starts from the folder that `ohai bundle` wrote; src/ohai/bundling/writing.py has its layout. */

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "front.h"

/* Nothing on the system's search path may have these, so each is loaded before it is asked for.
 * Where the host has loaded its own, that one serves. */
static bool load_library(const char *runtime, const char *name) {
  char path[PATH_MAX];
  make_path(path, "%s/system/%s", runtime, name);
  return dlopen(name, RTLD_LAZY | RTLD_NOLOAD) || dlopen(path, RTLD_LAZY) ||
         fail("cannot start: %s", dlerror());
}

static bool load_system_libraries(const char *runtime) {
  char name[PATH_MAX];
  FILE *list = make_path(name, "%s/system.txt", runtime) ? fopen(name, "re") : NULL;
  if (!list) return fail("cannot start: cannot read %s; copy the whole bundle", name);
  bool is_loaded = true;
  while (is_loaded && fgets(name, sizeof(name), list)) {
    name[strcspn(name, "\n")] = '\0';
    is_loaded = load_library(runtime, name);
  }
  fclose(list);
  return is_loaded;
}

bool open_bundle(const char *runtime, Installation *found) {
  /* There is no such program. Python only looks for its standard library from there. */
  make_path(found->interpreter, "%s/bin/python", runtime);
  make_path(found->libpython, "%s/libpython.so", runtime);
  return load_system_libraries(runtime);
}
