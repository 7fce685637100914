#include "tools/simulate/csv.h"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <vector>

#include "tools/simulate/spelling.h"

namespace berth::simulate {
namespace {

using namespace std::string_literals;
using ::testing::HasSubstr;

// Each row as "line:name=count ", or the error.
std::string RowsIn(std::string_view bytes) {
  std::string rows;
  StringTable<int> names;
  const Result<> read =
      ParseCsv(bytes, "t.csv", {.required = {"name", "gpu_num"}, .optional = {"gpu_spec"}}, [&](const CsvRow& row) {
        const std::string name = row.UniqueName("name", names);
        rows += fmt::format("{}:{}={} ", row.line(), name, row.Integer("gpu_num", 0, 10'000));
      });
  return read ? rows : read.error().message;
}

std::string InUtf16(std::string_view ascii) {
  std::string bytes = "\xff\xfe";
  for (const char each : ascii) bytes += {each, '\0'};
  return bytes;
}

TEST(Csv, ReadsTablesAsPeopleSaveThem) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"name,gpu_num\na,1\nb,2", "2:a=1 3:b=2 "},
      {"\xef\xbb\xbfname,gpu_num\r\na,1\r\n", "2:a=1 "},
      {"name,gpu_num\ntotal,1\nb,2\nTotal:,3\n,\n", "2:total=1 3:b=2 "},
      {"name,gpu_num\n# a,1\n#7,2\n# Say, \"why", "3:#7=2 "},
      {"name,gpu_num\ra,1\rb,2\r", "2:a=1 3:b=2 "},
      {InUtf16("name\tgpu_num\r\na\t1\r\n"), "2:a=1 "},
      {"name,gpu_num\nZoë€,1\n", "2:Zoë€=1 "},
      {"sep=;\n GPU Num ;other;NAME;\n8,0;x, y;a;\n", "3:a=8 "},
      {"A \"title\n\"Jobs, all\n\nname,gpu_num\n\n,\n# note\na,1\nname,gpu_num\nb,2\n", "8:a=1 10:b=2 "},
      {"name,gpu_num\n \"a,\"\"b\"\"\nc\" , \"1,024\"\nd,1e3\n", "2:a,\"b\"\nc=1024 4:d=1000 "},
  };
  for (const auto& [bytes, rows] : cases) EXPECT_EQ(RowsIn(bytes), rows);
}

TEST(Csv, SaysWhereAndWhyATableIsBad) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {" \n", "t.csv: the file is empty"},
      {"PK\x03\x04", "t.csv: the file is a workbook"},
      {"n\0a\0"s, "t.csv: line 1 is not text"},
      {"name,gpu_num\rZo\xeb\x80,1\r", "t.csv: line 2 is not text in UTF-8"},
      {"a,1\n", "t.csv:1: no header row names the columns name, gpu_num"},
      {"Jobs\nname,gpus\n", "t.csv:2: the header lacks gpu_num"},
      {"name,gpu_num,Name\n", "t.csv:1: column name: the header has it twice"},
      {"name,gpu_num,GPU Spce\n", "t.csv:1: column GPU Spce: unknown; did you mean gpu_spec?"},
      {"name,gpu_num\na\n", "t.csv:2: column gpu_num: is empty"},
      {"name,gpu_num\na,1,024\n", "t.csv:2: the row has 3 cells and the header 2"},
      {"name,gpu_num\n\"a,1\nb,2\n", "t.csv:2: column 1: a quotation mark is never closed"},
      {"name,gpu_num\n\"a\"b,1\n", "t.csv:2: column 1: text follows"},
      {"name,gpu_num\na,1\na,2\n", "t.csv:3: column name: \"a\" is on line 2 too"},
      {"name,gpu_num\na,1.5\n", "t.csv:2: column gpu_num: \"1.5\" is not a whole number"},
      {"name,gpu_num\na,-1\n", "\"-1\" is not between 0 and 10000"},
      {"name,gpu_num\na,99999999999999999999999\n", "is not between 0 and 10000"},
      {"name;gpu_num\na;1.000\n", "\"1.000\" could have decimals or thousands"},
      {"name,gpu_num\n" + std::string(300, 'a') + ",1\n", "t.csv:2: column name: is longer than 253 bytes"},
      {"name,gpu_num\n" + std::string(2000, ','), "t.csv:2: more than 1000 columns"},
  };
  for (const auto& [bytes, message] : cases) EXPECT_THAT(RowsIn(bytes), HasSubstr(message));
}

TEST(Csv, ReadsNumbersOnlyWhereTheyHaveOneMeaning) {
  const std::vector<std::pair<std::string, double>> cases = {
      {"97,5", 97.5},      {"0,125", 0.125},       {"1.234,5", 1234.5},
      {"1,234.5", 1234.5}, {"1.234.567", 1234567}, {"1 234 567", 1234567},
      {"1'234", 1234},     {"1,2E+06", 1200000},   {"+7", 7}};
  for (const auto& [text, number] : cases) EXPECT_EQ(ReadNumber(text, ';').value_or(-1), number) << text;
  EXPECT_EQ(ReadNumber("1.234", ',').value_or(-1), 1.234);
  for (const char* text : {"1,234", "1.234", "nan", "inf", "1e999", "0x10", "1 2", "12,34,56", "--1", "8 GPUs", "."}) {
    EXPECT_FALSE(ReadNumber(text, ';').has_value()) << text;
  }
}

TEST(Csv, WritesNothingThatASpreadsheetWouldRun) {
  std::string text;
  AppendCsvRow(text, {"a", "", "b,\"c\"", "=1+1", " @x", "-2;y", "3"});
  EXPECT_EQ(text, "a,,\"b,\"\"c\"\"\",'=1+1,' @x,\"'-2;y\",3\n");
}

}  // namespace
}  // namespace berth::simulate
