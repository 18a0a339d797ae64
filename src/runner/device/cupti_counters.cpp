// The counters library for NVIDIA GPUs, on CUPTI's range profiler. Each kernel launch is a range
// of its own: a range round the whole call would count the idle time between launches.
#include <cuda.h>
#include <cupti.h>
#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>

#include <string>
#include <vector>

#include "counters.h"

#define PARAMS(type, name) type name = {type##_STRUCT_SIZE}
#define TRY(function, ...)                                                       \
  if (const CUptiResult result = function(__VA_ARGS__); result != CUPTI_SUCCESS) \
  return explain(#function, result)

namespace {

constexpr size_t kMostLaunches = 32;
constexpr int kMostPasses = 64;

struct Launch {
  std::string kernel;
  double grid, block, dynamic_shared, cluster;
};

CUcontext context;
std::string chip_name;
CUpti_Profiler_Host_Object* host;
std::vector<std::string> metric_names;
std::vector<const char*> metrics;
std::vector<uint8_t> configuration;
std::vector<Launch> launches;

const char* explain(const char* function, CUptiResult result) {
  if (result == CUPTI_ERROR_INSUFFICIENT_PRIVILEGES) {
    return "the driver denies counters (ERR_NVGPUCTRPERM); run as root, or load the nvidia module "
           "with NVreg_RestrictProfilingToAdminUsers=0";
  }
  static std::string message;
  const char* text = "an unknown error";
  cuptiGetResultString(result, &text);
  message = std::string(function) + " gave " + text;
  return message.c_str();
}

// Ranges are only numbered, so names and launch shapes come from the driver calls.
void CUPTIAPI note_launch(void*, CUpti_CallbackDomain, CUpti_CallbackId id, const void* raw) {
  const auto* call = static_cast<const CUpti_CallbackData*>(raw);
  if (call->callbackSite != CUPTI_API_ENTER) return;
  const auto shape_of = [&](const auto& from) {
    return Launch{call->symbolName != nullptr ? call->symbolName : "",
                  1.0 * from.gridDimX * from.gridDimY * from.gridDimZ,
                  1.0 * from.blockDimX * from.blockDimY * from.blockDimZ, 1.0 * from.sharedMemBytes,
                  1};
  };
  if (id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel) {
    launches.push_back(shape_of(*static_cast<const cuLaunchKernel_params*>(call->functionParams)));
  } else if (id == CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel) {
    launches.push_back(
        shape_of(*static_cast<const cuLaunchCooperativeKernel_params*>(call->functionParams)));
  } else {
    const CUlaunchConfig& config =
        *static_cast<const cuLaunchKernelEx_params*>(call->functionParams)->config;
    launches.push_back(shape_of(config));
    for (unsigned i = 0; i < config.numAttrs; ++i) {
      if (config.attrs[i].id != CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) continue;
      const auto& cluster = config.attrs[i].value.clusterDim;
      launches.back().cluster = 1.0 * cluster.x * cluster.y * cluster.z;
    }
  }
}

const char* record_launches(const CounterCallbacks& callbacks) {
  CUpti_SubscriberHandle subscriber;
  TRY(cuptiSubscribe, &subscriber, note_launch, nullptr);
  for (const auto id :
       {CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx,
        CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel}) {
    TRY(cuptiEnableCallback, 1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
  }
  callbacks.call(callbacks.context);
  TRY(cuptiEnableDomain, 0, subscriber, CUPTI_CB_DOMAIN_DRIVER_API);
  return nullptr;
}

const char* find_chip() {
  PARAMS(CUpti_Profiler_Initialize_Params, initialize);
  TRY(cuptiProfilerInitialize, &initialize);
  CUdevice device = 0;
  cuCtxGetCurrent(&context);
  cuCtxGetDevice(&device);
  PARAMS(CUpti_Device_GetChipName_Params, chip);
  chip.deviceIndex = device;
  TRY(cuptiDeviceGetChipName, &chip);
  chip_name = chip.pChipName;
  return nullptr;
}

const char* create_host_object() {
  if (host != nullptr) {
    PARAMS(CUpti_Profiler_Host_Deinitialize_Params, release);
    release.pHostObject = host;
    cuptiProfilerHostDeinitialize(&release);
    host = nullptr;
  }
  // Without an availability image: asking for one takes the counters, which another runner may
  // be reading at this moment.
  PARAMS(CUpti_Profiler_Host_Initialize_Params, create);
  create.profilerType = CUPTI_PROFILER_TYPE_RANGE_PROFILER;
  create.pChipName = chip_name.c_str();
  TRY(cuptiProfilerHostInitialize, &create);
  host = create.pHostObject;
  return nullptr;
}

bool add_metrics(std::vector<const char*> names) {
  PARAMS(CUpti_Profiler_Host_ConfigAddMetrics_Params, add);
  add.pHostObject = host;
  add.ppMetricNames = names.data();
  add.numMetrics = names.size();
  return cuptiProfilerHostConfigAddMetrics(&add) == CUPTI_SUCCESS;
}

// A host object that has refused one name refuses all that follow, so each refusal needs a new one.
const char* drop_unknown_metrics() {
  std::vector<const char*> known;
  if (const char* error = create_host_object()) return error;
  for (const char* name : metrics) {
    if (add_metrics({name})) {
      known.push_back(name);
    } else if (const char* error = create_host_object()) {
      return error;
    }
  }
  metrics = known;
  return create_host_object();
}

const char* run_passes(CUpti_RangeProfiler_Object* profiler, std::vector<uint8_t>& data,
                       const CounterCallbacks& callbacks) {
  PARAMS(CUpti_RangeProfiler_GetCounterDataSize_Params, size);
  size.pRangeProfilerObject = profiler;
  size.pMetricNames = metrics.data();
  size.numMetrics = metrics.size();
  size.maxNumOfRanges = size.maxNumRangeTreeNodes = kMostLaunches;
  TRY(cuptiRangeProfilerGetCounterDataSize, &size);
  data.resize(size.counterDataSize);
  PARAMS(CUpti_RangeProfiler_CounterDataImage_Initialize_Params, clear);
  clear.pRangeProfilerObject = profiler;
  clear.counterDataSize = data.size();
  clear.pCounterData = data.data();
  TRY(cuptiRangeProfilerCounterDataImageInitialize, &clear);

  // We replay the call ourselves, so that every pass starts from a cold cache as a timed call does.
  PARAMS(CUpti_RangeProfiler_SetConfig_Params, set);
  set.pRangeProfilerObject = profiler;
  set.configSize = configuration.size();
  set.pConfig = configuration.data();
  set.counterDataImageSize = data.size();
  set.pCounterDataImage = data.data();
  set.range = CUPTI_AutoRange;
  set.replayMode = CUPTI_UserReplay;
  set.maxRangesPerPass = kMostLaunches;
  set.numNestingLevels = set.minNestingLevel = set.targetNestingLevel = 1;
  TRY(cuptiRangeProfilerSetConfig, &set);

  for (int pass = 0; pass < kMostPasses; ++pass) {
    callbacks.chill(callbacks.context);
    PARAMS(CUpti_RangeProfiler_Start_Params, start);
    start.pRangeProfilerObject = profiler;
    TRY(cuptiRangeProfilerStart, &start);
    callbacks.call(callbacks.context);
    PARAMS(CUpti_RangeProfiler_Stop_Params, stop);
    stop.pRangeProfilerObject = profiler;
    TRY(cuptiRangeProfilerStop, &stop);
    if (stop.isAllPassSubmitted != 0) {
      PARAMS(CUpti_RangeProfiler_DecodeData_Params, decode);
      decode.pRangeProfilerObject = profiler;
      TRY(cuptiRangeProfilerDecodeData, &decode);
      return nullptr;
    }
  }
  return "the counters need too many passes; ask for fewer";
}

const char* report_ranges(const std::vector<uint8_t>& data, const CounterCallbacks& callbacks) {
  PARAMS(CUpti_RangeProfiler_GetCounterDataInfo_Params, info);
  info.pCounterDataImage = data.data();
  info.counterDataImageSize = data.size();
  TRY(cuptiRangeProfilerGetCounterDataInfo, &info);
  if (info.numTotalRanges == 0) return "the call launched no kernel that the profiler could see";

  for (size_t range = 0; range < info.numTotalRanges; ++range) {
    std::vector<double> values(metrics.size());
    PARAMS(CUpti_Profiler_Host_EvaluateToGpuValues_Params, evaluate);
    evaluate.pHostObject = host;
    evaluate.pCounterDataImage = data.data();
    evaluate.counterDataImageSize = data.size();
    evaluate.rangeIndex = range;
    evaluate.ppMetricNames = metrics.data();
    evaluate.numMetrics = metrics.size();
    evaluate.pMetricValues = values.data();
    TRY(cuptiProfilerHostEvaluateToGpuValues, &evaluate);

    const Launch* launch = range < launches.size() ? &launches[range] : nullptr;
    const auto report = [&](const char* counter, double value) {
      callbacks.report(callbacks.context, static_cast<int>(range),
                       launch != nullptr ? launch->kernel.c_str() : "", counter, value);
    };
    for (size_t i = 0; i < metrics.size(); ++i) report(metrics[i], values[i]);
    if (launch == nullptr) continue;
    report("launch__grid_size", launch->grid);
    report("launch__block_size", launch->block);
    report("launch__shared_mem_per_block_dynamic", launch->dynamic_shared);
    report("launch__cluster_size", launch->cluster);
  }
  return nullptr;
}

}  // namespace

const char* hk_counters_prepare(const char* const* names, int count) {
  if (const char* error = find_chip()) return error;
  if (const char* error = create_host_object()) return error;
  metric_names.assign(names, names + count);
  for (const std::string& name : metric_names) metrics.push_back(name.c_str());
  // Metrics share passes only if they are added together.
  if (!add_metrics(metrics)) {
    if (const char* error = drop_unknown_metrics()) return error;
    if (metrics.empty() || !add_metrics(metrics))
      return "this chip has none of the architecture's counters";
  }

  PARAMS(CUpti_Profiler_Host_GetConfigImageSize_Params, size);
  size.pHostObject = host;
  TRY(cuptiProfilerHostGetConfigImageSize, &size);
  configuration.resize(size.configImageSize);
  PARAMS(CUpti_Profiler_Host_GetConfigImage_Params, image);
  image.pHostObject = host;
  image.configImageSize = configuration.size();
  image.pConfigImage = configuration.data();
  TRY(cuptiProfilerHostGetConfigImage, &image);
  return nullptr;
}

const char* hk_counters_collect(const CounterCallbacks* callbacks) {
  // Counters are worth having even where the names are not.
  record_launches(*callbacks);

  PARAMS(CUpti_RangeProfiler_Enable_Params, enable);
  enable.ctx = context;
  TRY(cuptiRangeProfilerEnable, &enable);
  std::vector<uint8_t> data;
  const char* error = run_passes(enable.pRangeProfilerObject, data, *callbacks);
  PARAMS(CUpti_RangeProfiler_Disable_Params, disable);
  disable.pRangeProfilerObject = enable.pRangeProfilerObject;
  cuptiRangeProfilerDisable(&disable);
  return error != nullptr ? error : report_ranges(data, *callbacks);
}
