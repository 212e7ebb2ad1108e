/* A folder of an app's raw files, as it was when raw_file_manager.h opened it. */

#ifndef OHAI_RAWFILE_RAW_DIR_H
#define OHAI_RAWFILE_RAW_DIR_H

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct RawDir RawDir;

/* Of the files and folders directly in it. 0 for NULL. */
int OH_ResourceManager_GetRawFileCount(RawDir *rawDir);

/* The names are in byte order, and last until the folder is closed. NULL past the end. */
const char *OH_ResourceManager_GetRawFileName(RawDir *rawDir, int index);

void OH_ResourceManager_CloseRawDir(RawDir *rawDir);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
