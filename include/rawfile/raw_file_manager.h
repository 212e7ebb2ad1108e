/* An app's raw files: those of its folder resources/rawfile. Link rawfile.z.
 *
 * A name is relative to that folder. One that starts with '/', has a ".." in its path or leads out
 * through a symbolic link names nothing. A failure to open prints its cause on stderr. */

#ifndef OHAI_RAWFILE_RAW_FILE_MANAGER_H
#define OHAI_RAWFILE_RAW_FILE_MANAGER_H

#include "raw_dir.h"
#include "raw_file.h"

#if !defined(OHAI_WITHOUT_NODE) && (__has_include(<node_api.h>) || __has_include(<node/node_api.h>))
#include "../napi/native_api.h"
#else
typedef struct napi_env__ *napi_env;
typedef struct napi_value__ *napi_value;
#endif

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Any thread may use one, and what it opened may outlive it. */
typedef struct NativeResourceManager NativeResourceManager;

/* From `getContext().resourceManager`. NULL for any other value. */
NativeResourceManager *OH_ResourceManager_InitNativeResourceManager(napi_env env,
                                                                    napi_value jsResMgr);

/* ohai's own, for a program without Node.js: serves `folder`. NULL if that is no folder. */
NativeResourceManager *OHAI_OpenResourceManager(const char *folder);

void OH_ResourceManager_ReleaseNativeResourceManager(NativeResourceManager *resMgr);

/* NULL if there is no such file. */
RawFile *OH_ResourceManager_OpenRawFile(const NativeResourceManager *mgr, const char *fileName);
RawFile64 *OH_ResourceManager_OpenRawFile64(const NativeResourceManager *mgr, const char *fileName);

/* "" is the top folder. NULL if there is no such folder. */
RawDir *OH_ResourceManager_OpenRawDir(const NativeResourceManager *mgr, const char *dirName);

/* Whether `path` is a folder below the top one. */
bool OH_ResourceManager_IsRawDir(const NativeResourceManager *mgr, const char *path);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
