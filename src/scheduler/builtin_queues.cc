#include "scheduler/builtin_queues.h"

#include <fmt/format.h>

#include "base/log.h"
#include "scheduler/volcano_defaults.h"

namespace berth::scheduler {
namespace {

constexpr Duration kQuietAfterQueueWrite = std::chrono::milliseconds(100);
constexpr Duration kQuietAfterQueueRefusal = std::chrono::seconds(10);

Write CreateQueue(std::string_view name, std::string_view spec) {
  return {.method = kube::Method::kPost,
          .body = fmt::format(
              R"({{"apiVersion":"scheduling.volcano.sh/v1beta1","kind":"Queue","metadata":{{"name":"{}"}},"spec":{}}})",
              name, spec),
          .last = true};
}

}  // namespace

void BuiltinQueues::Put(const api::Object& object) {
  const auto* queue = std::get_if<api::Queue>(&object);
  if (queue == nullptr) return;
  if (queue->meta.name == "root") root_ = queue->meta;
  if (queue->meta.name == "default") has_default_ = true;
}

void BuiltinQueues::Erase(const api::Object& object) {
  const auto* queue = std::get_if<api::Queue>(&object);
  if (queue == nullptr) return;
  if (queue->meta.name == "root") root_.reset();
  if (queue->meta.name == "default") has_default_ = false;
}

void BuiltinQueues::Ensure(std::string_view policy, std::string_view config) {
  if (!context_.sources.Serves(Kind::kQueue) || !idle() || context_.loop.Elapsed() < quiet_until_) return;
  const auto differs = [&](std::string_view key, std::string_view value) {
    const std::string* stored = root_ ? Find(root_->annotations, key) : nullptr;
    return root_ && (stored != nullptr ? *stored != value : !value.empty());
  };
  const bool must_store = !policy.empty() && differs(kVolcanoPolicyAnnotation, policy);
  const bool must_publish = differs(kConfigAnnotation, config);
  if (root_ && has_default_ && !must_store && !must_publish) return;

  const kube::Resource queues = context_.sources.ResourceOf(Kind::kQueue);
  std::vector<kube::Request> requests;
  if (!root_) requests.push_back(CreateQueue("root", R"({"weight":1})").To(queues, {}));
  if (must_store) requests.push_back(Annotate(root_->uid, kVolcanoPolicyAnnotation, policy).To(queues, root_->ref()));
  if (must_publish) requests.push_back(Annotate(root_->uid, kConfigAnnotation, config).To(queues, root_->ref()));
  if (!has_default_) {
    requests.push_back(CreateQueue("default", R"({"parent":"root","weight":1,"reclaimable":true})").To(queues, {}));
  }
  writing_.Start(Send(std::move(requests)));
}

Task<> BuiltinQueues::Send(std::vector<kube::Request> requests) {
  Duration quiet = kQuietAfterQueueWrite;
  for (kube::Request& request : requests) {
    const kube::Reply reply = co_await context_.writes.Deliver(Lane::kUrgent, std::move(request));
    if (reply.ok() || reply.code == 409) continue;
    LogWarning("could not write the Queue root or default: " + reply.Describe());
    quiet = kQuietAfterQueueRefusal;
  }
  quiet_until_ = context_.loop.Elapsed() + quiet;
  quiet_ = context_.loop.After(quiet, again_);
}

}  // namespace berth::scheduler
