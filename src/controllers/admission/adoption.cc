#include "controllers/admission/adoption.h"

#include <algorithm>
#include <utility>

#include "k8s/runtime/collections.h"

namespace berth::admission {
namespace {

constexpr std::string_view kAdoptedUntil = "berth.dev/adopted-until";
constexpr std::string_view kRootQueue = "root";

}  // namespace

Adoption::Adoption(const live::Services& services, std::function<void()> listed)
    : services_(services),
      started_(services.loop.Now()),
      queues_(&services.watches.Subscribe(live::Queues(), {.put = [this](api::Json json) { PutQueue(json); },
                                                           .erase =
                                                               [this](const api::Ref& ref) {
                                                                 if (ref.name == kRootQueue) root_.reset();
                                                               },
                                                           .listed = std::move(listed),
                                                           .without = "admitting no suspended workloads"})),
      storing_(services.loop, {.subject = "Queue",
                               .ready = [this] { return settled(); },
                               .pass = [this](const std::string& /*root*/) { return Store(); }}) {}

void Adoption::PutQueue(api::Json json) {
  const api::Json meta = json["metadata"];
  if (meta["name"].View() != kRootQueue) return;
  root_ = api::Ref{.name = meta["name"].String(), .uid = meta["uid"].String()};
  const Result<Instant> time = ParseTime(meta["annotations"][kAdoptedUntil].View());
  stored_ = time ? std::optional(*time) : std::nullopt;
  if (!stored_) storing_.Touch(kRootQueue);
}

void Adoption::Settle(const std::vector<const api::Meta*>& suspended) {
  until_ = stored_.value_or(Instant());
  storing_.Resume();
  if (stored_) return;
  uids_.emplace();
  for (const api::Meta* object : suspended) {
    if (object->created > started_) continue;
    uids_->insert(object->uid);
    until_ = std::max(*until_, object->created);
  }
}

bool Adoption::Predates(const api::Meta& object) const {
  return uids_ ? uids_->contains(object.uid) : object.created <= until_;
}

live::Task<live::Revisit> Adoption::Store() {
  if (!root_ || stored_) co_return live::Revisit();
  kube::Request request =
      live::Annotate(root_->uid, kAdoptedUntil, FormatTime(*until_)).To(queues_->resource(), *root_);
  const kube::Reply reply = co_await services_.writes.Deliver(live::Lane::kUrgent, std::move(request));
  if (!reply.ok() && reply.code != 404) co_return Fail("recording what was suspended before: " + reply.Describe());
  co_return live::Revisit();
}

}  // namespace berth::admission
