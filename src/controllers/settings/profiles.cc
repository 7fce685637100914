#include "controllers/settings/profiles.h"

#include <algorithm>

#include "base/text.h"
#include "k8s/api/settings.h"

namespace berth::profiles {

Settings ReadSettings(api::Json section) {
  api::RejectUnknownKeys(section, {"maxUnavailable", "gangWait", "drainTimeout", "restartTimeout", "paused",
                                   "onlyInMaintenance", "maxResets", "driverDaemonSet"});
  Settings settings;
  if (const api::Json value = section["maxUnavailable"]) settings.max_unavailable = api::ReadAtLeast(value, 1);
  if (const api::Json value = section["gangWait"]) settings.gang_wait = api::ReadSpan(value);
  if (const api::Json value = section["drainTimeout"]) settings.drain_timeout = api::ReadPositiveSpan(value);
  if (const api::Json value = section["restartTimeout"]) settings.restart_timeout = api::ReadPositiveSpan(value);
  settings.paused = section["paused"].Bool();
  settings.only_in_maintenance = section["onlyInMaintenance"].Bool();
  if (const api::Json value = section["maxResets"]) settings.max_resets = api::ReadAtLeast(value, 1);
  if (const api::Json value = section["driverDaemonSet"]) {
    settings.driver_daemon_set = value.String();
    if (SplitAt(value.View(), '/').size() != 2 || std::ranges::count(value.View(), '/') != 1)
      value.Reject("must be NAMESPACE/NAME");
  }
  return settings;
}

}  // namespace berth::profiles
