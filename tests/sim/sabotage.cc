#include "sim/sabotage.h"

#include <array>

#include "sim/invariants.h"

namespace berth::sim {
namespace {

void ReplaceAll(std::string& text, std::string_view old, std::string_view replacement) {
  for (size_t at = text.find(old); at != std::string::npos; at = text.find(old, at + replacement.size())) {
    text.replace(at, old.size(), replacement);
  }
}

bool ReuseADevice(kube::Request& request) {
  ReplaceAll(request.body, R"("device":"gpu-1")", R"("device":"gpu-0")");
  return true;
}

bool StripPreconditions(kube::Request& request) {
  if (request.path.contains("/binding")) ReplaceAll(request.body, R"("uid":)", R"("unread":)");
  return true;
}

bool MisdirectBindings(kube::Request& request) {
  if (request.path.contains("/binding")) ReplaceAll(request.body, R"("name":"n1")", R"("name":"n0")");
  return true;
}

bool DropReleases(kube::Request& request) { return !request.body.contains(R"("allocation":null)"); }
bool DropEvictions(kube::Request& request) { return !request.path.contains("/eviction"); }
bool DropDeletions(kube::Request& request) { return request.method != kube::Method::kDelete; }

bool CountRetriesTwice(kube::Request& request) {
  ReplaceAll(request.body, R"("retryCount":1)", R"("retryCount":2)");
  return true;
}

void HideCeilings(std::string& text) { ReplaceAll(text, R"("capability":)", R"("unread":)"); }

void HideFreedDevices(std::string& text) {
  if (text.starts_with(R"({"type":)") && text.contains(R"("requests":[)") && !text.contains(R"("allocation":)") &&
      !text.starts_with(R"({"type":"ADDED")")) {
    text.clear();
  }
}

constexpr auto kSabotages = std::to_array<Sabotage>({
    {.name = "reuse-a-device", .breaks = kNoDeviceIsHeldTwice, .on_request = ReuseADevice},
    {.name = "strip-preconditions", .breaks = kBoundPodsHaveTheirClaims, .on_request = StripPreconditions},
    {.name = "misdirect-bindings", .breaks = kNoNodeIsOverrun, .on_request = MisdirectBindings},
    {.name = "hide-ceilings", .breaks = kNoCeilingIsOverrun, .on_answer = HideCeilings},
    {.name = "count-retries-twice", .breaks = kNoRetryWithoutCause, .on_request = CountRetriesTwice},
    {.name = "drop-evictions", .breaks = kNoGangStaysPartial, .on_request = DropEvictions},
    {.name = "drop-releases", .breaks = kNoClaimLeaks, .on_request = DropReleases},
    {.name = "hide-freed-devices", .breaks = kAllThatFitsRuns, .on_answer = HideFreedDevices},
    {.name = "drop-deletions", .breaks = kJobsMoveOn, .on_request = DropDeletions},
});

}  // namespace

std::span<const Sabotage> Sabotages() { return kSabotages; }

}  // namespace berth::sim
