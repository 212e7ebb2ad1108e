/* The enums that OpenHarmony adds to Node-API. */

#ifndef OHAI_NAPI_COMMON_H
#define OHAI_NAPI_COMMON_H

typedef enum {
  napi_qos_background = 0,
  napi_qos_utility = 1,
  napi_qos_default = 2,
  napi_qos_user_initiated = 3,
} napi_qos_t;

typedef enum {
  napi_priority_immediate = 0,
  napi_priority_high = 1,
  napi_priority_low = 2,
  napi_priority_idle = 3,
} napi_task_priority;

#endif
