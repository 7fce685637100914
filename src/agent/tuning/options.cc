#include "agent/tuning/options.h"

#include "k8s/api/settings.h"
#include "model/tuning/safety.h"

namespace berth::agent {
namespace {

std::string ReadHostPath(api::Json value, const std::string& fallback) {
  if (!value) return fallback;
  if (!value.View().starts_with('/') || !tuning::IsMadeOf(value.View(), "_./-")) {
    value.Reject("must be an absolute path of letters, digits and _./-");
  }
  return value.String();
}

}  // namespace

TuningOptions ReadTuningOptions(api::Json section) {
  api::RejectUnknownKeys(section, {"reboot", "rebootSentinel", "installKernel", "assumeGPUDriver", "kubeletUnit",
                                   "kubeletConfigDir", "driftInterval"});
  TuningOptions options;
  options.reboot = section["reboot"].Bool();
  options.reboot_sentinel = ReadHostPath(section["rebootSentinel"], options.reboot_sentinel);
  options.install_kernel = section["installKernel"].Strings();
  options.assume_gpu_driver = section["assumeGPUDriver"].Bool();
  options.kubelet_unit = section["kubeletUnit"].String(options.kubelet_unit);
  if (!options.kubelet_unit.ends_with(".service") || !tuning::IsMadeOf(options.kubelet_unit, "_.@-")) {
    section["kubeletUnit"].Reject("must name a service, such as kubelet.service");
  }
  options.kubelet_config_dir = ReadHostPath(section["kubeletConfigDir"], "");
  if (section["driftInterval"]) options.drift_interval = api::ReadPositiveSpan(section["driftInterval"]);
  return options;
}

}  // namespace berth::agent
