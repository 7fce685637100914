#include "core/engine/report/user_limits.h"

namespace berth::core {

Quantity LeftToUser(Context& context, const Queue& queue, const std::string& user) {
  Quantity left = queue.limits.max_gpus_per_user.value_or(Quantity());
  for (const Queue& each : context.ledger.queues().queues()) {
    if (each.IsUnder(queue)) left -= Quantity::Millis(context.history.GrantedTo(each.name, user).gpus);
  }
  return left;
}

bool AwaitsOwnJobs(const EquivalenceClass& equals) {
  return equals.sleep && !equals.sleep->hopeless && equals.sleep->verdict.kind == Refusal::Kind::kUserLimit;
}

}  // namespace berth::core
