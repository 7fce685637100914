#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>
#include <string>

#include "model/cel/selector.h"

namespace berth::cel {
namespace {

std::string SpellReads(std::string_view expression) {
  const Result<Selector> selector = Selector::Compile(expression);
  if (!selector) return selector.error().message;
  std::string text;
  for (const Read& read : selector->reads()) {
    text += text.empty() ? "" : " ";
    text += read.from == Read::From::kAttributes ? "a:" : "c:";
    text += read.domain.value_or("*") + "/" + read.id.value_or("*");
  }
  return text;
}

TEST(Reads, AreTightForTheUsualForms) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"device.driver == 'd' && device.allowMultipleAllocations", ""},
      {"device.attributes['d'].x && device.attributes.d['x']", "a:d/x"},
      {"has(device.attributes['d'].x) && 'y' in device.capacity['d']", "a:d/x c:d/y"},
      {"device.attributes[?'d'].?x.orValue(false) || device.attributes['e'][?'y'].hasValue()", "a:d/x a:e/y"},
      {"cel.bind(m, device.attributes['d'], cel.bind(n, m, n.x && has(m.y)))", "a:d/x a:d/y"},
      {"cel.bind(d, device, d.attributes[?'d'].optMap(m, m.x).hasValue())", "a:d/x"},
      {"cel.bind(m, device.attributes['d'], [{'y': true}].all(m, m.y) && m.x)", "a:d/x"},
      {"[1].all(n, cel.bind(m, device.attributes['d'], m.x == n))", "a:d/x"},
      {"device.attributes[device.driver].x", "a:*/x"},
      {"device.attributes['d'][device.attributes['e'].key]", "a:e/key a:d/*"},
      {"device.attributes['d'].x && device.attributes['d'].size() > 1", "a:d/*"},
      {"'d' in device.capacity", "c:d/*"},
      {"device.attributes.exists(d, d == 'd')", "a:*/*"},
      {"dyn(device).driver == 'd'", "a:*/* c:*/*"},
  };
  for (const auto& [expression, reads] : cases) EXPECT_EQ(SpellReads(expression), reads) << expression;
}

TEST(Reads, NoteTheStringsThatAValueIsOnlyComparedWith) {
  using Strings = std::optional<std::vector<std::string>>;
  const auto of = [](const std::string& body) {
    return Selector::Compile("cel.bind(m, device.attributes['d'], " + body + ")")->reads().at(0).compared_with;
  };
  EXPECT_EQ(of("has(m.x) && m.x != 'c' && ('a' == m['x'] || m.x in ['d', 'b'])"), Strings({"a", "b", "c", "d"}));
  for (const char* body : {"m.x != 'a' && m.x.startsWith('b')", "m.x < 'b' && m.x != 'a'", "m.x == 1", "m.x == m.y",
                           "m.x == 'a' && m.size() > 1", "device.attributes[device.driver].x == 'a'"}) {
    EXPECT_EQ(of(body), std::nullopt) << body;
  }
}

// Expands a grammar in which a capital after # is a symbol: Bool, Root map, Map of one domain, Domain or Id.
std::string RandomSelector(std::mt19937& random) {
  // The first of each ends the recursion.
  static const std::map<char, std::vector<std::string>> kRules = {
      {'B',
       {"has(#M.x)", "#M.y == #M[#I]", "#I in #M", "#D in #R", "#M.?x.hasValue()", "#R[?#D].y.hasValue()", "(#B || #B)",
        "(#B && !(#B))", "#M.size() > 1", "#M == #M", "#M.exists(k, v, k == #I && #B)", "#R.exists(d, m, has(m.x))",
        "cel.bind(m, #M, #B)", "cel.bind(m, #M, has(m.y))", "#R[?#D].optMap(m, #B).orValue(false)", "has(#R.d)",
        "dyn(#M).x == 1"}},
      {'R',
       {"device.attributes", "dyn(device.capacity)", "cel.bind(r, #R, r)", "cel.bind(v, device, v.attributes)",
        "device.?attributes.value()"}},
      {'M',
       {"m", "#R[#D]", "#R[#D]", "#R.e", "(#B ? #M : #M)", "[#M][0]", "#R[?#D].orValue({})",
        "#R[?#D].optMap(m, #M).value()"}},
      {'D', {"'d'", "'e'", "device.driver", "(#B ? 'd' : 'e')"}},
      {'I', {"'x'", "'y'", "('' + #I)", "(#B ? 'x' : 'z')"}},
  };
  std::string text = "cel.bind(m, device.attributes['d'], #B)";
  for (size_t at = 0, steps = 0; (at = text.find('#')) != std::string::npos; ++steps) {
    const std::vector<std::string>& choices = kRules.at(text[at + 1]);
    text.replace(at, 2, choices[steps > 12 ? 0 : random() % choices.size()]);
  }
  return text;
}

bool IsRead(const Selector& selector, Read::From from, std::string_view domain, std::string_view id) {
  return std::ranges::any_of(selector.reads(), [&](const Read& read) {
    return read.from == from && (!read.domain || read.domain == domain) && (!read.id || read.id == id);
  });
}

// What `selector` reads comes from `shared`, and everything else from `own`.
Device RandomDevice(const Selector& selector, std::mt19937 shared, std::mt19937& own) {
  Device device{.driver = shared() % 2 == 0 ? "d" : "e"};
  for (const std::string_view domain : {"d", "e"}) {
    for (const std::string_view id : {"x", "y", "z"}) {
      const auto attribute = (IsRead(selector, Read::From::kAttributes, domain, id) ? shared : own)() % 4;
      if (attribute < 2) device.attributes.push_back({domain, id, static_cast<int64_t>(attribute)});
      const auto capacity = (IsRead(selector, Read::From::kCapacity, domain, id) ? shared : own)() % 4;
      if (capacity < 2) device.capacity.push_back({domain, id, capacity == 0 ? "1" : "2"});
    }
  }
  std::ranges::shuffle(device.attributes, own);
  return device;
}

std::string Verdict(const Selector& selector, const Device& device) {
  const Result<bool> result = selector.Matches(device);
  if (!result) return result.error().message;
  return *result ? "true" : "false";
}

TEST(Reads, DevicesThatAgreeOnThemGetTheSameResult) {
  std::mt19937 random(1);
  std::map<std::string, int> verdicts;
  for (int i = 0; i < 1000; ++i) {
    const std::string text = RandomSelector(random);
    const Result<Selector> selector = Selector::Compile(text);
    ASSERT_TRUE(selector) << text << ": " << selector.error().message;
    for (int pair = 0; pair < 8; ++pair) {
      const std::mt19937 shared(random());
      const std::string verdict = Verdict(*selector, RandomDevice(*selector, shared, random));
      ASSERT_EQ(Verdict(*selector, RandomDevice(*selector, shared, random)), verdict) << text;
      ++verdicts[verdict];
    }
  }
  EXPECT_GT(verdicts["true"], 1000);
  EXPECT_GT(verdicts["false"], 1000);
}

}  // namespace
}  // namespace berth::cel
