// The app's native module. It uses only the NDK: see types/libentry/Index.d.ts for what it exports.

#define LOG_DOMAIN 0x0D16
#define LOG_TAG "digits"

#include <hilog/log.h>
#include <mindspore/model.h>
#include <napi/native_api.h>
#include <rawfile/raw_file_manager.h>

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

namespace {

struct Request {
  NativeResourceManager *resources = nullptr;
  std::string model_name;
  std::vector<char> pixels;
  napi_async_work work = nullptr;
  napi_deferred answer = nullptr;
  int digit = -1;
  std::string failure;

  ~Request() { OH_ResourceManager_ReleaseNativeResourceManager(resources); }
};

std::vector<char> ReadRawFile(const NativeResourceManager *resources, const std::string &name) {
  RawFile *file = OH_ResourceManager_OpenRawFile(resources, name.c_str());
  if (!file) return {};
  std::vector<char> content(OH_ResourceManager_GetRawFileSize(file));
  content.resize(OH_ResourceManager_ReadRawFile(file, content.data(), content.size()));
  OH_ResourceManager_CloseRawFile(file);
  return content;
}

// Gives the failure, or "".
std::string Predict(OH_AI_ModelHandle model, OH_AI_ContextHandle context, Request &request) {
  std::vector<char> file = ReadRawFile(request.resources, request.model_name);
  if (file.empty()) return "cannot read " + request.model_name;
  if (OH_AI_ModelBuild(model, file.data(), file.size(), OH_AI_MODELTYPE_MINDIR, context)) {
    return "cannot build " + request.model_name;
  }
  OH_AI_TensorHandleArray inputs = OH_AI_ModelGetInputs(model);
  OH_AI_TensorHandle image = inputs.handle_list[0];
  if (OH_AI_TensorGetDataSize(image) != request.pixels.size()) return "the image is not 8 by 8";
  auto *pixels = static_cast<char *>(OH_AI_TensorGetMutableData(image));
  std::copy(request.pixels.begin(), request.pixels.end(), pixels);

  OH_AI_TensorHandleArray outputs = OH_AI_ModelGetOutputs(model);
  if (OH_AI_ModelPredict(model, inputs, &outputs, nullptr, nullptr)) return "the prediction failed";
  auto *scores = static_cast<const float *>(OH_AI_TensorGetData(outputs.handle_list[0]));
  auto *best = std::max_element(scores, scores + OH_AI_TensorGetElementNum(outputs.handle_list[0]));
  request.digit = static_cast<int>(best - scores);
  OH_LOG_INFO(LOG_APP, "%{public}s scored %{public}.1f for the digit %d",
              request.model_name.c_str(), *best, request.digit);
  return "";
}

void Execute(napi_env, void *data) {
  auto &request = *static_cast<Request *>(data);
  OH_AI_ContextHandle context = OH_AI_ContextCreate();
  OH_AI_ContextAddDeviceInfo(context, OH_AI_DeviceInfoCreate(OH_AI_DEVICETYPE_CPU));
  OH_AI_ModelHandle model = OH_AI_ModelCreate();
  request.failure = Predict(model, context, request);
  OH_AI_ModelDestroy(&model);
  OH_AI_ContextDestroy(&context);
}

void Complete(napi_env env, napi_status, void *data) {
  std::unique_ptr<Request> request(static_cast<Request *>(data));
  napi_value result = nullptr;
  if (request->failure.empty()) {
    napi_create_int32(env, request->digit, &result);
    napi_resolve_deferred(env, request->answer, result);
  } else {
    napi_value message = nullptr;
    napi_create_string_utf8(env, request->failure.c_str(), NAPI_AUTO_LENGTH, &message);
    napi_create_error(env, nullptr, message, &result);
    napi_reject_deferred(env, request->answer, result);
  }
  napi_delete_async_work(env, request->work);
}

napi_value Classify(napi_env env, napi_callback_info info) {
  napi_value arguments[3];
  size_t count = 3;
  napi_get_cb_info(env, info, &count, arguments, nullptr, nullptr);
  auto request = std::make_unique<Request>();
  request->resources = OH_ResourceManager_InitNativeResourceManager(env, arguments[0]);
  char name[256];
  void *pixels;
  size_t size;
  if (!request->resources ||
      napi_get_value_string_utf8(env, arguments[1], name, sizeof name, nullptr) != napi_ok ||
      napi_get_arraybuffer_info(env, arguments[2], &pixels, &size) != napi_ok) {
    napi_throw_type_error(env, nullptr, "classify takes a resource manager, a name and a buffer");
    return nullptr;
  }
  request->model_name = name;
  request->pixels.assign(static_cast<char *>(pixels), static_cast<char *>(pixels) + size);

  napi_value promise;
  napi_create_promise(env, &request->answer, &promise);
  napi_create_async_work(env, nullptr, arguments[1], Execute, Complete, request.get(),
                         &request->work);
  napi_queue_async_work_with_qos(env, request.release()->work, napi_qos_user_initiated);
  return promise;
}

napi_value Init(napi_env env, napi_value exports) {
  napi_property_descriptor classify = {};
  classify.utf8name = "classify";
  classify.method = Classify;
  napi_define_properties(env, exports, 1, &classify);
  return exports;
}

__attribute__((constructor)) void Register() {
  static napi_module module = {1, 0, nullptr, Init, "entry", nullptr, {}};
  napi_module_register(&module);
}

}  // namespace
