#include "tools/simulate/csv.h"

#include <string>

#include "base/check.h"
#include "fuzz/targets.h"

namespace berth::fuzz {
namespace {

void ExpectNameToReadBack(const std::string& name) {
  // Writing defuses a formula.
  if (name.find_first_of("=+-@") == 0) return;
  std::string table = "n,name\n";
  simulate::AppendCsvRow(table, {"1", name});
  std::string found;
  const Result<> read = simulate::ParseCsv(table, "f", {.required = {"n", "name"}},
                                           [&](const simulate::CsvRow& row) { found = row.Name("name"); });
  Check(read && found == name, "a name that is written reads back equal");
}

}  // namespace

void FuzzCsv(std::string_view input) {
  constexpr int64_t kMost = 1'000'000'000;
  StringTable<int> names;
  const simulate::CsvColumns columns{.required = {"name", "gpu_num"}, .optional = {"time"}};
  const Result<> read = simulate::ParseCsv(input, "f", columns, [&](const simulate::CsvRow& row) {
    ExpectNameToReadBack(row.UniqueName("name", names));
    const int64_t count = row.Integer("gpu_num", 0, kMost);
    const double time = row.Has("time") ? row.Number("time", 0, kMost) : 0;
    Check(count >= 0 && count <= kMost && time >= 0 && time <= kMost, "a number is within its bounds");
  });
  Check(read || read.error().message.starts_with("f:"), "an error names the file");
}

}  // namespace berth::fuzz
