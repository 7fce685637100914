#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "agent/dra/claim.h"
#include "agent/dra/pool.h"
#include "base/hash.h"
#include "base/text.h"

namespace berth::agent::dra {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// As the first release wrote it. Every later one must read it.
constexpr std::string_view kVersion1 =
    R"({"version":1,"checksum":"e077259ed80ab3a7"})"
    "\n"
    R"({"claims":[{"devices":[{"adminAccess":false,"device":"gpu-3","made":false,"memoryBytes":1073741824,)"
    R"("parameters":["{\"kind\":\"GpuConfig\"}"],"request":"a","shareID":"s"},{"adminAccess":true,)"
    R"("device":"gpu-0-mig-1g5gb-19-0","made":true,"memoryBytes":0,"parameters":[],"request":"b","shareID":""}],)"
    R"("name":"train","namespace":"team","uid":"u1"}]})"
    "\n";

Claims ClaimsOfVersion1() {
  const Grant slice{.request = "a",
                    .device = "gpu-3",
                    .share_id = "s",
                    .memory_bytes = 1 << 30,
                    .parameters = {R"({"kind":"GpuConfig"})"}};
  const Grant instance{.request = "b", .device = "gpu-0-mig-1g5gb-19-0", .admin_access = true, .made = true};
  return {{"u1", {.ref = {"team", "train", "u1"}, .grants = {slice, instance}}}};
}

TEST(Checkpoint, ReadsVersion1AndWhatItWrites) {
  EXPECT_EQ(DecodeCheckpoint(kVersion1).value(), ClaimsOfVersion1());
  EXPECT_EQ(DecodeCheckpoint(EncodeCheckpoint(ClaimsOfVersion1())).value(), ClaimsOfVersion1());
  EXPECT_EQ(DecodeCheckpoint(EncodeCheckpoint({})).value(), Claims());
}

TEST(Checkpoint, SkipsTheFieldsOfALaterRelease) {
  const std::string body = R"({"new":1,"claims":[{"uid":"u","new":[],"devices":[{"device":"gpu-1","new":{}}]}]})";
  const auto claims = DecodeCheckpoint(
      fmt::format("{{\"version\":1,\"new\":2,\"checksum\":\"{:016x}\"}}\n{}", Fingerprint(body), body));
  EXPECT_EQ(claims.value().at("u").grants.at(0).device, "gpu-1");
}

TEST(Checkpoint, NoticesEveryCutAndEveryChangedByte) {
  for (size_t i = 0; i < kVersion1.size(); ++i) {
    std::string changed(kVersion1);
    changed[i] ^= 1;
    EXPECT_FALSE(DecodeCheckpoint(changed)) << i;
    EXPECT_FALSE(DecodeCheckpoint(kVersion1.substr(0, i))) << i;
  }
  EXPECT_THAT(DecodeCheckpoint("{\"version\":2}\n").error().message, HasSubstr("its version is 2"));
}

TEST(Claim, TakesItsOwnDevicesAndTheirParametersClassFirst) {
  const auto config = [](const char* source, std::vector<std::string> requests, const char* driver, int number) {
    return api::DeviceConfig{source, std::move(requests),
                             fmt::format(R"({{"driver":"{}","parameters":{{"n":{}}}}})", driver, number)};
  };
  api::ResourceClaim stored;
  stored.allocation =
      api::Allocation{.results = {{.request = "a/big", .driver = "d", .pool = "n1", .device = "gpu-0"},
                                  {.request = "b", .driver = "other", .pool = "n1", .device = "nic"},
                                  {.request = "c", .driver = "d", .pool = "n2", .device = "gpu-1"}},
                      .config = {config("FromClaim", {"a"}, "d", 1), config("FromClass", {"a/big"}, "d", 2),
                                 config("FromClaim", {"b"}, "d", 3), config("FromClaim", {}, "other", 4),
                                 config("FromClaim", {}, "d", 5)}};
  const Claim claim = ClaimOn(stored, "d", "n1");
  ASSERT_EQ(claim.grants.size(), 1);
  EXPECT_EQ(claim.grants[0].request, "a");
  EXPECT_THAT(claim.grants[0].parameters, ElementsAre(R"({"n":2})", R"({"n":1})", R"({"n":5})"));
}

// 70 plain devices, the first of them tainted, and 9 sets of counters with 3 devices each.
Pool LargePool() {
  Pool pool;
  for (int i = 0; i < 70; ++i) pool.devices.push_back({.name = fmt::format("plain-{}", i)});
  pool.devices.front().taints.push_back({.key = "k", .effect = "NoSchedule"});
  for (int set = 0; set < 9; ++set) {
    pool.counters.push_back({.name = fmt::format("set-{}", set)});
    for (int i = 0; i < 3; ++i) {
      pool.devices.push_back({.name = fmt::format("part-{}-{}", set, i), .consumes = {pool.counters.back()}});
    }
  }
  return pool;
}

// For each slice, DEVICES/COUNTER SETS.
std::string LayoutOf(const Pool& pool, const Features& features) {
  const std::vector<api::ResourceSliceSpec> slices = SplitIntoSlices(pool, features, "d", "n1");
  std::string layout;
  for (const api::ResourceSliceSpec& slice : slices) {
    EXPECT_EQ(slice.slice_count, slices.size());
    layout += fmt::format("{}/{} ", slice.devices.size(), slice.shared_counters.size());
  }
  return layout;
}

TEST(Slices, StayWithinTheLimitsOfEachLayout) {
  EXPECT_EQ(LayoutOf(LargePool(), {.taints = true, .counters = true}), "64/0 6/0 3/1 3/1 3/1 3/1 3/1 3/1 3/1 3/1 3/1 ");
  EXPECT_EQ(LayoutOf(LargePool(), {.taints = false, .counters = true, .counters_apart = true}),
            "64/0 5/0 3/0 3/0 3/0 3/0 3/0 3/0 3/0 3/0 3/0 0/8 0/1 ");
  EXPECT_EQ(LayoutOf({}, {}), "0/0 ");
}

TEST(Checkpoint, OfTheFirstReleaseLosesNothing) {
  const std::string text = ReadWholeFile(BERTH_SOURCE_DIR "/tests/e2e/released/checkpoint").value();
  const Claims claims = DecodeCheckpoint(text).value();
  EXPECT_EQ(claims.size(), 2);
  EXPECT_EQ(EncodeCheckpoint(claims), text);
}

}  // namespace
}  // namespace berth::agent::dra
