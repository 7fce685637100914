#include "model/cel/selector.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>
#include <string>
#include <utility>

namespace berth::cel {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

using Table = std::initializer_list<std::pair<std::string, std::string>>;

Device Accelerator() {
  return {.driver = "acme.io",
          .attributes = {{"acme.io", "model", std::string_view("Rocket X2")},
                         {"acme.io", "cores", int64_t{48}},
                         {"acme.io", "ecc", true},
                         {"acme.io", "firmware", Device::Version{"2.11.0-beta.3+x"}},
                         {"acme.io", "broken", Device::Version{"2"}},
                         {"acme.io", "lanes", std::monostate()},
                         {"bus.io", "slot", int64_t{7}}},
          .capacity = {{"acme.io", "memory", "24Gi"}}};
}

// "true", "false", or the phase that failed and its message. In `expression`, @ is short for the driver's attributes.
std::string Outcome(std::string expression) {
  for (size_t at = 0; (at = expression.find('@')) != std::string::npos;) {
    expression.replace(at, 1, "device.attributes['acme.io']");
  }
  const Result<Selector> selector = Selector::Compile(expression);
  if (!selector) return "compile: " + selector.error().message;
  const Result<bool> result = selector->Matches(Accelerator());
  if (!result) return "run: " + result.error().message;
  return *result ? "true" : "false";
}

void ExpectTrue(std::initializer_list<const char*> expressions) {
  for (const char* expression : expressions) EXPECT_EQ(Outcome(expression), "true") << expression;
}

void ExpectErrors(const std::string& phase, Table table) {
  for (const auto& [expression, cause] : table) {
    EXPECT_THAT(Outcome(expression), AllOf(StartsWith(phase), HasSubstr(cause))) << expression.substr(0, 200);
  }
}

std::string Repeat(std::string_view text, int count) {
  std::string result;
  while (count-- > 0) result += text;
  return result;
}

TEST(Selector, SeesTheDevice) {
  EXPECT_EQ(Outcome("@.cores > 64"), "false");
  ExpectTrue({
      "device.driver == 'acme.io' && !device.allowMultipleAllocations",
      "@.ecc",
      "@.model == 'Rocket X2' && @['cores'] == 48u && @.cores != '48' && @.cores.includes(48)",
      "@.firmware.minor() == 11 && device.capacity['acme.io'].memory == quantity('24576Mi')",
      "has(@.ecc) && !has(@.fan) && 'lanes' in @ && @.?fan.orValue(3) == 3",
      "device.attributes['none.io'] == {} && !('none.io' in device.attributes)",
      "device.attributes.map(d, d) == ['acme.io', 'bus.io']",
  });
}

TEST(Selector, HasTheCoreLanguage) {
  ExpectTrue({
      "2 + 3 * 4 - 10 / 3 % 2 == 13 && -9 / 2 == -4 && 0x10u == 16u && 25e-1 == 2.5 // comment",
      "-9223372036854775808 < 0 && 18446744073709551615u > 9223372036854775807 && 1 < 1.25",
      R"('\u00e9\x41\101' == "éAA" && r'\n' == '\\n' && '''a'b''' == "a'b" && size(b'\xffé') == 3)",
      "(@.fan || true) && !(@.fan && false) && (@.ecc ? 1 : 1 / 0) == 1",
      "[3, 4][1] == 4 && [3, 4][dyn(1u)] == 4 && {'k': [1]}.k == [1] && {2: 'b', 1: 'a'} == {1: 'a', 2: 'b'}",
      "[[], [1]].size() == 2 && [] + [1] == [1] && dyn(2.0) in {2: true} && {1: 1, 1: 2}[1] == 2",
      "[0, 4].exists(n, 8 / n == 2) && ![0, 4].all(n, 8 / n == 1) && [1, 2].exists_one(n, n > 1)",
      "[1, 2, 3].filter(n, n > 1).map(n, n < 3, n * n) == [4] && [7].all(i, n, i == 0 && n == 7)",
      "{'a': 2}.transformMap(k, n, n * 2) == {'a': 4} && ['x'].transformMapEntry(i, s, {s: i}) == {'x': 0}",
      "cel.bind(n, 2, cel.bind(n, n + 1, n == 3) && n == 2) && cel.bind(unused, @.fan, true)",
      "int('+12') == 12 && uint(2.7) == 2u && double('1e2') == 100.0 && bool('T') && string(b'a') == 'a'",
      "string(1e6) == '1e+06' && string(0.25) == '0.25' && type(@.cores) == int && type(1) != type(1u)",
      "type(duration('1s')) == google.protobuf.Duration && optional.none() != null",
      "{'a': {'b': 1}}.?a.c == optional.none() && [5][?0].optMap(n, n + 1).value() == 6 && [?@.?fan].size() == 0",
      "optional.ofNonZeroValue(0.0).or(optional.of(1.0)).hasValue() && [[1].last(), [2].first()].unwrapOpt() == [1, 2]",
  });
}

TEST(Selector, HasStringsAndLists) {
  ExpectTrue({
      "@.model.lowerAscii().startsWith('rocket') && 'añb'.charAt(1) == 'ñ' && 'añb'.substring(1, 2) == 'ñ'",
      "'añana'.indexOf('a', 1) == 2 && 'añana'.lastIndexOf('a', 3) == 2 && '\\u2003a '.trim() == 'a'",
      "'añ'.replace('', '.') == '.a.ñ.' && 'aaa'.replace('a', 'b', 2) == 'bba' && ''.replace('', 'x') == 'x'",
      "'añb'.split('', 2) == ['a', 'ñb'] && 'a::b::'.split('::').join('/') == 'a/b/'",
      "strings.quote('\\t') == r'\"\\t\"'",
      "'%s %d %x %.1f%%'.format([true, -3, 'hi', 1234.56]) == 'true -3 6869 1,234.6%'",
      R"('%s'.format([[1, 'a', {2: null}]]) == '[1, "a", {2:null}]' && '%e'.format([0.5]).endsWith('10⁻⁰¹'))",
      R"(@.model.matches(r'X\d$') && @.model.find('[a-z]+') == 'ocket' && 'é'.matches(r'^\pL{1,50}$'))",
      "'baañ'.findAll('a*') == ['', 'aa', ''] && 'a1b2'.findAll('[0-9]', 1) == ['1'] && 'ab'.matches('a' + 'b')",
      "[2, 9, 4].max() == 9 && [0.5].filter(x, false).sum() == 0.0 && ['b', 'a'].sort().isSorted()",
      "[1, 2, 1].lastIndexOf(1) == 2 && [[1, 1], [2]].flatten().distinct().reverse() == [2, 1]",
      "lists.range(5).slice(1, 4).sortBy(n, -n) == [3, 2, 1] && sets.equivalent([1, 2], [2, 1, 1])",
      "sets.contains([1, 2], [2]) && !sets.contains([2], [1, 2]) && sets.intersects([1, 2], [2, 3])",
  });
}

TEST(Selector, HasTheKubernetesTypes) {
  ExpectTrue({
      "quantity('1e90').isGreaterThan(quantity('1n')) && quantity('-1e90').isLessThan(quantity('-1e89'))",
      "quantity('3k').sub(1).asInteger() == 2999 && !quantity('3000m').isInteger() && sign(quantity('-2')) == -1",
      "quantity('1Ki').add(quantity('500m')).asApproximateFloat() == 1024.5 && !isQuantity('1KB')",
      "@.firmware.isLessThan(semver('2.11.0')) && @.firmware.isGreaterThan(semver('2.11.0-beta'))",
      "@.firmware == semver('2.11.0-beta.3') && semver('v3.04', true) == semver('3.4.0')",
      "['1.2.3-', '1.2.3+', '1..3', '1.2.3.4', '1.2.3-a..b', ''].all(v, !isSemver(v))",
      "cel.bind(u, url('HTTP://[::1]:80/é?a=b+c&a#f'), u.getScheme() == 'http' && u.getHostname() == '::1')",
      "cel.bind(u, url('x://h:80/é?a=b+c&a#f'), u.getEscapedPath() == '/%C3%A9' && u.getQuery().a == ['b c', ''])",
      "['x://a b', 'x://h:p', '/%zz', ':a', 'x://[::1'].all(u, !isURL(u)) && url('/a').getPort() == ''",
      "['::', '1::', '::102:304', '1:0:2::3:4', '1::2:0:0:3:4', '1:2:3:4:5:6:0:8'].all(a, ip.isCanonical(a))",
      "ip('ff12::1').isLinkLocalMulticast() && !ip('255.255.255.255').isGlobalUnicast() && !isIP('1.2.3')",
      "string(cidr('198.51.100.200/25').masked()) == '198.51.100.128/25' && !cidr('::/0').containsIP('192.0.2.1')",
      "cidr('fd00::/8').containsCIDR('fd12::/16') && !isCIDR('10.0.0.0/08') && !isCIDR('10.0.0.0')",
      "!format.qualifiedName().validate('a.io/B_c').hasValue() && format.qualifiedName().validate('a/b/c').hasValue()",
      "format.named('uuid').value().validate('0').value().size() == 1 && format.byte().validate('a===').hasValue()",
      "string(timestamp('1969-12-31T23:59:59.5Z') + duration('-1.25s')) == '1969-12-31T23:59:58.25Z'",
      "timestamp(0).getFullYear('-00:30') == 1969 && timestamp(0).getDayOfWeek() == 4",
      "duration('2h').getMinutes() == 120",
  });
}

TEST(Selector, ExplainsWhatDoesNotCompile) {
  ExpectErrors("compile", {
                              {"true &&\n 'é' == nope", "line 2, column 9: undeclared name \"nope\""},
                              {"", "expected a value but found the end"},
                              {"true true", "expected an operator"},
                              {"[1, 2", "expected \"]\""},
                              {"a = 1", "unexpected character \"=\""},
                              {"'abc", "no closing quote"},
                              {R"('\d' == '')", "invalid escape"},
                              {R"('\ud800' == '')", "invalid escape"},
                              {"'\xff' == ''", "not valid UTF-8"},
                              {"1e999 > 0.0", "out of range"},
                              {"while", "reserved word"},
                              {"has(device)", "has() takes a field"},
                              {"[1].all(1, true)", "the name of a variable"},
                              {"[1].all(n, n, true)", "different names"},
                              {"device.uuid == ''", "device has no field \"uuid\""},
                              {"device.driver.shout()", "undeclared function \".shout\""},
                              {"device.capacity['a'].b > 1", "no overload of > takes (quantity, int)"},
                              {"[1, 2u] == []", "expected int but found uint"},
                              {"@.model.all(c, true)", "expected a list or a map but found any"},
                              {"[[1]].sortBy(l, l) == []", "a key that can be ordered"},
                              {"@.cores + 1", "the result must be bool, not int"},
                              {"@.model.matches('[')", "not a valid regular expression"},
                              {"uint(-1) == 0u", "-1 cannot be converted to uint"},
                              {"'%d %d'.format([1]) == ''", "one value for each"},
                              {"'%f'.format([1]) == ''", "%f cannot format int"},
                          });
}

TEST(Selector, ExplainsWhatFailsOnADevice) {
  ExpectErrors("run", {
                          {"@.fan", "no such key: fan"},
                          {"@.fan || false", "no such key: fan"},
                          {"@.model", "the result must be bool, not string"},
                          {"@.lanes == 1", "\"lanes\" is of an unsupported kind"},
                          {"@.broken.major() == 2", "\"2\" is not a semantic version"},
                          {"@.firmware == '2.11.0'", "no overload of == takes (semver, string)"},
                          {"@.model > 1", "no overload of > takes (string, int)"},
                          {"@.cores * 9223372036854775807 > 0", "overflow"},
                          {"-9223372036854775808 % -1 == 0", "overflow"},
                          {"1u % 0u == 0u", "division by zero"},
                          {"[1][@.cores] == 1", "the index 48 is out of range"},
                          {"0.0 / 0.0 < 1.0", "NaN"},
                          {"[@.cores, @.model].max() == 1", "cannot be ordered"},
                          {"[@.model, @.cores].join() == ''", "no string"},
                          {"[1, 1].transformMapEntry(i, n, {n: i}) == {}", "same key"},
                          {"{[1]: 2}.size() == 1", "a map cannot have the key"},
                          {"quantity('1e90').add(1) == quantity('1')", "more than 37 digits"},
                          {"timestamp(0).getHours('Europe/Oslo') == 1", "not UTC or an offset"},
                          {"timestamp('9999-12-31T23:59:59Z') + duration('1s') > timestamp(0)", "out of range"},
                      });
}

TEST(Selector, LimitsLengthAndNesting) {
  EXPECT_EQ(Outcome("true" + Repeat(" ", 10236)), "true");
  EXPECT_EQ(Outcome(Repeat("(", 240) + "true" + Repeat(")", 240)), "true");
  EXPECT_EQ(Outcome(Repeat("1>2||", 2000) + Repeat("!", 200) + "true"), "true");
  ExpectErrors("compile", {
                              {"true" + Repeat(" ", 10237), "longer than 10240 bytes"},
                              {Repeat("(", 10000), "nested"},
                              {Repeat("[", 10000), "nested"},
                              {Repeat("{", 10000), "nested"},
                              {Repeat("a(", 5000), "nested"},
                              {Repeat("1+", 5000) + "1", "nested"},
                              {"device" + Repeat(".a", 5000), "nested"},
                              {Repeat("a?b:", 2500), "nested"},
                              {"[1]" + Repeat(".map(x, {x: x})", 40) + " == []", "nested"},
                          });
  const std::string wrap = ".map(x, dyn(" + Repeat("[", 100) + "x" + Repeat("]", 100) + "))";
  ExpectErrors("run", {{"[1]" + Repeat(wrap, 30) + " == []", "nested"}});
}

TEST(Selector, LimitsTimeAndMemory) {
  EXPECT_EQ(Outcome("lists.range(300).all(a, lists.range(300).all(b, a + b >= 0))"), "true");
  const std::string wide = "['0123456789']" + Repeat(".map(s, s + s)", 14) + "[0]";
  const std::string shared = "[dyn(1)]" + Repeat(".map(x, dyn([x, x]))", 60);
  for (const std::string& expression : {
           Repeat("lists.range(100).all(n, ", 4) + "true))))",
           std::string("lists.range(9223372036854775807).size() > 0 || true"),
           std::string("lists.range(5000).distinct() == []"),
           "['a']" + Repeat(".map(s, s + s)", 60) + " == []",
           "[[1]]" + Repeat(".map(l, l + l)", 60) + " == []",
           "cel.bind(s, " + wide + ", s.replace('', s) == '')",
           "cel.bind(s, " + wide + ", s.split('').join(s) == '')",
           "cel.bind(s, " + wide + ", s.findAll('0') == [])",
           "cel.bind(s, " + wide + ", lists.range(999).transformMap(i, n, s) == {} || {s: 1}.all(k, k.contains(s)))",
           "cel.bind(l, " + shared + ", l == l)",
           "cel.bind(l, " + shared + ", l.flatten(99) == [])",
           "cel.bind(l, " + shared + ", '%s'.format([l]) == '')",
       }) {
    ExpectErrors("run", {{expression, "cost limit"}});
  }
}

// Random expressions, some of them damaged, reach the corners of the parser, the checker and the libraries.
TEST(Selector, AnswersWhateverItIsGiven) {
  const std::vector<std::string> operands = {"@.cores",
                                             "@.model",
                                             "@.firmware",
                                             "@",
                                             "device",
                                             "[]",
                                             "[1, 2]",
                                             "{}",
                                             "['a']",
                                             "-1",
                                             "2u",
                                             "0.5",
                                             "''",
                                             "'%s'",
                                             "b'\\xff'",
                                             "null",
                                             "true",
                                             "@.?ecc",
                                             "optional.none()",
                                             "quantity('1')",
                                             "timestamp(0)",
                                             "duration('1s')",
                                             "cidr('::/0')",
                                             "url('/')"};
  const std::vector<std::string> forms = {"$ + $",
                                          "$ % $",
                                          "$ < $",
                                          "$ == $",
                                          "$ in $",
                                          "$[$]",
                                          "$[?$]",
                                          "$.x",
                                          "has($.x)",
                                          "[$, ?$]",
                                          "{$: $}",
                                          "{?$: $}",
                                          "$ ? $ : $",
                                          "$ || $",
                                          "-$",
                                          "$.all(x, $)",
                                          "$.map(x, $, x)",
                                          "$.sortBy(x, $)",
                                          "$.transformMapEntry(k, x, $)",
                                          "$.orValue($)",
                                          "$.optFlatMap(x, $)",
                                          "$.format([$])",
                                          "$.split($, $)",
                                          "$.substring($)",
                                          "$.findAll($)",
                                          "$.sum()",
                                          "$.sort()",
                                          "$.flatten()",
                                          "$.join()",
                                          "$.unwrapOpt()",
                                          "string($)",
                                          "int($)",
                                          "$.add($)",
                                          "$.getHours($)",
                                          "$.containsIP($)",
                                          "$.indexOf($)"};
  std::mt19937 random(1);
  int evaluated = 0;
  for (int i = 0; i < 4000; ++i) {
    std::string text = forms[random() % forms.size()];
    for (size_t at = 0; (at = text.find('$')) != std::string::npos;) {
      const std::string& part =
          random() % 5 == 0 ? forms[random() % forms.size()] : operands[random() % operands.size()];
      text.replace(at, 1, (random() % 4 == 0 ? "(" : "dyn(") + part + ")");
    }
    if (random() % 8 == 0) text.erase(random() % text.size(), 1);
    const std::string outcome = Outcome("type(" + text + ") != null_type");
    ASSERT_THAT(outcome, testing::MatchesRegex("true|false|run: .+|compile: line 1, column [0-9]+: .+")) << text;
    evaluated += outcome == "true" ? 1 : 0;
  }
  EXPECT_GT(evaluated, 200) << "too few expressions get as far as the libraries";
}

}  // namespace
}  // namespace berth::cel
