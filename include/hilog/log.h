/* An app's log. Lines go to stderr, in the form that a phone shows them. Link hilog_ndk.z.
 *
 * Formats are printf's, but an argument is shown only if "{public}" follows its '%', as in
 * "%{public}.2f". One that is marked "{private}", or not marked, is shown as "<private>".
 * A tag is cut at 31 bytes and a message at 4095. Any thread may make any call. */

#ifndef OHAI_HILOG_LOG_H
#define OHAI_HILOG_LOG_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

#include "../ohai_libcxx.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* The macros below pass these two on, and print nothing until LOG_TAG is a string. */
#ifndef LOG_DOMAIN
#define LOG_DOMAIN 0
#endif
#ifndef LOG_TAG
#define LOG_TAG NULL
#endif

typedef enum { LOG_APP = 0 } LogType;

/* LOG_FATAL is only a level: the program goes on. */
typedef enum { LOG_DEBUG = 3, LOG_INFO = 4, LOG_WARN = 5, LOG_ERROR = 6, LOG_FATAL = 7 } LogLevel;

/* Whose threshold holds, the app's or the system's. The variable OHAI_HILOG sets the system's. */
typedef enum {
  UNSET_LOGLEVEL = 0,   /* The system's. */
  PREFER_CLOSE_LOG = 1, /* The higher one. */
  PREFER_OPEN_LOG = 2,  /* The lower one. */
} PreferStrategy;

/* These four give the message's length, or -1 if it was dropped: for its level, or for a NULL. */
int OH_LOG_Print(LogType type, LogLevel level, unsigned int domain, const char *tag,
                 const char *fmt, ...);
int OH_LOG_VPrint(LogType type, LogLevel level, unsigned int domain, const char *tag,
                  const char *fmt, va_list ap);

/* `message` is public, and is no format. With lengths, the strings need no final zero. */
int OH_LOG_PrintMsg(LogType type, LogLevel level, unsigned int domain, const char *tag,
                    const char *message);
int OH_LOG_PrintMsgByLen(LogType type, LogLevel level, unsigned int domain, const char *tag,
                         size_t tagLen, const char *message, size_t messageLen);

#define OH_LOG_DEBUG(type, ...) \
  ((void)OH_LOG_Print((type), LOG_DEBUG, LOG_DOMAIN, LOG_TAG, __VA_ARGS__))
#define OH_LOG_INFO(type, ...) \
  ((void)OH_LOG_Print((type), LOG_INFO, LOG_DOMAIN, LOG_TAG, __VA_ARGS__))
#define OH_LOG_WARN(type, ...) \
  ((void)OH_LOG_Print((type), LOG_WARN, LOG_DOMAIN, LOG_TAG, __VA_ARGS__))
#define OH_LOG_ERROR(type, ...) \
  ((void)OH_LOG_Print((type), LOG_ERROR, LOG_DOMAIN, LOG_TAG, __VA_ARGS__))
#define OH_LOG_FATAL(type, ...) \
  ((void)OH_LOG_Print((type), LOG_FATAL, LOG_DOMAIN, LOG_TAG, __VA_ARGS__))

/* Whether such a message would be printed. */
bool OH_LOG_IsLoggable(unsigned int domain, const char *tag, LogLevel level);

/* Sets the app's threshold. The second means PREFER_CLOSE_LOG. */
void OH_LOG_SetLogLevel(LogLevel level, PreferStrategy prefer);
void OH_LOG_SetMinLogLevel(LogLevel level);

/* Gets each message that is printed, as it is shown, on the thread that logs it. What the callback
 * itself logs is printed, and not passed to it. */
typedef void (*LogCallback)(const LogType type, const LogLevel level, const unsigned int domain,
                            const char *tag, const char *msg);

/* NULL removes the callback. */
void OH_LOG_SetCallback(LogCallback callback);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
