/* Finds the Python that this library was installed for, from files alone. The environment belongs
 * to the host, and may describe some other Python. */

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "front.h"

/* From site-packages up to the prefix, the longest way being lib/python3.X/site-packages. */
enum { PREFIX_LEVELS = 4 };

static char package[PATH_MAX];
static char bundle_runtime[PATH_MAX]; /* Empty unless the library is part of a bundle. */

static void go_up(char *path) {
  char *slash = strrchr(path, '/');
  *(slash ? slash : path) = '\0';
}

bool make_path(char *path, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  int length = vsnprintf(path, PATH_MAX, format, arguments);
  va_end(arguments);
  return length < PATH_MAX && access(path, F_OK) == 0;
}

/* At load, while a relative path given to dlopen still means what it did. */
__attribute__((constructor)) static void find_package(void) {
  Dl_info library;
  if (!dladdr(package, &library) || !realpath(library.dli_fname, package)) package[0] = '\0';
  go_up(package);
  if (make_path(bundle_runtime, "%s/ohai/packages", package)) {
    make_path(package, "%s/ohai", bundle_runtime);
    go_up(bundle_runtime);
  } else {
    bundle_runtime[0] = '\0';
    go_up(package);
  }
}

const char *package_dir(void) { return package; }

/* Stores the rest of the first line of folder/name that starts with `prefix`, trimmed. */
static bool read_line(const char *folder, const char *name, const char *prefix, char *rest) {
  char line[PATH_MAX];
  FILE *file = make_path(line, "%s/%s", folder, name) ? fopen(line, "re") : NULL;
  if (!file) return false;
  bool found = false;
  while (!found && fgets(line, sizeof(line), file)) found = !strncmp(line, prefix, strlen(prefix));
  fclose(file);
  if (!found) return false;
  line[strcspn(line, "\r\n")] = '\0';
  const char *start = line + strlen(prefix);
  strcpy(rest, start + strspn(start, " ="));
  return true;
}

/* The interpreter named by a script that the installer wrote. A path that is long or has a space
 * comes, perhaps quoted, on a second line for the shell. */
static bool read_shebang(const char *prefix, char *interpreter) {
  char command[PATH_MAX];
  if (!read_line(prefix, "bin/ohai-config", "'''exec'", command) &&
      !read_line(prefix, "bin/ohai-config", "#!", command)) {
    return false;
  }
  bool is_quoted = command[0] == '"' || command[0] == '\'';
  const char terminator[] = {is_quoted ? command[0] : ' ', '\0'};
  const char *start = command + is_quoted;
  return make_path(interpreter, "%.*s", (int)strcspn(start, terminator), start);
}

static bool find_interpreter(char *interpreter) {
  /* Only an editable install has this file: its package lies outside any environment. */
  if (read_line(package, "lib/interpreter.txt", "", interpreter) &&
      access(interpreter, X_OK) == 0) {
    return true;
  }
  char folder[PATH_MAX];
  strcpy(folder, package);
  for (int level = 0; level <= PREFIX_LEVELS; level++) {
    go_up(folder);
    if (make_path(interpreter, "%s/pyvenv.cfg", folder)) {
      return make_path(interpreter, "%s/bin/python", folder) ||
             fail("cannot start: the interpreter %s is gone; make the environment again",
                  interpreter);
    }
    if (read_shebang(folder, interpreter)) return true;
  }
  return fail(
      "cannot start: found no Python for %s; install ohai with pip and use the library where it "
      "lies",
      package);
}

/* The prefix and minor version of the installation behind an interpreter or its environment. */
static bool find_base(const char *interpreter, char *base, int *minor) {
  if (!realpath(interpreter, base)) return false;
  bool has_version = sscanf(strrchr(base, '/'), "/python3.%d", minor) == 1;
  go_up(base);

  char environment[PATH_MAX], value[PATH_MAX];
  strcpy(environment, interpreter);
  go_up(environment);
  go_up(environment);
  if (!has_version && read_line(environment, "pyvenv.cfg", "version", value)) {
    has_version = sscanf(value + strcspn(value, "3"), "3.%d", minor) == 1; /* Or "version_info". */
  }
  go_up(base);
  /* In an environment made with --copies, no link leads to the base. */
  if (read_line(base, "pyvenv.cfg", "home", value) && realpath(value, base)) go_up(base);
  return has_version;
}

bool find_python(Installation *found) {
  if (*bundle_runtime) return open_bundle(bundle_runtime, found);
  char base[PATH_MAX];
  int minor;
  if (!make_path(base, "%s/_boot.py", package)) {
    return fail(
        "cannot start: %s is missing; use the library where pip installed it, or a link to it, and "
        "not a copy; `ohai bundle` makes a folder that can be copied",
        base);
  }
  if (!find_interpreter(found->interpreter)) return false;
  if (!find_base(found->interpreter, base, &minor)) {
    return fail("cannot start: cannot tell which version of Python %s is", found->interpreter);
  }
  static const char *const folders[] = {"lib", "lib64", ("lib/" MULTIARCH)};
  for (size_t i = 0; i < sizeof(folders) / sizeof(*folders); i++) {
    if (make_path(found->libpython, "%s/%s/libpython3.%d.so.1.0", base, folders[i], minor)) {
      return true;
    }
  }
  return fail(
      "cannot start: %s has no libpython3.%d.so.1.0; install it (on Debian, the package "
      "libpython3.%d) or use a Python built with --enable-shared",
      base, minor, minor);
}
