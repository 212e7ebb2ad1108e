/* Each thread's last error. It is kept here so that it can say why Python did not start. */

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "front.h"
#include "ohai.h"

static pthread_key_t last_error;
static pthread_once_t key_once = PTHREAD_ONCE_INIT;

static void create_key(void) { pthread_key_create(&last_error, free); }

const char *OHAI_LastError(void) {
  pthread_once(&key_once, create_key);
  const char *message = pthread_getspecific(last_error);
  return message ? message : "";
}

void set_last_error(const char *message) {
  pthread_once(&key_once, create_key);
  char *previous = pthread_getspecific(last_error);
  pthread_setspecific(last_error, strdup(message));
  free(previous);
}

bool fail(const char *format, ...) {
  char *message;
  va_list arguments;
  va_start(arguments, format);
  int length = vasprintf(&message, format, arguments);
  va_end(arguments);
  if (length < 0) return false;
  set_last_error(message);
  const char *level = getenv("OHAI_LOG");
  if (!level || strcasecmp(level, "off") != 0) dprintf(STDERR_FILENO, "ohai: %s\n", message);
  free(message);
  return false;
}
