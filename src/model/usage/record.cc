#include "model/usage/record.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/hash.h"

namespace berth::usage {
namespace {

using Tree = nlohmann::json;

constexpr std::array<std::string_view, 3> kOutcomeNames = {"Completed", "Stopped", "Failed"};

Tree TreeOf(const StringMap<int64_t>& amounts) {
  Tree tree = Tree::object();
  for (const auto& [name, amount] : amounts) tree[name] = amount;
  return tree;
}

Tree TreeOf(const std::vector<Job>& jobs) {
  Tree list = Tree::array();
  for (const Job& job : jobs) {
    Tree tree = {{"id", job.id},
                 {"name", job.name},
                 {"queue", job.queue},
                 {"user", job.user},
                 {"model", job.model},
                 {"milliGpus", job.gpus},
                 {"submitted", FormatMicroTime(job.submitted)},
                 {"started", FormatMicroTime(job.started)},
                 {"ended", FormatMicroTime(job.ended)},
                 {"ranMilliseconds", job.ran.count()},
                 {"outcome", NameOf(job.outcome)}};
    if (!job.group.empty()) tree["group"] = job.group;
    for (const auto& [id, gpus] : job.pods) tree["pods"][id] = TreeOf(gpus);
    list.push_back(std::move(tree));
  }
  return list;
}

Tree TreeOf(const std::map<Date, Day>& days) {
  Tree list = Tree::array();
  for (const auto& [date, day] : days) {
    Tree rows = Tree::array();
    for (const auto& [payer, time] : day.usage) {
      rows.push_back({{"queue", payer.queue}, {"user", payer.user}, {"model", payer.model}, {"gpuMicroseconds", time}});
    }
    list.push_back({{"date", FormatDate(date)}, {"usage", rows}, {"fairMilliGpus", TreeOf(day.fair_shares)}});
  }
  return list;
}

int64_t ReadAmount(api::Json json) {
  if (json.Int() < 0 || json.Int() > kLargestAmount) json.Reject("must be from 0 to 10^18");
  return json.Int();
}

Instant ReadInstant(api::Json json) {
  const std::optional<Instant> time = json.Time();
  if (!time) json.Reject("is missing");
  return *time;
}

StringMap<int64_t> ReadAmounts(api::Json json) {
  StringMap<int64_t> amounts;
  json.ForEachField([&](std::string_view name, api::Json amount) { amounts.emplace(name, ReadAmount(amount)); });
  return amounts;
}

std::vector<Job> ReadJobs(api::Json list) {
  std::vector<Job> jobs;
  for (const api::Json json : list.Items()) {
    const auto* outcome = std::ranges::find(kOutcomeNames, json["outcome"].View());
    if (outcome == kOutcomeNames.end()) json["outcome"].Reject("must be Completed, Stopped or Failed");
    Job job{.id = json["id"].String(),
            .name = json["name"].String(),
            .group = json["group"].String(),
            .queue = json["queue"].String(),
            .user = json["user"].String(),
            .model = json["model"].String(),
            .gpus = ReadAmount(json["milliGpus"]),
            .submitted = ReadInstant(json["submitted"]),
            .started = ReadInstant(json["started"]),
            .ended = ReadInstant(json["ended"]),
            .ran = Duration(ReadAmount(json["ranMilliseconds"])),
            .outcome = static_cast<Outcome>(outcome - kOutcomeNames.begin())};
    json["pods"].ForEachField([&](std::string_view id, api::Json gpus) { job.pods.emplace(id, ReadAmounts(gpus)); });
    jobs.push_back(std::move(job));
  }
  return jobs;
}

std::map<Date, Day> ReadDays(api::Json list) {
  std::map<Date, Day> days;
  for (const api::Json json : list.Items()) {
    const Result<Date> date = ParseDate(json["date"].View());
    if (!date) json["date"].Reject(date.error().message);
    Day& day = days[*date];
    day.fair_shares = ReadAmounts(json["fairMilliGpus"]);
    for (const api::Json row : json["usage"].Items()) {
      day.usage[{.queue = row["queue"].String(), .user = row["user"].String(), .model = row["model"].String()}] +=
          ReadAmount(row["gpuMicroseconds"]);
    }
  }
  return days;
}

}  // namespace

std::string Encode(const Record& record, std::string_view resource_version) {
  Tree object = {{"apiVersion", kApiVersion}, {"kind", kKind}};
  object["metadata"]["name"] = record.name();
  if (!resource_version.empty()) object["metadata"]["resourceVersion"] = resource_version;
  object["spec"] = {{"version", kFormatVersion},
                    {"namespace", record.ns},
                    {"number", record.number},
                    {"until", FormatMicroTime(record.until)},
                    {"sealed", record.sealed},
                    {"days", TreeOf(record.days)},
                    {"unfinished", TreeOf(record.unfinished)},
                    {"abridged", record.abridged},
                    {"finished", TreeOf(record.finished)}};
  return object.dump(-1, ' ', false, Tree::error_handler_t::replace);
}

Result<Record> Decode(api::Json object) {
  const api::Json spec = object["spec"];
  const std::string_view name = object["metadata"]["name"].View();
  try {
    if (const int64_t version = spec["version"].Int(); version != kFormatVersion) {
      spec["version"].Reject(fmt::format("this berth reads format {}, not {}", kFormatVersion, version));
    }
    Record record{.ns = spec["namespace"].String(),
                  .number = ReadAmount(spec["number"]),
                  .until = ReadInstant(spec["until"]),
                  .sealed = spec["sealed"].Bool(),
                  .days = ReadDays(spec["days"]),
                  .unfinished = ReadJobs(spec["unfinished"]),
                  .abridged = spec["abridged"].Bool(),
                  .finished = ReadJobs(spec["finished"])};
    if (record.name() != name) object["metadata"]["name"].Reject("must be " + record.name());
    return record;
  } catch (const api::FieldError& error) {
    return Fail(fmt::format("{} {}: {}", kKind, name, error.what()));
  }
}

size_t Record::rows() const {
  size_t count = 0;
  for (const auto& [date, day] : days) count += day.usage.size();
  return count;
}

std::string Bounded(std::string_view name, size_t bytes) {
  size_t size = 0;
  for (size_t cost = 0; size < name.size(); ++size) {
    const auto c = static_cast<unsigned char>(name[size]);
    const bool doubled = c == '"' || c == '\\' || c >= 0x80;
    cost += c == '<' || c == '>' || c == '&' ? 6 : 1 + static_cast<size_t>(doubled);
    if (cost > bytes) break;
  }
  while (size > 0 && size < name.size() && (name[size] & 0xC0) == 0x80) --size;
  std::string text(name.substr(0, size));
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' '; }, '?');
  return text;
}

std::string IdOf(std::string_view text) { return fmt::format("{:016x}", Fingerprint(text)); }

std::string_view NameOf(Outcome outcome) { return kOutcomeNames.at(std::to_underlying(outcome)); }

std::string FormatDate(Date date) { return FormatTime(date).substr(0, 10); }

Result<Date> ParseDate(std::string_view text) {
  const Result<Instant> midnight = ParseTime(fmt::format("{}T00:00:00Z", text));
  if (!midnight) return Fail(fmt::format("\"{}\" is not a date such as 2030-01-31", text));
  return DateOf(*midnight);
}

}  // namespace berth::usage
