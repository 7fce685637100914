#include "controllers/jobs/inbox.h"

#include <utility>

#include "k8s/api/decode.h"

namespace berth::jobs {

Inbox::Inbox(live::Watches& watches, Calls& calls, std::function<void(const Target&)> arrived)
    : calls_(calls),
      arrived_(std::move(arrived)),
      feed_(watches.Subscribe({"Command", "commands", {"bus.volcano.sh/v1alpha1"}, true},
                              {.put = [this](api::Json json) { Put(json); },
                               .erase = [this](const api::Ref& ref) { Erase(ref.uid); },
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
  Erase(meta.uid);
  // A name must not lead out of the Command's own namespace, as a key or in a request's path.
  if (meta.deleted || name.empty() || name.contains('/') || name.starts_with('.') || !(for_job || for_queue)) return;
  const Letter letter{.command = {.uid = meta.uid,
                                  .name = meta.name,
                                  .action = json["action"].String(),
                                  .message = json["message"].String()},
                      .ref = meta.ref(),
                      .target = api::KeyOf(for_job ? meta.ns : "", name),
                      .target_uid = target["uid"].String()};
  const Age age(meta.resource_version.size(), meta.resource_version);
  by_target_[letter.target][age] = letter;
  places_[meta.uid] = {letter.target, age};
  arrived_(letter.target);
}

void Inbox::Erase(const std::string& uid) {
  const auto place = places_.extract(uid);
  if (place.empty()) return;
  const auto& [target, age] = place.mapped();
  std::map<Age, Letter>& letters = by_target_.at(target);
  letters.erase(age);
  if (letters.empty()) by_target_.erase(target);
}

std::optional<Inbox::Letter> Inbox::Oldest(std::string_view target) const {
  const std::map<Age, Letter>* letters = Find(by_target_, target);
  return feed_.synced() && letters != nullptr ? std::optional(letters->begin()->second) : std::nullopt;
}

std::vector<Inbox::Target> Inbox::targets() const {
  std::vector<Target> targets;
  targets.reserve(by_target_.size());
  for (const auto& [target, letters] : by_target_) targets.push_back(target);
  return targets;
}

live::Attempt Inbox::Discard(Letter letter) {
  const Result<> deleted = co_await calls_.Delete(feed_.resource(), letter.ref);
  if (deleted) {
    Erase(letter.ref.uid);
    arrived_(letter.target);
  }
  co_return deleted;
}

}  // namespace berth::jobs
