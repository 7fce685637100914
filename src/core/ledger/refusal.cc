#include "core/ledger/refusal.h"

#include <fmt/core.h>

namespace berth::core {
namespace {

// Leaves out how much is in use, which would rewrite every waiting pod's condition whenever another pod came or went.
std::string DescribeLimit(const Limit& limit, const std::string& resource) {
  const Queue& queue = *limit.queue;
  const auto amount = [&](const Amounts& amounts) { return workload::AmountOf(amounts, limit.key).ToString(); };
  switch (limit.kind) {
    case Limit::Kind::kCapability:
      return fmt::format("queue \"{}\" would pass its capability of {} {}", queue.name, amount(queue.capability),
                         resource);
    case Limit::Kind::kWithheld:
      return fmt::format(
          "what queue \"{}\" has left of its capability of {} {} is kept for guarantees or admitted groups", queue.name,
          amount(queue.capability), resource);
    case Limit::Kind::kClusterWithheld:
      return fmt::format(
          "the cluster has too little {} beyond what is in use or kept for guarantees and admitted groups", resource);
    case Limit::Kind::kPinned:
      if (workload::FindAmount(queue.stated, limit.key) == nullptr) {
        return fmt::format(
            "pods that may not be evicted must fit within the {} that other queues' deserved amounts leave to queue "
            "\"{}\"",
            resource, queue.name);
      }
      return fmt::format("pods that may not be evicted must fit within the {} {} that queue \"{}\" deserves",
                         amount(queue.stated), resource, queue.name);
    case Limit::Kind::kStrict:
      return fmt::format(
          "reclaim is strict and a sibling has work, so queue \"{}\" must stay within the {} that it deserves",
          queue.name, resource);
  }
  return {};
}

}  // namespace

std::string_view ReasonOf(Refusal::Kind kind) {
  switch (kind) {
    case Refusal::Kind::kNoRoom:
    case Refusal::Kind::kNeverFits:
      return "Unschedulable";
    case Refusal::Kind::kQuota:
    case Refusal::Kind::kUserLimit:
      return "QuotaExceeded";
    case Refusal::Kind::kSearchBudget:
      return "SearchBudgetExceeded";
    case Refusal::Kind::kIncomplete:
      return "GangIncomplete";
    case Refusal::Kind::kQueue:
      return "RefusedByQueue";
    case Refusal::Kind::kBehind:
      return "WaitingInLine";
    case Refusal::Kind::kEvicting:
      return "WaitingForEviction";
    case Refusal::Kind::kGated:
      return "SchedulingGated";
    case Refusal::Kind::kHeld:
      return "Held";
    case Refusal::Kind::kClaim:
      return "ClaimNotUsable";
    case Refusal::Kind::kVolume:
      return "VolumeNotReady";
    case Refusal::Kind::kUnsupported:
      return "UnsupportedConstraint";
    case Refusal::Kind::kBindingFailed:
      return "BindingFailed";
  }
  return {};
}

Refusal OnHold() {
  return {.kind = Refusal::Kind::kHeld, .message = "the job is on hold, and starts nothing until berth release is run"};
}

Refusal OverLimit(const Limit& limit, Quantity needed, const ResourceNames& names) {
  return {.kind = limit.kind == Limit::Kind::kClusterWithheld ? Refusal::Kind::kNoRoom : Refusal::Kind::kQuota,
          .message = DescribeLimit(limit, names.Name(limit.key)),
          .limit = limit,
          .needed = needed};
}

}  // namespace berth::core
