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

void HideNamespaces(std::string& text) { ReplaceAll(text, R"("name":"rival")", R"("name":"default")"); }
void HideProtection(std::string& text) { ReplaceAll(text, "volcano.sh/preemptable", "unread"); }
void HideResizes(std::string& text) { ReplaceAll(text, R"(,"memory":"2Gi")", ""); }

void HideBookedNodes(std::string& text) {
  ReplaceAll(text, R"("matchLabels":{"host":)", R"("matchLabels":{"unread":)");
}
void HideNotice(std::string& text) { ReplaceAll(text, "berth.dev/eviction-notice", "unread"); }
void HideConsent(std::string& text) { ReplaceAll(text, "berth.dev/movable", "unread"); }

bool DropWarnings(kube::Request& request) { return !request.body.contains("berth.dev/evict-at"); }
bool DropWithdrawals(kube::Request& request) { return !request.body.contains(R"("berth.dev/evict-at":null)"); }

bool KeepGracePeriods(kube::Request& request) {
  if (!request.body.contains(R"("gracePeriodSeconds":0)")) ReplaceAll(request.body, "gracePeriodSeconds", "unread");
  return true;
}

bool KeepGroupsAdmitted(kube::Request& request) {
  if (request.path.contains("/podless")) ReplaceAll(request.body, R"("phase":"Pending")", R"("phase":"Inqueue")");
  return true;
}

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
    {.name = "hide-namespaces", .breaks = kQueuesAreTheirOwners, .on_answer = HideNamespaces},
    {.name = "hide-protection", .breaks = kPinnedPodsStartWithinShare, .on_answer = HideProtection},
    {.name = "hide-resizes", .breaks = kCeilingsAreRestored, .on_answer = HideResizes},
    {.name = "drop-warnings", .breaks = kWarningsAreKept, .on_request = DropWarnings},
    {.name = "drop-withdrawals", .breaks = kWarningsEnd, .on_request = DropWithdrawals},
    {.name = "keep-grace-periods", .breaks = kSharesComeBack, .on_request = KeepGracePeriods},
    {.name = "keep-groups-admitted", .breaks = kHoldsEnd, .on_request = KeepGroupsAdmitted},
    {.name = "hide-booked-nodes", .breaks = kBookingsAreKept, .on_answer = HideBookedNodes},
    {.name = "hide-notice", .breaks = kNoticeIsGiven, .on_answer = HideNotice},
    {.name = "hide-consent", .breaks = kMovesAreMade, .on_answer = HideConsent},
});

}  // namespace

std::span<const Sabotage> Sabotages() { return kSabotages; }

}  // namespace berth::sim
