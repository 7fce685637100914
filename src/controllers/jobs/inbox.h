#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "controllers/jobs/calls.h"
#include "k8s/runtime/watches.h"
#include "model/jobs/lifecycle.h"

namespace berth::jobs {

// Volcano's Commands, by the Job or Queue that they are addressed to. One is deleted once it has had its effect.
class Inbox {
 public:
  // A Job's key, or a Queue's name, which has no slash.
  using Target = std::string;

  struct Letter {
    Command command;
    api::Ref ref;
    Target target;
    // Empty if the Command does not give it.
    std::string target_uid;
  };

  // `arrived` is called when a target may have a new oldest Command.
  Inbox(live::Watches& watches, Calls& calls, std::function<void(const Target&)> arrived);

  // Nothing until all are listed, since a list is not in the order of their making.
  [[nodiscard]] std::optional<Letter> Oldest(std::string_view target) const;
  [[nodiscard]] std::vector<Target> targets() const;
  live::Attempt Discard(Letter letter);

 private:
  // A resourceVersion, after its length, so that older ones sort first.
  using Age = std::pair<size_t, std::string>;

  void Put(api::Json json);
  void Erase(const std::string& uid);

  Calls& calls_;
  std::function<void(const Target&)> arrived_;
  StringMap<std::map<Age, Letter>> by_target_;
  // Where each Command is in there, by its uid.
  StringTable<std::pair<Target, Age>> places_;
  live::Feed& feed_;
};

}  // namespace berth::jobs
