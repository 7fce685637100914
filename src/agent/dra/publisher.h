#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "agent/dra/driver.h"
#include "agent/node/part.h"
#include "agent/runtime/files.h"
#include "k8s/runtime/reconciler.h"

namespace berth::agent::dra {

// Keeps a driver's ResourceSlices as the driver describes them. Of several instances on a node, one writes at a time.
class Publisher {
 public:
  // `changed` is called when `rivalled` or `withdrawn` may have changed.
  Publisher(const Context& context, const Driver& driver, std::function<void()> changed);

  // Until this is first called, the slices stay as an earlier instance left them.
  void Offer(bool offering);
  void Stop();

  // Why the offer has not reached the API server.
  [[nodiscard]] Result<> Published() const;
  // Another program publishes devices of this driver for the node.
  [[nodiscard]] bool rivalled() const { return !foreign_.empty(); }
  [[nodiscard]] bool withdrawn() const { return feed_->synced() && own_.empty(); }
  [[nodiscard]] const live::Feed& feed() const { return *feed_; }

 private:
  void Put(api::Json object);
  void Erase(const api::Ref& ref);
  void OnChange();

  live::Task<live::Revisit> Pass();
  live::Attempt LearnFeatures();
  live::Task<kube::Reply> Try(const api::ResourceSliceSpec& spec);
  live::Attempt Replace(std::vector<api::ResourceSliceSpec> wanted);
  [[nodiscard]] bool IsStored(std::vector<api::ResourceSliceSpec> wanted) const;
  [[nodiscard]] std::string NameOf(size_t index) const;
  [[nodiscard]] std::string Encode(const std::string& name, const api::ResourceSliceSpec& spec) const;

  const Context& context_;
  const Driver& driver_;
  std::function<void()> changed_;
  live::Feed* feed_;
  // By name.
  StringMap<api::ResourceSlice> own_;
  std::set<std::string> foreign_;

  std::optional<bool> offering_;
  std::optional<FileLock> turn_;
  std::optional<Features> features_;
  Duration features_expire_{};
  std::string failure_;
  live::Reconciler reconciler_;
};

}  // namespace berth::agent::dra
