#include "controllers/settings/cleanup.h"

#include "k8s/api/settings.h"

namespace berth::cleanup {

Settings ReadSettings(api::Json section) {
  api::RejectUnknownKeys(section, {"dryRun", "notice", "pollEvery"});
  Settings settings{.dry_run = section["dryRun"].Bool()};
  if (section["notice"]) settings.notice = api::ReadSpan(section["notice"]);
  if (section["pollEvery"]) settings.poll_every = api::ReadPositiveSpan(section["pollEvery"]);
  return settings;
}

}  // namespace berth::cleanup
