/* Reading a raw file that raw_file_manager.h opened.
 *
 * A file has one position, so it serves one thread at a time. Given NULL, a function does nothing
 * and gives 0 or false, or -1 from a seek. */

#ifndef OHAI_RAWFILE_RAW_FILE_H
#define OHAI_RAWFILE_RAW_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "../ohai_libcxx.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct RawFile RawFile;

/* The file is `length` bytes of `fd`, from `start`. That is 0 here, and is not on a phone. */
typedef struct {
  int fd;
  long start;
  long length;
} RawFileDescriptor;

/* Gives the number of bytes read, and moves on by it: 0 at the end, and never negative. */
int OH_ResourceManager_ReadRawFile(const RawFile *rawFile, void *buf, size_t length);

/* `whence` is as for fseek. Gives 0, or -1 and stays put if the position would leave the file. */
int OH_ResourceManager_SeekRawFile(const RawFile *rawFile, long offset, int whence);

long OH_ResourceManager_GetRawFileSize(RawFile *rawFile);
long OH_ResourceManager_GetRawFileOffset(const RawFile *rawFile);
long OH_ResourceManager_GetRawFileRemainingLength(const RawFile *rawFile);
void OH_ResourceManager_CloseRawFile(RawFile *rawFile);

/* Opens a new descriptor, which has a position of its own and may outlive the file. */
bool OH_ResourceManager_GetRawFileDescriptorData(const RawFile *rawFile,
                                                 RawFileDescriptor *descriptor);
bool OH_ResourceManager_ReleaseRawFileDescriptorData(const RawFileDescriptor *descriptor);

#ifdef __cplusplus
/* The older forms of those two. */
bool OH_ResourceManager_GetRawFileDescriptor(const RawFile *rawFile, RawFileDescriptor &descriptor);
bool OH_ResourceManager_ReleaseRawFileDescriptor(const RawFileDescriptor &descriptor);
#endif

/* ---- The same, for files beyond 2 GiB ---- */

typedef struct RawFile64 RawFile64;

typedef struct {
  int fd;
  int64_t start;
  int64_t length;
} RawFileDescriptor64;

int64_t OH_ResourceManager_ReadRawFile64(const RawFile64 *rawFile, void *buf, int64_t length);
int OH_ResourceManager_SeekRawFile64(const RawFile64 *rawFile, int64_t offset, int whence);
int64_t OH_ResourceManager_GetRawFileSize64(RawFile64 *rawFile);
int64_t OH_ResourceManager_GetRawFileOffset64(const RawFile64 *rawFile);
int64_t OH_ResourceManager_GetRawFileRemainingLength64(const RawFile64 *rawFile);
void OH_ResourceManager_CloseRawFile64(RawFile64 *rawFile);
bool OH_ResourceManager_GetRawFileDescriptor64(const RawFile64 *rawFile,
                                               RawFileDescriptor64 *descriptor);
bool OH_ResourceManager_ReleaseRawFileDescriptor64(const RawFileDescriptor64 *descriptor);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
