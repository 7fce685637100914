#include "controllers/jobs/queue_commands.h"

#include <fmt/format.h>

#include <optional>

#include "base/log.h"
#include "k8s/api/encode.h"

namespace berth::jobs {
namespace {

constexpr api::Type kQueueType = {.api_version = "scheduling.volcano.sh/v1beta1", .kind = "Queue"};

std::string ObjectionTo(const Inbox::Letter& letter) {
  const std::string& action = letter.command.action;
  if (action == "CloseQueue") return letter.target == "root" ? "the root queue cannot be closed" : "";
  return action == "OpenQueue" ? "" : fmt::format("\"{}\" is not an action on a Queue", action);
}

// The scheduler turns Closing into Closed once the queue holds nothing.
std::string StatePatch(const Inbox::Letter& letter) {
  const std::string guard = letter.target_uid.empty() ? "" : "\"uid\":" + api::Quote(letter.target_uid);
  return fmt::format(R"({{"metadata":{{{}}},"status":{{"state":"{}"}}}})", guard,
                     letter.command.action == "OpenQueue" ? "Open" : "Closing");
}

}  // namespace

live::Attempt ObeyQueueCommand(Inbox* inbox, Calls* calls, live::Events* events, std::string queue) {
  const std::optional<Inbox::Letter> letter = inbox->Oldest(queue);
  if (!letter) co_return Result<>();
  const api::Ref ref{.name = queue, .uid = letter->target_uid};
  std::string objection = ObjectionTo(*letter);
  if (objection.empty()) {
    const kube::Resource queues{.api_version = std::string(kQueueType.api_version), .plural = "queues"};
    const kube::Reply reply = co_await calls->Patch(queues, ref, StatePatch(*letter), "status");
    const bool gone = reply.code == 404 || reply.code == 409 || reply.code == 422;
    if (!reply.ok() && !gone) co_return Fail("cannot write its state: " + reply.Describe());
    if (gone) objection = "there is no such Queue";
  }
  const std::string command = fmt::format("Command {}", letter->ref.key());
  if (!objection.empty()) LogWarning(fmt::format("ignoring {} for Queue {}: {}", command, queue, objection));
  events->Add({.type = kQueueType,
               .about = ref,
               .warning = !objection.empty(),
               .reason = objection.empty() ? "CommandIssued" : "CommandIgnored",
               .message = fmt::format("{}: {}", command, objection.empty() ? letter->command.action : objection)});
  co_return co_await inbox->Discard(*letter);
}

}  // namespace berth::jobs
