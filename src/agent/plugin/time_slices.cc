#include "agent/plugin/time_slices.h"

#include <fmt/format.h>

#include <array>
#include <utility>

#include "agent/runtime/files.h"
#include "agent/runtime/program.h"
#include "k8s/api/settings.h"

namespace berth::agent::plugin {

Result<TimeSlice> TimeSliceOf(const dra::Grant& grant) try {
  static constexpr auto kIntervals = std::to_array<std::string_view>({"Default", "Short", "Medium", "Long"});
  if (grant.parameters.empty() || grant.admin_access) return TimeSlice::kDefault;
  api::JsonParser parser;
  const Result<api::Json> config = parser.Parse(grant.parameters.back());
  if (!config) return std::unexpected(config.error());
  const api::Json interval = (*config)["sharing"]["timeSlicingConfig"]["interval"];
  return interval ? api::ReadChoice<TimeSlice>(interval, kIntervals) : TimeSlice::kDefault;
} catch (const api::FieldError& error) {
  return Fail(fmt::format("the parameters of request {}: {}", grant.request, error.what()));
}

live::Attempt TimeSlices::Ensure(std::string uuid, TimeSlice wanted) {
  // Short, since the node's other claims wait meanwhile.
  static constexpr Duration kLongestCall = std::chrono::seconds(10);
  const Host& host = context_.host;
  const std::filesystem::path note = std::filesystem::path(kRunFolder) / "time-slices" / uuid;
  const std::string number = std::to_string(std::to_underlying(wanted));
  if (host.Read(note).value_or("0") == number) co_return Result<>();
  if (const Result<> noted = host.Replace(note, "unknown"); !noted) co_return noted;
  std::function<Result<>()> set = [host, driver = context_.state.driver, uuid, number] {
    return RunSmi(host, driver, {"compute-policy", "-i", uuid, "--set-timeslice", number}, kLongestCall);
  };
  const Result<> done = co_await lanes_[uuid].Run(context_.loop, kLongestCall, std::move(set));
  if (!done) co_return done;
  co_return wanted == TimeSlice::kDefault ? RemoveFiles(host, note) : host.Replace(note, number);
}

}  // namespace berth::agent::plugin
