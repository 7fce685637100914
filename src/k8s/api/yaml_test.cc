#include "k8s/api/yaml.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>
#include <string>
#include <utility>
#include <vector>

#include "k8s/api/encode.h"
#include "k8s/api/json.h"

namespace berth::api {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;
using TextCases = std::vector<std::pair<std::string, std::string>>;

// The documents as JSON with a blank between them, or the error.
std::string Converted(std::string_view text) {
  const Result<Documents> read = ParseDocuments(text, "f");
  if (!read) return read.error().message;
  std::string json;
  for (const Document& document : read->documents) json += (json.empty() ? "" : " ") + document.json;
  return json;
}

TEST(Yaml, ResolvesScalarsAsKubectlDoes) {
  const TextCases cases = {
      {"y", "true"},
      {"On", "true"},
      {"NO", "false"},
      {"oN", R"("oN")"},
      {"'yes'", R"("yes")"},
      {"~", "null"},
      {"", "null"},
      {"0644", "420"},
      {"0o644", "420"},
      {"0x1f", "31"},
      {"-0b11", "-3"},
      {"1_000", "1000"},
      {"08", "8"},
      {"1e3", "1000"},
      {"1.10", "1.1"},
      {".5", "0.5"},
      {"+7", "7"},
      {"0x", R"("0x")"},
      {"1e", R"("1e")"},
      {"12:30", R"("12:30")"},
      {"1.2.3", R"("1.2.3")"},
      {"80Gi", R"("80Gi")"},
      {"!!str 1", R"("1")"},
      {"!!int '1'", "1"},
      {"2024-01-02", R"("2024-01-02")"},
      {"1e999", R"("1e999")"},
      {"|\n  a\n", R"("a\u000a")"},
  };
  for (const auto& [yaml, json] : cases) EXPECT_EQ(Converted("k: " + yaml), R"({"k":)" + json + "}") << yaml;
}

TEST(Yaml, ReadsWhatKubectlReads) {
  const TextCases cases = {
      {"on: 1\n0x10: 2", R"({"16":2,"true":1})"},
      {"\xef\xbb\xbf"
       "a: 1\r\n--- # next\r\nb: 2\r\n",
       R"({"a":1} {"b":2})"},
      {std::string("\xff\xfe"
                   "a\0:\0 \0\x3d\xd8\x00\xde",
                   12),
       "{\"a\":\"\xf0\x9f\x98\x80\"}"},
      {std::string("\xfe\xff\0a\0:\0 \0\xe9", 10), "{\"a\":\"\xc3\xa9\"}"},
      {"---\n# nothing\n---\nnull\n---\na: 1\n...\n---\n", R"({"a":1})"},
      {"{\"a\":1}{\"b\":[]}\n\t{\"c\":\"\\ud83d\\ude00\\/\"}", "{\"a\":1} {\"b\":[]} {\"c\":\"\xf0\x9f\x98\x80/\"}"},
      {"{a: b}\n---\n{\"c\": 1,}", R"({"a":"b"} {"c":1})"},
      {"a: &x {k: 1}\nb: *x", R"({"a":{"k":1},"b":{"k":1}})"},
      {"{k: 0, j: 0, <<: [{k: 1, j: 1}, {k: 2, i: 2}], j: 3}", R"({"i":2,"j":3,"k":1})"},
      {"'<<': 1", R"({"<<":1})"},
  };
  for (const auto& [yaml, json] : cases) EXPECT_EQ(Converted(yaml), json) << yaml;
}

TEST(Yaml, GivesTheLineAndCauseOfAnError) {
  std::string bomb = "a0: &a0 [xxxxxxxx]\n";
  for (int i = 1; i < 40; ++i) {
    const std::string alias = "*a" + std::to_string(i - 1);
    bomb += "a" + std::to_string(i) + ": &a" + std::to_string(i) + " [" + alias + ", " + alias + "]\n";
  }
  const TextCases cases = {
      {"a: 1\n---\nb:\n\tc: 1", "f:4: invalid YAML"},
      {"b:\n\tc: 1", "not tabs"},
      {"a: 'open\nb: 1", "from line 1"},
      {"a:\u00a01\nb: 2", "; line 1 has a no-break space"},
      {"```yaml\na: 1\n```", "; line 1 is a Markdown fence"},
      {"// Saved today.\n{\n\"a\": 1}", "; // on line 1 does not start a comment"},
      {"a: 1\n--- b", "f:2: only a comment"},
      {"a: 1\nb: -.inf", "f:2: -.inf is not a finite"},
      {"~: 1", "f:1: a key cannot be null"},
      {"a: {{ .Values.a }}", "template"},
      {"a: &x 1\n---\nb: *x", "f:3: no anchor &x"},
      {"a: &x [*x]", "contains itself"},
      {"<<: 1", "needs a mapping"},
      {"a: 1\nb: \xe9", "f:2: the file is not text"},
      {"a: 1\nb: \x01", "f:2: invalid YAML"},
      {"\xff\xfe"
       "a",
       "not UTF-16"},
      {"{\"a\": 1,\n \"b\": 2\n \"c\": 3}", "f:3: invalid JSON: expected ',' or '}'"},
      {std::string(100'000, '['), "nested more than"},
      {"{\"a\":" + std::string(100'000, '['), "nested more than"},
      {bomb, "aliases expand to more than 32 MiB"},
  };
  for (const auto& [yaml, error] : cases) EXPECT_THAT(Converted(yaml), HasSubstr(error));
}

std::string Repeated(std::string_view text, size_t count) {
  std::string result;
  while (count-- > 0) result += text;
  return result;
}

TEST(Yaml, BoundsHowManyValuesAFileHas) {
  const TextCases cases = {
      {Repeated("---\n", 1'000'000), "f:1000000: the file has more than 1000000 documents"},
      {"{\"a\":\n[" + Repeated("0,", 1'000'000) + "0]}", "f:2: a list or mapping has more than 1000000 entries"},
  };
  for (const auto& [text, error] : cases) EXPECT_EQ(Converted(text), error);
  EXPECT_EQ(ParseDocuments(Repeated("a: 1\n", 1000), "f")->warnings.size(), 100U);
}

TEST(Yaml, WarnsOfADuplicateKeyAndKeepsTheLast) {
  for (const char* text : {"a: 1\nb: 2\na: 3", "{\"a\": 1,\n\"b\": 2,\n\"a\": 3}",
                           "{\"a\": 1,\n\"b\": 2,\n\"a\": 3} # Not JSON after all."}) {
    EXPECT_EQ(Converted(text), R"({"a":3,"b":2})");
    EXPECT_THAT(ParseDocuments(text, "f")->warnings, ElementsAre(StartsWith(R"(f:3: the key "a")")));
  }
  EXPECT_THAT(ParseDocuments("<<: {a: 1}\na: 2", "f")->warnings, ElementsAre());
}

TEST(Yaml, FindsTheLineOfAPath) {
  const Document document = ParseDocuments("x: 1\n---\na:\n- b: 1\n- b:\n    c: 1\n    c.d/e: 2\n", "f")->documents[1];
  EXPECT_EQ(document.LineOf(""), 3);
  EXPECT_EQ(document.LineOf("a[0].b"), 4);
  EXPECT_EQ(document.LineOf("a[1].b.c"), 6);
  EXPECT_EQ(document.LineOf("a[1].b.c.d/e"), 7);
  EXPECT_EQ(document.LineOf("a[1].missing"), 5);
  EXPECT_EQ(document.LineOf("a[9]"), 3);
}

TEST(Yaml, DamagedTextGivesValidJsonOrAnError) {
  const std::vector<std::string> samples = {
      "a: &x\n  b: [1, 0x2, 'c']\n  d: |\n    e\nf: {<<: *x}\n---\n- \"\\u00e9\"\n",
      R"({"a": [1.5e3, -0, true, null], "b": {"c": "\ud83d\ude00"}})"};
  const std::string_view noise = "{}[]:,&*!|>'\"\\#-\n\t 0e.\xc3";
  std::mt19937 random(1);
  JsonParser parser;
  for (int round = 0; round < 5000; ++round) {
    std::string text = samples[round % samples.size()];
    for (int edit = 0; edit < 2; ++edit) text[random() % text.size()] = noise[random() % noise.size()];
    const Result<Documents> read = ParseDocuments(text, "f");
    if (!read) {
      EXPECT_THAT(read.error().message, StartsWith("f:"));
      continue;
    }
    for (const Document& document : read->documents) EXPECT_TRUE(parser.Parse(document.json)) << text;
  }
}

template <typename Read>
std::string ErrorOf(Read read) {
  try {
    read();
  } catch (const FieldError& error) {
    return error.what();
  }
  return "no error";
}

TEST(Json, ReadsValuesAndAbsence) {
  JsonParser parser;
  const Json json = *parser.Parse(R"({"n": null, "i": 3.0, "q": 0.1, "s": " 1Gi", "l": ["a", "b"], "o": {"k": [1]}})");
  EXPECT_FALSE(json["n"]);
  EXPECT_EQ(json["none"]["deeper"].Int(7), 7);
  EXPECT_EQ(Json()["a"].String("b"), "b");
  EXPECT_EQ(json["i"].Int(), 3);
  EXPECT_EQ(json["q"].AsQuantity(), Quantity::Millis(100));
  EXPECT_EQ(json["s"].AsQuantity(), Quantity::Units(1 << 30));
  EXPECT_THAT(json["l"].Strings(), ElementsAre("a", "b"));
  EXPECT_EQ(json["o"].Dump(), R"({"k":[1]})");
}

TEST(Json, NamesThePathOfAnError) {
  JsonParser parser;
  const Json json = *parser.Parse(R"({"a": {"z": 1}, "b": [{"c": 1}, {"c": 1.5, "d": 1e30}, {"c": 1}], "e": 1})");
  const Json item = json["b"].Items()[1];
  EXPECT_EQ(ErrorOf([&] { (void)item["c"].Int(); }), "b[1].c: expected an integer, found the number 1.5");
  EXPECT_EQ(ErrorOf([&] { (void)item["d"].Int(); }), "b[1].d: the number is too large");
  EXPECT_EQ(ErrorOf([&] { item["x"].Reject("is required"); }), "b[1].x: is required");
  EXPECT_EQ(ErrorOf([&] { json["b"]["x"]; }), "b: expected a mapping, found a list");
  EXPECT_EQ(ErrorOf([&] { (void)json.Items(); }), "expected a list, found a mapping");
}

TEST(Json, ReadsWhatOnlyGoWouldAccept) {
  const std::string deep = std::string(5000, '[') + std::string(5000, ']');
  JsonParser parser;
  for (const std::string& value :
       {std::string("1e999"), std::string(40, '9'), std::string(R"("\ud800\\ud800")"), std::string("\"\xff\""), deep}) {
    const Result<Json> json = parser.Parse(R"({"opaque": )" + value + R"(, "name": "a\"1e999"})");
    ASSERT_TRUE(json) << json.error().message;
    EXPECT_EQ((*json)["name"].View(), "a\"1e999");
  }
  for (const char* text : {"", "{", "[01]", "[1e]", R"(["\x"])", "{} {}"}) EXPECT_FALSE(parser.Parse(text)) << text;
}

TEST(Json, QuotesAnyBytes) { EXPECT_EQ(Quote("a\"\\\n\xc3\xa9\xff"), "\"a\\\"\\\\\\u000a\xc3\xa9\xef\xbf\xbd\""); }

}  // namespace
}  // namespace berth::api
