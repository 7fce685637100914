#include "controllers/jobs/inbox.h"

#include <utility>

#include "k8s/api/decode.h"

namespace berth::jobs {

Inbox::Inbox(live::Watches& watches, Calls& calls, std::function<void(const Target&)> arrived)
    : calls_(calls),
      arrived_(std::move(arrived)),
      feed_(watches.Subscribe({"Command", "commands", {"bus.volcano.sh/v1alpha1"}, true},
                              {.put = [this](api::Json json) { Put(json); },
                               .erase = [this](const api::Ref& ref) { letters_.erase(ref.uid); },
                               .listed =
                                   [this] {
                                     for (const Target& target : targets()) arrived_(target);
                                   },
                               .without = "obeying no Commands"})) {}

void Inbox::Put(api::Json json) {
  const api::Meta meta = api::DecodeMeta(json["metadata"], "default");
  const api::Json target = json["target"];
  const std::string_view name = target["name"].View();
  const bool for_job =
      target["kind"].View() == kJobType.kind && target["apiVersion"].View().starts_with("batch.volcano.sh/");
  const bool for_queue =
      target["kind"].View() == "Queue" && target["apiVersion"].View().starts_with("scheduling.volcano.sh/");
  letters_.erase(meta.uid);
  if (meta.deleted || name.empty() || name.contains('/') || !(for_job || for_queue)) return;
  const Letter& letter = letters_[meta.uid] = {.command = {.uid = meta.uid,
                                                           .name = meta.name,
                                                           .action = json["action"].String(),
                                                           .message = json["message"].String()},
                                               .ref = meta.ref(),
                                               .target = api::KeyOf(for_job ? meta.ns : "", name),
                                               .target_uid = target["uid"].String(),
                                               .resource_version = meta.resource_version};
  arrived_(letter.target);
}

std::optional<Inbox::Letter> Inbox::Oldest(std::string_view target) const {
  if (!feed_.synced()) return std::nullopt;
  const Letter* oldest = nullptr;
  for (const auto& [uid, letter] : letters_) {
    if (letter.target != target) continue;
    if (oldest == nullptr || kube::IsOlder(letter.resource_version, oldest->resource_version)) oldest = &letter;
  }
  return oldest != nullptr ? std::optional(*oldest) : std::nullopt;
}

std::vector<Inbox::Target> Inbox::targets() const {
  std::vector<Target> targets;
  targets.reserve(letters_.size());
  for (const auto& [uid, letter] : letters_) targets.push_back(letter.target);
  return targets;
}

live::Attempt Inbox::Discard(Letter letter) {
  const Result<> deleted = co_await calls_.Delete(feed_.resource(), letter.ref);
  if (deleted) {
    letters_.erase(letter.ref.uid);
    arrived_(letter.target);
  }
  co_return deleted;
}

}  // namespace berth::jobs
