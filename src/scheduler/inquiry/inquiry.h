#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "core/engine/engine.h"
#include "scheduler/inquiry/cordons.h"

// How someone with rights in one namespace asks the scheduler what only a view of the whole cluster can tell. They
// create an Inquiry there with the question as its spec, and the scheduler writes the reply into its status.
namespace berth::inquiry {

inline constexpr std::string_view kApiVersion = "berth.dev/v1alpha1";
inline constexpr std::string_view kKind = "Inquiry";
inline constexpr std::string_view kPlural = "inquiries";
// In bytes of JSON.
inline constexpr size_t kLongestQuestion = 4096;

// With neither part, it asks for the namespace's queues and gangs.
struct Question {
  // Empty for all, which no Inquiry can ask.
  std::string ns;
  std::optional<workload::GangKey> gang;
  std::optional<core::Proposal> proposal;
};

struct Reply {
  // Why the question could not be read.
  std::string error;
  core::NamespaceView view;
  // Nothing if the gang does not wait.
  std::optional<core::Diagnosis> diagnosis;
  std::optional<core::Quote> quote;
};

// The engine's last call must have been Decide.
Reply Answer(core::Engine& engine, const Cordons& cordons, const Question& question, Instant now);

// Without the names of other namespaces' jobs, pods, users and queues, and short enough to be stored.
Reply Redacted(Reply reply, const std::string& ns);

// As JSON objects. A question is always about the namespace that it is read in, whatever it says.
std::string Encode(const Question& question);
std::string Encode(const Reply& reply);
Result<Question> DecodeQuestion(std::string_view text, const std::string& ns);
Result<Reply> DecodeReply(std::string_view text);

}  // namespace berth::inquiry
