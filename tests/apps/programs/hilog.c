#include "../../capi/programs/check.h"

#include <stdint.h>

#include "hilog/log.h"

static char last_tag[64], last[8192];
static int count;

static void remember(LogType type, LogLevel level, unsigned domain, const char *tag,
                     const char *message) {
  CHECK(type == LOG_APP && level >= LOG_DEBUG && domain == 0xff00);
  strcpy(last_tag, tag);
  strcpy(last, message);
  count++;
  OH_LOG_PrintMsg(type, level, domain, tag, "from the callback");
}

#define PRINT(level, ...) OH_LOG_Print(LOG_APP, level, 0xff00, "tag", __VA_ARGS__)
#define SHOWS(text, ...) CHECK(PRINT(LOG_INFO, __VA_ARGS__) >= 0 && same(last, text))

CASE(formats) {
  OH_LOG_SetCallback(remember);
  SHOWS("", "");
  SHOWS("100% 7", "100%% %{public}d", 7);
  SHOWS("-3|ff|+0042|x  |", "%{public}d|%{public}x|%{public}+05d|%{public}-3c|", -3, 255, 42, 'x');
  SHOWS("-9223372036854775808 18446744073709551615 -1", "%{public}lld %{public}zu %{public}hhd",
        (long long)INT64_MIN, SIZE_MAX, 255);
  SHOWS("3.14 2.500000 1e+03", "%{public}.2f %{public}Lf %{public}.0e", 3.14159, 2.5L, 1e3);
  SHOWS("   ab|1  |", "%{public}*.*s|%{public}*d|", 5, 2, "abc", -3, 1);
  SHOWS("(null) 0x10 模型", "%{public}s %{public}p %{public}s", NULL, (void *)16, "模型");
  SHOWS("<private> <private> <private> <private> 1.5 end",
        "%d %{private}s %*.*f %Lf %{public}.1f %{public}s", 1, (char *)1, 8, 2, 2., 3.L, 1.5,
        "end");
  int untouched = -1;
  SHOWS("before ", "before %{public}n after", &untouched);
  CHECK(untouched == -1);
  SHOWS("cut ", "cut %{public}");
  SHOWS("cut ", "cut %");
}

CASE(messages_and_their_limits) {
  OH_LOG_SetCallback(remember);
  CHECK(OH_LOG_PrintMsg(LOG_APP, LOG_FATAL, 0xff00, "tag", "%s 5%") == 5 && same(last, "%s 5%"));
  CHECK(OH_LOG_PrintMsgByLen(LOG_APP, LOG_WARN, 0xff00, "tagged", 3, "message", 4) == 4);
  CHECK(same(last_tag, "tag") && same(last, "mess"));
  static char long_text[6000];
  memset(long_text, 'x', sizeof long_text - 1);
  OH_LOG_Print(LOG_APP, LOG_INFO, 0xff00, long_text, "%{public}s%{public}9999d", long_text, 1);
  CHECK(strlen(last_tag) == 31 && strlen(last) == 4095);
  CHECK(PRINT(LOG_INFO, NULL) == -1 && PRINT(0, "") == -1 && PRINT(8, "") == -1);
  OH_LOG_ERROR(LOG_APP, "dropped, for want of a LOG_TAG");
  OH_LOG_SetCallback(NULL);
  CHECK(PRINT(LOG_INFO, "unheard") >= 0 && count == 3);
}

static LogLevel lowest_level(void) {
  LogLevel level = LOG_DEBUG;
  while (!OH_LOG_IsLoggable(0xff00, "tag", level)) CHECK(PRINT(level++, "") == -1);
  return level;
}

CASE(thresholds) {
  CHECK(lowest_level() == LOG_DEBUG);
  setenv("OHAI_HILOG", "Warn", 1);
  CHECK(lowest_level() == LOG_WARN);
  OH_LOG_SetMinLogLevel(LOG_INFO);
  CHECK(lowest_level() == LOG_WARN);
  OH_LOG_SetLogLevel(LOG_FATAL, PREFER_CLOSE_LOG);
  CHECK(lowest_level() == LOG_FATAL);
  OH_LOG_SetLogLevel(LOG_INFO, PREFER_OPEN_LOG);
  CHECK(lowest_level() == LOG_INFO);
  OH_LOG_SetLogLevel(LOG_INFO, UNSET_LOGLEVEL);
  CHECK(lowest_level() == LOG_WARN);
}

#undef LOG_TAG
#define LOG_TAG "app"

CASE(lines) {
  OH_LOG_DEBUG(LOG_APP, "one\n\ntwo\n");
  OH_LOG_INFO(LOG_APP, "%{public}d", 3);
  OH_LOG_WARN(LOG_APP, "four");
  OH_LOG_ERROR(LOG_APP, "five");
  OH_LOG_FATAL(LOG_APP, "six");
  PRINT(LOG_INFO, "seven");
}
