/* libhilog_ndk.z.so: thresholds, the format's privacy marks, and lines on stderr. */

#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "hilog/log.h"

enum { TAG_BYTES = 31, MESSAGE_BYTES = 4095, DROPPED = -1, LEVEL_OFF = LOG_FATAL + 1 };

static _Atomic LogLevel app_level;
static _Atomic PreferStrategy strategy;
static _Atomic LogCallback callback;

/* ---- Thresholds ---- */

static unsigned system_level(void) {
  static const char *const NAMES[] = {"debug", "info", "warn", "error", "fatal", "off"};
  const char *wanted = getenv("OHAI_HILOG");
  for (unsigned level = LOG_DEBUG; wanted && level <= LEVEL_OFF; level++) {
    if (strcasecmp(wanted, NAMES[level - LOG_DEBUG]) == 0) return level;
  }
  return LOG_DEBUG;
}

bool OH_LOG_IsLoggable(unsigned int domain, const char *tag, LogLevel level) {
  (void)domain;
  unsigned threshold = system_level();
  if (strategy == PREFER_CLOSE_LOG) threshold = MAX(threshold, app_level);
  if (strategy == PREFER_OPEN_LOG) threshold = MIN(threshold, app_level);
  return tag && level >= MAX(threshold, LOG_DEBUG) && level <= LOG_FATAL;
}

void OH_LOG_SetLogLevel(LogLevel level, PreferStrategy prefer) {
  app_level = level;
  strategy = prefer;
}

void OH_LOG_SetMinLogLevel(LogLevel level) { OH_LOG_SetLogLevel(level, PREFER_CLOSE_LOG); }

void OH_LOG_SetCallback(LogCallback wanted) { callback = wanted; }

/* ---- Printing ---- */

static void print_lines(LogLevel level, unsigned domain, const char *tag, const char *message) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  char date[sizeof "12-31 23:59:59"];
  strftime(date, sizeof date, "%m-%d %H:%M:%S", localtime_r(&now.tv_sec, &(struct tm){0}));
  flockfile(stderr);
  for (const char *line = message; *(line += strspn(line, "\n"));) {
    int length = (int)strcspn(line, "\n");
    fprintf(stderr, "%s.%03ld %5d %5ld %c A%05x/%s: %.*s\n", date, now.tv_nsec / 1000000, getpid(),
            syscall(SYS_gettid), "DIWEF"[level - LOG_DEBUG], domain & 0xFFFF, tag, length, line);
    line += length;
  }
  funlockfile(stderr);
}

int OH_LOG_PrintMsgByLen(LogType type, LogLevel level, unsigned int domain, const char *tag,
                         size_t tag_length, const char *message, size_t length) {
  static _Thread_local bool is_in_callback;
  if (!message || !OH_LOG_IsLoggable(domain, tag, level)) return DROPPED;
  char cut_tag[TAG_BYTES + 1], cut[MESSAGE_BYTES + 1];
  snprintf(cut_tag, sizeof cut_tag, "%.*s", (int)MIN(tag_length, TAG_BYTES), tag);
  int kept = snprintf(cut, sizeof cut, "%.*s", (int)MIN(length, MESSAGE_BYTES), message);
  LogCallback listener = callback;
  if (listener && !is_in_callback) {
    is_in_callback = true;
    listener(type, level, domain, cut_tag, cut);
    is_in_callback = false;
  }
  print_lines(level, domain, cut_tag, cut);
  return kept;
}

int OH_LOG_PrintMsg(LogType type, LogLevel level, unsigned int domain, const char *tag,
                    const char *message) {
  return OH_LOG_PrintMsgByLen(type, level, domain, tag, SIZE_MAX, message, SIZE_MAX);
}

/* ---- Formatting. A private argument must be stepped over, so printf gets one at a time. ---- */

typedef struct Formatter {
  const char *rest; /* Of the format. */
  va_list arguments;
  size_t length;
  char text[MESSAGE_BYTES + 1];
} Formatter;

static void append(Formatter *f, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  int added = vsnprintf(f->text + f->length, sizeof f->text - f->length, format, arguments);
  va_end(arguments);
  f->length = MIN(f->length + MAX(added, 0), MESSAGE_BYTES);
}

static bool skip(Formatter *f, const char *prefix) {
  bool is_there = strncmp(f->rest, prefix, strlen(prefix)) == 0;
  if (is_there) f->rest += strlen(prefix);
  return is_there;
}

static int take_any_of(Formatter *f, const char *characters, const char **start) {
  *start = f->rest;
  f->rest += strspn(f->rest, characters);
  return (int)(f->rest - *start);
}

/* A width or a precision. */
static int take_number(Formatter *f) {
  const char *digits;
  if (skip(f, "*")) return va_arg(f->arguments, int);
  return take_any_of(f, "0123456789", &digits) ? (int)MIN(atol(digits), MESSAGE_BYTES) : 0;
}

/* Formats what follows a '%'. False at "%n", or whatever else has no known argument. */
static bool convert(Formatter *f) {
  bool is_public = skip(f, "{public}");
  if (!is_public) skip(f, "{private}");
  const char *flags, *size;
  int flag_count = take_any_of(f, "-+ #0'", &flags);
  int width = take_number(f);
  int precision = skip(f, ".") ? take_number(f) : -1;
  int size_count = take_any_of(f, "hlLjzt", &size);
  bool is_long = size_count > 0 && *size != 'h';
  char kind = *f->rest++, format[32];
  if (!kind || size_count > 2) return false;
  snprintf(format, sizeof format, "%%%.*s*.*%.*s%c", MIN(flag_count, 8), flags, size_count, size,
           kind);

#define SHOW(Type)                                                           \
  do {                                                                       \
    Type argument = va_arg(f->arguments, Type);                              \
    append(f, is_public ? format : "<private>", width, precision, argument); \
  } while (0)

  if (kind == '%') {
    append(f, "%%");
  } else if (strchr("diouxX", kind) && is_long) {
    SHOW(int64_t);
  } else if (strchr("diouxXc", kind)) {
    SHOW(int);
  } else if (strchr("aAeEfFgG", kind) && *size == 'L') {
    SHOW(long double);
  } else if (strchr("aAeEfFgG", kind)) {
    SHOW(double);
  } else if (strchr("sp", kind)) {
    SHOW(const void *);
  } else {
    return false;
  }
  return true;
}

int OH_LOG_VPrint(LogType type, LogLevel level, unsigned int domain, const char *tag,
                  const char *format, va_list arguments) {
  if (!format || !OH_LOG_IsLoggable(domain, tag, level)) return DROPPED;
  Formatter f = {.rest = format};
  va_copy(f.arguments, arguments);
  do {
    int plain = (int)strcspn(f.rest, "%");
    append(&f, "%.*s", plain, f.rest);
    f.rest += plain;
  } while (skip(&f, "%") && convert(&f));
  va_end(f.arguments);
  return OH_LOG_PrintMsg(type, level, domain, tag, f.text);
}

int OH_LOG_Print(LogType type, LogLevel level, unsigned int domain, const char *tag,
                 const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  int result = OH_LOG_VPrint(type, level, domain, tag, format, arguments);
  va_end(arguments);
  return result;
}
