#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <nlohmann/json.hpp>

#include "model/cel/selector.h"

namespace berth::cel {
namespace {

using nlohmann::json;

std::string_view TextOf(const json& value) { return value.get_ref<const std::string&>(); }

template <typename Item>
Item NamedItem(std::string_view key, std::string_view driver) {
  const size_t slash = key.find('/');
  return {.domain = slash == std::string_view::npos ? driver : key.substr(0, slash), .id = key.substr(slash + 1)};
}

// Borrows from `row`.
Device DeviceOf(const json& row) {
  Device device{.driver = TextOf(row["driver"]),
                .allow_multiple_allocations = row.value("allowMultipleAllocations", false)};
  for (const auto& [key, value] : row["attributes"].get_ref<const json::object_t&>()) {
    auto& attribute = device.attributes.emplace_back(NamedItem<Device::Attribute>(key, device.driver));
    if (value.contains("int")) attribute.value = value["int"].get<int64_t>();
    if (value.contains("bool")) attribute.value = value["bool"].get<bool>();
    if (value.contains("string")) attribute.value = TextOf(value["string"]);
    if (value.contains("version")) attribute.value = Device::Version{TextOf(value["version"])};
  }
  for (const auto& [key, value] : row["capacity"].get_ref<const json::object_t&>()) {
    device.capacity.emplace_back(NamedItem<Device::Capacity>(key, device.driver)).quantity = TextOf(value["value"]);
  }
  return device;
}

json ExpectedVerdict(const json& row) {
  // The one case that differs. It is the API server refusing a field while its feature gate is off; a scheduler
  // compiles what was stored with every field known.
  if (row["name"] == "upstream/allow_multiple_allocations_disabled") return true;
  return row.value("in136", row["expect"]);
}

TEST(Conformance, AgreesWithKubernetes) {
  const char* data = std::getenv("BERTH_TEST_DATA");
  if (data == nullptr) GTEST_SKIP() << "BERTH_TEST_DATA is not set";
  std::ifstream file(std::string(data) + "/dra/cel.jsonl");
  int rows = 0;
  for (std::string line; std::getline(file, line); ++rows) {
    const json row = json::parse(line);
    const Result<Selector> selector = Selector::Compile(TextOf(row["expression"]));
    const Result<bool> result = selector ? selector->Matches(DeviceOf(row)) : Fail(selector.error().message);
    const json verdict = result ? json(*result) : json(selector ? "runtime-error" : "compile-error");
    EXPECT_EQ(verdict.dump(), ExpectedVerdict(row).dump())
        << row["name"] << ": " << (result ? "" : result.error().message);
  }
  EXPECT_GT(rows, 0);
}

}  // namespace
}  // namespace berth::cel
