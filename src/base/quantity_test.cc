#include "base/quantity.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <random>

#include "base/decimal.h"

namespace berth {
namespace {

using Format = Quantity::Format;

Quantity Parsed(std::string_view text) { return Quantity::Parse(text).value(); }

TEST(Quantity, ParsesAndSpellsForPeople) {
  const std::map<std::string, std::string> cases = {
      {"0.25", "250m"},
      {"-2.5k", "-2500"},
      {"40960Mi", "40Gi"},
      {"3Ki", "3072"},
      {"2e6", "2M"},
      {"1e-2000000000", "1n"},
      {"0e2000000000", "0"},
      {"1e2000000000", "9223372036854775807"},
      {"-99Ei", "-9223372036854775807"},
      {"2.00000000000000000000000000000000000000000000000001", "2000000001n"},
  };
  for (const auto& [text, spelling] : cases) EXPECT_EQ(Parsed(text).ToString(), spelling) << text;
}

TEST(Quantity, RefusesOtherSyntax) {
  for (const char* text : {"", "2 ", "2K", "2GB", "two", "2e", "2e+", "2e99999999999", "2..", "+-2"}) {
    EXPECT_FALSE(Quantity::Parse(text)) << text;
  }
}

TEST(Quantity, RoundsAwayFromZeroAndSaturates) {
  EXPECT_EQ(Parsed("1001m").Value(), 2);
  EXPECT_EQ(Parsed("-1n").MilliValue(), -1);
  EXPECT_EQ(Parsed("4Ei").MilliValue(), INT64_MAX);
  EXPECT_EQ(Parsed("250m").Times(6), Quantity::Millis(1500));
  EXPECT_EQ(Parsed("4Ei").Times(INT64_MIN), Quantity::Units(-INT64_MAX));
}

TEST(Quantity, EverySpellingParsesBack) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 2000; ++i) {
    const auto number = static_cast<int64_t>(random() % 20'000) - 10'000;
    const Quantity quantity = (i % 2 == 0 ? Quantity::Nanos(number) : Quantity::Units(number)).Times(1L << (i % 45));
    for (const Format format : {Format::kDecimalSi, Format::kBinarySi, Format::kDecimalExponent}) {
      ASSERT_EQ(Parsed(quantity.ToString(format)), quantity) << quantity.ToString(format);
    }
  }
}

void ExpectAgreement(const nlohmann::json& row) {
  const std::string input = row["input"];
  SCOPED_TRACE(input);
  const Result<Decimal> written = Decimal::Parse(input);
  ASSERT_EQ(written.has_value(), row["valid"].get<bool>());
  if (!written) return;
  const std::map<std::string, Format> formats = {{"DecimalSI", Format::kDecimalSi},
                                                 {"BinarySI", Format::kBinarySi},
                                                 {"DecimalExponent", Format::kDecimalExponent}};
  EXPECT_EQ(written->format, formats.at(row["format"]));
  EXPECT_EQ(written->AsInteger().has_value(), row["isInteger"].get<bool>());
  EXPECT_TRUE(written->DigitsAt(-9) == Decimal::Parse(row["exact"].get<std::string>())->DigitsAt(-9));

  const Quantity quantity = Parsed(input);
  if (quantity.nanos() != written->DigitsAt(-9)) {
    EXPECT_EQ(quantity, Quantity::Units(written->digits < 0 ? -INT64_MAX : INT64_MAX));
    return;
  }
  nlohmann::json got = {
      {"value", std::to_string(quantity.Value())},
      {"milliValue", std::to_string(quantity.MilliValue())},
      {row.contains("reformatted") ? "reformatted" : "canonical", quantity.ToString(written->format)}};
  for (const auto& field : row.value("unreliable", nlohmann::json::array())) got.erase(field.get<std::string>());
  for (const auto& [field, value] : got.items()) EXPECT_EQ(value, row[field]) << field;
}

TEST(Quantity, AgreesWithKubernetes) {
  const char* data = std::getenv("BERTH_TEST_DATA");
  if (data == nullptr) GTEST_SKIP() << "BERTH_TEST_DATA is not set";
  std::ifstream file(std::string(data) + "/dra/quantity.jsonl");
  int rows = 0;
  for (std::string line; std::getline(file, line); ++rows) ExpectAgreement(nlohmann::json::parse(line));
  EXPECT_GT(rows, 0);
}

}  // namespace
}  // namespace berth
