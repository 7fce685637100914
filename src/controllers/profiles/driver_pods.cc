#include "controllers/profiles/driver_pods.h"

#include <algorithm>
#include <utility>

#include "k8s/api/decode.h"

namespace berth::profiles {

DriverPods::DriverPods(live::Watches& watches, const std::string& daemon_set,
                       std::function<void(const std::string&)> changed)
    : name_(daemon_set.substr(daemon_set.find('/') + 1)), changed_(std::move(changed)) {
  if (daemon_set.empty()) return;
  const std::string ns = daemon_set.substr(0, daemon_set.find('/'));
  watches.Subscribe({.kind = "DaemonSet",
                     .plural = "daemonsets",
                     .versions = {"apps/v1"},
                     .ns = ns,
                     .field_selector = "metadata.name=" + name_},
                    {.put = [this](api::Json object) { SetWanted(VersionOf(object["spec"]["template"])); },
                     .erase = [this](const api::Ref&) { SetWanted(std::nullopt); },
                     .without = "upgrading no driver"});
  watches.Subscribe({.kind = "Pod",
                     .plural = "pods",
                     .versions = {"v1"},
                     .ns = ns,
                     .label_selector = "app.kubernetes.io/component=driver"},
                    {.put = [this](api::Json object) { PutPod(object); },
                     .erase = [this](const api::Ref& ref) { ErasePod(ref); },
                     .without = "upgrading no driver"});
}

std::optional<DriverPod> DriverPods::On(const std::string& node) const {
  const Pod* pod = Find(pods_, node);
  if (pod == nullptr || !wanted_) return std::nullopt;
  DriverPod standing = pod->standing;
  // The digest is the surer, since a webhook may rewrite a pod's image.
  const bool digested = !pod->version.revision.empty() && !wanted_->revision.empty();
  if (digested ? pod->version.revision != wanted_->revision : pod->version.image != wanted_->image) {
    standing.wanted_revision = wanted_->revision.empty() ? wanted_->image : wanted_->revision;
    standing.wanted_image = wanted_->image;
  }
  return standing;
}

DriverPods::Version DriverPods::VersionOf(api::Json pod) {
  Version version{.revision = pod["metadata"]["annotations"]["berth.dev/driver-revision"].String()};
  for (const api::Json container : pod["spec"]["containers"].Items()) {
    if (container["name"].View() == "driver") version.image = container["image"].String();
  }
  return version;
}

void DriverPods::SetWanted(std::optional<Version> wanted) {
  wanted_ = std::move(wanted);
  for (const auto& [node, pod] : pods_) changed_(node);
}

void DriverPods::PutPod(api::Json object) {
  const api::Meta meta = api::DecodeMeta(object["metadata"], "default");
  const std::string node = object["spec"]["nodeName"].String();
  if (node.empty() || !meta.controller || meta.controller->kind != "DaemonSet" || meta.controller->name != name_)
    return;
  const bool ready = std::ranges::any_of(object["status"]["conditions"].Items(), [](api::Json condition) {
    return condition["type"].View() == "Ready" && condition["status"].View() == "True";
  });
  pods_[node] = {.standing = {.ref = meta.ref(), .ready = ready, .deleted = meta.deleted.has_value()},
                 .version = VersionOf(object)};
  changed_(node);
}

void DriverPods::ErasePod(const api::Ref& ref) {
  const auto found =
      std::ranges::find_if(pods_, [&](const auto& each) { return each.second.standing.ref.name == ref.name; });
  if (found == pods_.end()) return;
  const std::string node = found->first;
  pods_.erase(found);
  changed_(node);
}

}  // namespace berth::profiles
