/* librawfile.z.so: the files of one folder, and nothing outside it. */

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../node/abi.h"
#include "rawfile/raw_file_manager.h"

struct NativeResourceManager {
  char folder[PATH_MAX]; /* Absolute, and without links. */
};

struct RawDir {
  struct dirent **entries;
  int count;
};

/* A RawFile is one of these too. The position is the descriptor's. */
struct RawFile64 {
  int fd;
  int64_t size;
  char path[PATH_MAX];
};

/* ---- Names ---- */

/* Gives NULL, for the caller to return. */
__attribute__((format(printf, 1, 2))) static void *fail(const char *format, ...) {
  const char *level = getenv("OHAI_LOG");
  if (level && strcasecmp(level, "off") == 0) return NULL;
  va_list arguments;
  va_start(arguments, format);
  vfprintf(stderr, format, arguments);
  va_end(arguments);
  return NULL;
}

static void *refuse(const char *name, const char *folder, const char *cause) {
  return fail("ohai: cannot open the rawfile '%s' in '%s': %s\n", name, folder, cause);
}

static bool is_folder(const char *path) {
  struct stat facts;
  return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

/* Sets `path` to the real path of `name`. Gives NULL, or why it cannot. */
static const char *resolve(const NativeResourceManager *manager, const char *name, char *path) {
  char joined[PATH_MAX];
  size_t start = strlen(manager->folder);
  if (snprintf(joined, sizeof joined, "%s/%s/", manager->folder, name) >= PATH_MAX) {
    return strerror(ENAMETOOLONG);
  }
  if (*name == '/' || strstr(joined + start, "/../")) return "a name cannot leave the folder";
  joined[strlen(joined) - 1] = '\0';
  if (!realpath(joined, path)) return strerror(errno);
  bool is_inside = strncmp(path, manager->folder, start) == 0 &&
                   (path[start] == '/' || path[start] == '\0' || start == 1);
  return is_inside ? NULL : "it is a link that leads out of the folder";
}

/* ---- Managers ---- */

NativeResourceManager *OHAI_OpenResourceManager(const char *folder) {
  NativeResourceManager *manager = folder ? malloc(sizeof *manager) : NULL;
  if (!manager || (realpath(folder, manager->folder) && is_folder(folder))) return manager;
  free(manager);
  return fail("ohai: cannot serve rawfiles from '%s': there is no such folder\n", folder);
}

NativeResourceManager *OH_ResourceManager_InitNativeResourceManager(napi_env env,
                                                                    napi_value object) {
  napi_valuetype type;
  napi_value property;
  char folder[PATH_MAX];
  bool is_manager =
      napi_typeof && napi_typeof(env, object, &type) == napi_ok && type == napi_object &&
      napi_get_named_property(env, object, "rawfileFolder", &property) == napi_ok &&
      napi_get_value_string_utf8(env, property, folder, sizeof folder, NULL) == napi_ok;
  if (!is_manager) return fail("ohai: cannot serve rawfiles: the value is no resource manager\n");
  if (!*folder) return fail("ohai: cannot serve rawfiles: OHAI_RAWFILE is not set\n");
  return OHAI_OpenResourceManager(folder);
}

void OH_ResourceManager_ReleaseNativeResourceManager(NativeResourceManager *manager) {
  free(manager);
}

/* ---- Folders ---- */

static int is_child(const struct dirent *entry) {
  return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int by_bytes(const struct dirent **a, const struct dirent **b) {
  return strcmp((*a)->d_name, (*b)->d_name);
}

RawDir *OH_ResourceManager_OpenRawDir(const NativeResourceManager *manager, const char *name) {
  RawDir *dir = manager && name ? malloc(sizeof *dir) : NULL;
  if (!dir) return NULL;
  char path[PATH_MAX];
  const char *cause = resolve(manager, name, path);
  if (!cause) {
    dir->count = scandir(path, &dir->entries, is_child, by_bytes);
    if (dir->count >= 0) return dir;
    cause = strerror(errno);
  }
  free(dir);
  return refuse(name, manager->folder, cause);
}

bool OH_ResourceManager_IsRawDir(const NativeResourceManager *manager, const char *name) {
  char path[PATH_MAX];
  if (!manager || !name || resolve(manager, name, path)) return false;
  return is_folder(path) && strcmp(path, manager->folder) != 0;
}

int OH_ResourceManager_GetRawFileCount(RawDir *dir) { return dir ? dir->count : 0; }

const char *OH_ResourceManager_GetRawFileName(RawDir *dir, int index) {
  return dir && index >= 0 && index < dir->count ? dir->entries[index]->d_name : NULL;
}

void OH_ResourceManager_CloseRawDir(RawDir *dir) {
  if (!dir) return;
  for (int i = 0; i < dir->count; i++) free(dir->entries[i]);
  free(dir->entries);
  free(dir);
}

/* ---- Files ---- */

/* Gives NULL, or why it cannot. Without O_NONBLOCK, opening a pipe would wait for its writer. */
static const char *open_file(RawFile64 *file) {
  struct stat facts;
  file->fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file->fd < 0) return strerror(errno);
  if (fstat(file->fd, &facts) != 0 || !S_ISREG(facts.st_mode)) {
    close(file->fd);
    return "it is not a file";
  }
  file->size = facts.st_size;
  return NULL;
}

RawFile64 *OH_ResourceManager_OpenRawFile64(const NativeResourceManager *manager,
                                            const char *name) {
  RawFile64 *file = manager && name ? malloc(sizeof *file) : NULL;
  if (!file) return NULL;
  const char *cause = resolve(manager, name, file->path);
  if (!cause) cause = open_file(file);
  if (!cause) return file;
  free(file);
  return refuse(name, manager->folder, cause);
}

int64_t OH_ResourceManager_ReadRawFile64(const RawFile64 *file, void *buffer, int64_t length) {
  int64_t wanted = buffer ? MIN(length, OH_ResourceManager_GetRawFileRemainingLength64(file)) : 0;
  int64_t total = 0;
  while (total < wanted) {
    ssize_t count = read(file->fd, (char *)buffer + total, wanted - total);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) break;
    total += count;
  }
  return total;
}

int OH_ResourceManager_SeekRawFile64(const RawFile64 *file, int64_t offset, int whence) {
  if (!file || whence < SEEK_SET || whence > SEEK_END) return -1;
  int64_t bases[] = {0, OH_ResourceManager_GetRawFileOffset64(file), file->size};
  int64_t base = bases[whence];
  if (offset < -base || offset > file->size - base) return -1;
  return lseek(file->fd, base + offset, SEEK_SET) < 0 ? -1 : 0;
}

int64_t OH_ResourceManager_GetRawFileSize64(RawFile64 *file) { return file ? file->size : 0; }

int64_t OH_ResourceManager_GetRawFileOffset64(const RawFile64 *file) {
  return file ? lseek(file->fd, 0, SEEK_CUR) : 0;
}

int64_t OH_ResourceManager_GetRawFileRemainingLength64(const RawFile64 *file) {
  return file ? file->size - OH_ResourceManager_GetRawFileOffset64(file) : 0;
}

void OH_ResourceManager_CloseRawFile64(RawFile64 *file) {
  if (file) close(file->fd);
  free(file);
}

bool OH_ResourceManager_GetRawFileDescriptor64(const RawFile64 *file,
                                               RawFileDescriptor64 *descriptor) {
  if (!file || !descriptor) return false;
  *descriptor = (RawFileDescriptor64){open(file->path, O_RDONLY | O_CLOEXEC), 0, file->size};
  return descriptor->fd >= 0;
}

bool OH_ResourceManager_ReleaseRawFileDescriptor64(const RawFileDescriptor64 *descriptor) {
  return descriptor && close(descriptor->fd) == 0;
}

/* ---- The forms with `long` ---- */

RawFile *OH_ResourceManager_OpenRawFile(const NativeResourceManager *manager, const char *name) {
  return (RawFile *)OH_ResourceManager_OpenRawFile64(manager, name);
}

int OH_ResourceManager_ReadRawFile(const RawFile *file, void *buffer, size_t length) {
  return OH_ResourceManager_ReadRawFile64((const RawFile64 *)file, buffer, MIN(length, INT_MAX));
}

int OH_ResourceManager_SeekRawFile(const RawFile *file, long offset, int whence) {
  return OH_ResourceManager_SeekRawFile64((const RawFile64 *)file, offset, whence);
}

long OH_ResourceManager_GetRawFileSize(RawFile *file) {
  return OH_ResourceManager_GetRawFileSize64((RawFile64 *)file);
}

long OH_ResourceManager_GetRawFileOffset(const RawFile *file) {
  return OH_ResourceManager_GetRawFileOffset64((const RawFile64 *)file);
}

long OH_ResourceManager_GetRawFileRemainingLength(const RawFile *file) {
  return OH_ResourceManager_GetRawFileRemainingLength64((const RawFile64 *)file);
}

void OH_ResourceManager_CloseRawFile(RawFile *file) {
  OH_ResourceManager_CloseRawFile64((RawFile64 *)file);
}

bool OH_ResourceManager_GetRawFileDescriptorData(const RawFile *file,
                                                 RawFileDescriptor *descriptor) {
  RawFileDescriptor64 wide;
  if (!descriptor || !OH_ResourceManager_GetRawFileDescriptor64((const RawFile64 *)file, &wide)) {
    return false;
  }
  *descriptor = (RawFileDescriptor){wide.fd, wide.start, wide.length};
  return true;
}

bool OH_ResourceManager_ReleaseRawFileDescriptorData(const RawFileDescriptor *descriptor) {
  return descriptor && close(descriptor->fd) == 0;
}

/* C++ declares these with references, which it passes as pointers. */
#pragma GCC visibility push(default)

bool OH_ResourceManager_GetRawFileDescriptor(const RawFile *file, RawFileDescriptor *descriptor) {
  return OH_ResourceManager_GetRawFileDescriptorData(file, descriptor);
}

bool OH_ResourceManager_ReleaseRawFileDescriptor(const RawFileDescriptor *descriptor) {
  return OH_ResourceManager_ReleaseRawFileDescriptorData(descriptor);
}
