// Questions and replies as JSON. Each type lists its fields once, for both directions.

#include <fmt/format.h>

#include <concepts>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <type_traits>

#include "scheduler/inquiry/inquiry.h"

namespace berth::inquiry {
namespace {

using core::Diagnosis;
using nlohmann::json;

template <typename T, typename U>
concept Is = std::same_as<std::remove_const_t<T>, U>;

// clang-format off
void Fields(Is<workload::GangKey> auto& x, auto& f) { f("name", x.name)("source", x.source)("kind", x.kind); }
void Fields(Is<core::Proposal> auto& x, auto& f) {
  f("queue", x.queue)("model", x.model)("pods", x.pods)("gpus", x.gpus)("requests", x.requests)
   ("runMilliseconds", x.run_time)("user", x.user);
}
void Fields(Is<Question> auto& x, auto& f) { f("gang", x.gang)("proposal", x.proposal); }
void Fields(Is<core::QueueView> auto& x, auto& f) {
  f("name", x.name)("parent", x.parent)("depth", x.depth)("weight", x.weight)("closed", x.closed)("problem", x.problem)
   ("warning", x.warning)("used", x.used)("waiting", x.waiting)("holds", x.holds)("runningGangs", x.running_gangs)
   ("waitingGangs", x.waiting_gangs)("deserved", x.deserved)("guarantee", x.guarantee)("capability", x.capability)
   ("bounded", x.bounded)("onlyBorrows", x.only_borrows)("terminating", x.terminating);
}
void Fields(Is<core::GangLine> auto& x, auto& f) {
  f("namespace", x.ns)("group", x.group)("pod", x.pod)("queue", x.queue)("user", x.user)("reason", x.reason)
   ("place", x.place)("estimatedStart", x.estimated_start);
}
void Fields(Is<core::NamespaceView> auto& x, auto& f) {
  f("queue", x.queue)("queues", x.queues)("gangs", x.gangs)("schedulerNames", x.scheduler_names);
}
void Fields(Is<core::WaitView> auto& x, auto& f) {
  f("queue", x.queue)("user", x.user)("reason", x.reason)("message", x.message)("place", x.place)
   ("estimatedStart", x.estimated_start)("estimateKind", x.estimate_kind);
}
void Fields(Is<Diagnosis::Holder> auto& x, auto& f) {
  f("name", x.name)("queue", x.queue)("amount", x.amount)("since", x.since)("withoutPods", x.without_pods);
}
void Fields(Is<Diagnosis::Blocker> auto& x, auto& f) {
  f("pod", x.pod)("queue", x.queue)("cause", x.cause)("until", x.until);
}
void Fields(Is<Diagnosis::Cordon> auto& x, auto& f) {
  f("node", x.node)("device", x.device)("taint", x.taint)("reason", x.reason);
}
void Fields(Is<Diagnosis::Ranking> auto& x, auto& f) {
  f("heldGpus", x.held_gpus)("recentGpus", x.recent_gpus)("expectedMilliseconds", x.expected_length)
   ("learnt", x.learnt)("wouldBorrow", x.would_borrow);
}
void Fields(Is<Diagnosis::Move> auto& x, auto& f) {
  f("name", x.name)("namespace", x.ns)("queue", x.queue)("user", x.user)("from", x.from)("to", x.to)
   ("movable", x.movable);
}
void Fields(Is<Diagnosis> auto& x, auto& f) {
  f("wait", x.wait)("lineLength", x.line_length)("ranking", x.ranking)("moves", x.moves)("resource", x.resource)
   ("needed", x.needed)("limitingQueue", x.limiting_queue)("nodes", x.nodes)("inUse", x.in_use)("free", x.free)
   ("holders", x.holders)("awaited", x.awaited)("protected", x.protected_pods)("eviction", x.eviction)
   ("cordons", x.cordons)("userLimited", x.user_limited);
}
void Fields(Is<core::Quote> auto& x, auto& f) {
  f("schedulerName", x.scheduler_name)("queue", x.queue)("resource", x.resource)("deviceClass", x.device_class)
   ("labels", x.labels)("models", x.models)("refusal", x.refusal)("obstacle", x.obstacle)
   ("estimatedStart", x.estimated_start)("startsNow", x.starts_now);
}
void Fields(Is<Reply> auto& x, auto& f) {
  f("error", x.error)("view", x.view)("diagnosis", x.diagnosis)("quote", x.quote);
}
// clang-format on

template <typename T>
concept Plain = std::is_arithmetic_v<T> || std::is_enum_v<T> || std::same_as<T, std::string>;
template <typename T>
concept Optional = requires(T x) { x.has_value(); };
template <typename T>
concept Map = requires { typename T::mapped_type; };

// Absent values are null, and are left out of objects with the empty strings.
template <typename T>
json Write(const T& value);

struct Writer {
  json object = json::object();

  Writer& operator()(const char* key, const auto& value) {
    json written = Write(value);
    const bool blank = written.is_string() && written.get_ref<const std::string&>().empty();
    if (!written.is_null() && !blank) object[key] = std::move(written);
    return *this;
  }
};

template <typename T>
json Write(const T& value) {
  if constexpr (Plain<T>) {
    return value;
  } else if constexpr (std::same_as<T, Quantity>) {
    return value.ToString();
  } else if constexpr (std::same_as<T, Instant>) {
    return FormatTime(value);
  } else if constexpr (std::same_as<T, Duration>) {
    return value.count();
  } else if constexpr (Optional<T>) {
    return value ? Write(*value) : json();
  } else if constexpr (Map<T>) {
    json object = json::object();
    for (const auto& [key, each] : value) object[key] = Write(each);
    return object;
  } else if constexpr (std::ranges::range<T>) {
    json list = json::array();
    for (const auto& each : value) list.push_back(Write(each));
    return list;
  } else {
    Writer writer;
    Fields(value, writer);
    return std::move(writer.object);
  }
}

template <typename T>
T OrThrow(Result<T> result) {
  if (!result) throw std::invalid_argument(result.error().message);
  return *std::move(result);
}

template <typename T>
void Read(const json& from, T& value);

struct Reader {
  const json& object;

  Reader& operator()(const char* key, auto& value) {
    try {
      if (object.contains(key)) Read(object.at(key), value);
    } catch (const std::exception& error) {
      throw std::invalid_argument(fmt::format("{}: {}", key, error.what()));
    }
    return *this;
  }
};

template <typename T>
void Read(const json& from, T& value) {
  if constexpr (Plain<T>) {
    from.get_to(value);
  } else if constexpr (std::same_as<T, Quantity>) {
    value = OrThrow(Quantity::Parse(from.get<std::string>()));
  } else if constexpr (std::same_as<T, Instant>) {
    value = OrThrow(ParseTime(from.get<std::string>()));
  } else if constexpr (std::same_as<T, Duration>) {
    value = Duration(from.get<int64_t>());
  } else if constexpr (Optional<T>) {
    value = typename T::value_type();
    Read(from, *value);
  } else if constexpr (Map<T>) {
    for (const auto& [key, each] : from.get_ref<const json::object_t&>()) Read(each, value[key]);
  } else if constexpr (std::ranges::range<T>) {
    for (const json& each : from.get_ref<const json::array_t&>()) Read(each, value.emplace_back());
  } else {
    Reader reader{from};
    Fields(value, reader);
  }
}

template <typename T>
Result<T> Decode(std::string_view text) {
  try {
    T value;
    Read(json::parse(text), value);
    return value;
  } catch (const std::exception& error) {
    return Fail(error.what());
  }
}

std::string TextOf(const json& document) { return document.dump(-1, ' ', false, json::error_handler_t::replace); }

Result<> Validate(const core::Proposal& proposal) {
  if (proposal.pods < 0 || proposal.pods > 100'000) return Fail("proposal: pods: not a number from 0 to 100000");
  if (proposal.gpus < 0 || proposal.gpus > 1024) return Fail("proposal: gpus: not a number from 0 to 1024");
  if (proposal.run_time && (*proposal.run_time < Duration() || *proposal.run_time > std::chrono::days(100'000)))
    return Fail("proposal: runMilliseconds: not from 0 to 100000 days");
  for (const auto& [name, amount] : proposal.requests) {
    if ((name != "cpu" && name != "memory") || amount < Quantity())
      return Fail("proposal: requests: only cpu and memory may be given, and not below 0");
  }
  return {};
}

}  // namespace

std::string Encode(const Question& question) { return TextOf(Write(question)); }

std::string Encode(const Reply& reply) { return TextOf(Write(reply)); }

Result<Question> DecodeQuestion(std::string_view text, const std::string& ns) {
  Result<Question> question = text.size() <= kLongestQuestion
                                  ? Decode<Question>(text)
                                  : Fail(fmt::format("longer than {} bytes", kLongestQuestion));
  if (!question) return question;
  question->ns = ns;
  if (question->gang) question->gang->ns = ns;
  if (!question->proposal) return question;
  question->proposal->ns = ns;
  if (const Result<> valid = Validate(*question->proposal); !valid) return std::unexpected(valid.error());
  return question;
}

Result<Reply> DecodeReply(std::string_view text) { return Decode<Reply>(text); }

}  // namespace berth::inquiry
