#include "scheduler/usage/store.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/text.h"
#include "k8s/api/encode.h"
#include "k8s/runtime/write.h"

namespace berth::usage {
namespace {

using live::Lane;

constexpr Duration kLeastRest = std::chrono::milliseconds(200);
constexpr size_t kBytesAMillisecond = 100;

live::Collection Collection() {
  return {.kind = kKind, .plural = kPlural, .versions = {kApiVersion}, .discovered = true, .ns = std::string(kHome)};
}

}  // namespace

Store::Store(kube::Loop& loop, live::Watches& watches, live::WriteQueue& writes, std::function<void()> listed)
    : loop_(loop),
      writes_(writes),
      feed_(watches.Subscribe(Collection(), {.put = [this](api::Json object) { Put(object); },
                                             .erase = [this](const api::Ref& ref) { Erase(ref.name); },
                                             .listed = std::move(listed),
                                             .without = "recording no usage"})) {}

void Store::Put(api::Json object) {
  const std::string name = object["metadata"]["name"].String();
  Result<Record> record = Decode(object);
  if (!record) {
    Erase(name);
    unreadable_.insert(name);
    return LogError("recording no usage for its namespace until this is mended or deleted: " + record.error().message);
  }
  unreadable_.erase(name);
  versions_[name] = object["metadata"]["resourceVersion"].String();
  Record& place = records_[record->ns][record->number];
  place = *std::move(record);
}

void Store::Erase(const std::string& name) {
  unreadable_.erase(name);
  if (versions_.erase(name) == 0) return;
  const size_t dot = name.rfind('.');
  const auto series = records_.find(name.substr(0, dot));
  series->second.erase(ParseWholeNumber(name.substr(dot + 1)).value_or(0));
  if (series->second.empty()) records_.erase(series);
}

bool Store::MayWrite(const std::string& ns) const {
  const auto next = unreadable_.lower_bound(ns + ".");
  return next == unreadable_.end() || !next->starts_with(ns + ".");
}

Record Store::Last(const std::string& ns) const {
  const auto* series = Find(records_, ns);
  return series != nullptr ? series->rbegin()->second : Record{.ns = ns};
}

std::string Store::VersionOf(const Record& record) const {
  const std::string* version = Find(versions_, record.name());
  return version != nullptr ? *version : "";
}

// The namespace may be gone, or refuse it, which must not hold up the record itself.
live::Task<> Store::WriteCopy(std::string ns, std::string name, std::string body) {
  const api::Ref copy{.ns = std::move(ns), .name = std::move(name)};
  live::Write write{.body = std::move(body), .last = true};
  kube::Request request = write.To(feed_.resource(), copy);
  const kube::Reply reply = co_await writes_.Send(Lane::kBackground, std::move(request));
  if (reply.code != 404) co_return;
  write.method = kube::Method::kPost;
  request = write.To(feed_.resource(), copy);
  co_await writes_.Send(Lane::kBackground, std::move(request));
}

live::Attempt Store::Write(Record record, std::string version) {
  const api::Ref home{.ns = std::string(kHome), .name = record.name()};
  const live::Write write{.method = version.empty() ? kube::Method::kPost : kube::Method::kPatch,
                          .body = Encode(record, version)};
  rest_until_ = std::max(rest_until_, loop_.Elapsed()) +
                std::max(kLeastRest, Duration(2 * write.body.size() / kBytesAMillisecond));
  if (record.ns != kHome) co_await WriteCopy(record.ns, home.name, Encode(record));

  kube::Request request = write.To(feed_.resource(), home);
  const kube::Reply reply = co_await writes_.Deliver(Lane::kBackground, std::move(request));
  if (reply.ok()) {
    feed_.Record(reply.body);
    co_return Result<>();
  }
  if (reply.code == 409) {
    // It may be this very write, repeated after its reply was lost.
    request = kube::Request{.path = feed_.resource().Path(home.ns, home.name)};
    const kube::Reply stored = co_await writes_.Deliver(Lane::kBackground, std::move(request));
    if (stored.ok()) feed_.Record(stored.body);
    if (Last(record.ns) == record) co_return Result<>();
  }
  co_return Fail(fmt::format("could not write the {} {}: {}", kKind, home.key(), reply.Describe()));
}

live::Attempt Store::Remove(Record record, std::string version) {
  rest_until_ = loop_.Elapsed() + kLeastRest;
  kube::Request request{.method = kube::Method::kDelete, .path = feed_.resource().Path(record.ns, record.name())};
  if (record.ns != kHome) co_await writes_.Send(Lane::kBackground, request);
  request.path = feed_.resource().Path(kHome, record.name());
  request.body = fmt::format(R"({{"preconditions":{{"resourceVersion":{}}}}})", api::Quote(version));
  const kube::Reply reply = co_await writes_.Deliver(Lane::kBackground, std::move(request));
  if (!reply.ok() && reply.code != 404) {
    co_return Fail(fmt::format("could not delete the {} {}: {}", kKind, record.name(), reply.Describe()));
  }
  Erase(record.name());
  co_return Result<>();
}

}  // namespace berth::usage
