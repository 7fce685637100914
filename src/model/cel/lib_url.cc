#include <algorithm>
#include <string>
#include <utility>

#include "model/cel/libraries.h"
#include "model/cel/text.h"

namespace berth::cel {
namespace {

// As written, still escaped.
struct UrlParts {
  std::string_view scheme;
  std::string_view user;
  // With the port.
  std::string_view host;
  std::string_view path;
  std::string_view query;
};

bool IsUnreserved(char c) { return IsLetter(c) || IsDigit(c) || IsOneOf(c, "-_.~"); }

bool MadeOfUnreservedOr(std::string_view text, std::string_view others) {
  return std::ranges::all_of(text, [&](char c) { return IsUnreserved(c) || IsOneOf(c, others); });
}

// Empty if a % is not followed by two hex digits.
std::optional<std::string> Unescape(std::string_view text) {
  std::string plain;
  while (text.contains('%')) {
    plain += TakeUntil(text, '%');
    const std::optional<uint64_t> byte = ParseUnsigned(text.substr(0, 2), 16);
    if (text.size() < 2 || !byte) return std::nullopt;
    plain += static_cast<char>(*byte);
    text.remove_prefix(2);
  }
  return plain.append(text);
}

std::string_view TakeScheme(std::string_view& text) {
  const std::string_view scheme = text.substr(0, text.find(':'));
  const auto allowed = [](char c) { return IsLetter(c) || IsDigit(c) || IsOneOf(c, "+-."); };
  if (scheme.empty() || scheme == text || !IsLetter(scheme[0]) || !std::ranges::all_of(scheme, allowed)) return "";
  return TakeUntil(text, ':');
}

UrlParts SplitUrl(std::string_view text) {
  UrlParts url{.scheme = TakeScheme(text)};
  url.path = TakeUntil(text, '?');
  url.query = text;
  if (url.path.starts_with("//") && (!url.scheme.empty() || !url.path.starts_with("///"))) {
    url.host = url.path.substr(2, url.path.find('/', 2) - 2);
    url.path.remove_prefix(2 + url.host.size());
    url.user = url.host.substr(0, url.host.rfind('@') + 1);
    url.host.remove_prefix(url.user.size());
  }
  // What follows the scheme in mailto:a@b is no path.
  if (!url.scheme.empty() && !url.path.starts_with('/')) url.path = "";
  return url;
}

// Where the colon before the port is, or the end.
size_t PortStart(std::string_view host) {
  if (host.starts_with('[')) return host.rfind(']') + 1;
  return std::min(host.rfind(':'), host.size());
}

bool IsHost(std::string_view host) {
  const std::string_view port = host.substr(PortStart(host));
  if (!port.empty() && (port[0] != ':' || !std::ranges::all_of(port.substr(1), IsDigit))) return false;
  const auto allowed = [](char c) {
    return static_cast<unsigned char>(c) >= 0x80 || IsUnreserved(c) || IsOneOf(c, "!$&'()*+,;=:[]<>\"%");
  };
  // Only % itself and bytes outside ASCII may be escaped.
  for (size_t at = host.find('%'); at != std::string_view::npos; at = host.find('%', at + 1)) {
    const uint64_t byte = ParseUnsigned(host.substr(at + 1, 2), 16).value_or(0);
    if (byte < 0x80 && byte != '%') return false;
  }
  return std::ranges::all_of(host, allowed);
}

bool HasValidAuthority(const UrlParts& url) {
  return IsHost(url.host) && MadeOfUnreservedOr(url.user, "!$&'()*+,;=:%@") && Unescape(url.user);
}

UrlParts PartsOf(const Value& url) {
  std::string_view text = url.text();
  return SplitUrl(TakeUntil(text, '#'));
}

Value ToUrl(const Call& call) {
  std::string text(call[0].text());
  const UrlParts parts = PartsOf(call[0]);
  if (!IsUrl(text) || !HasValidAuthority(parts)) {
    return Value::Failure(Describe(call[0]) + " is not an absolute URL or path");
  }
  std::transform(parts.scheme.begin(), parts.scheme.end(), text.begin(), ToLower);
  return Value::Text(Kind::kUrl, std::move(text));
}

Value Unescaped(std::string_view text) { return Value::String(Unescape(text).value_or("")); }

Value Hostname(const Call& call) {
  const std::string_view host = PartsOf(call[0]).host;
  const std::string_view name = host.substr(0, PortStart(host));
  return Unescaped(name.starts_with('[') ? name.substr(1, name.size() - 2) : name);
}

Value Port(const Call& call) {
  const std::string_view host = PartsOf(call[0]).host;
  return Value::String(host.substr(std::min(PortStart(host) + 1, host.size())));
}

Value EscapedPath(const Call& call) {
  constexpr std::string_view kHex = "0123456789ABCDEF";
  const std::string_view path = PartsOf(call[0]).path;
  if (MadeOfUnreservedOr(path, "!$&'()*+,;=:@[]%/")) return Value::String(path);
  std::string escaped;
  for (const char c : Unescape(path).value_or("")) {
    const auto byte = static_cast<unsigned char>(c);
    if (IsUnreserved(c) || IsOneOf(c, "$&+,/:;=@")) {
      escaped += c;
    } else {
      escaped += {'%', kHex[byte / 16], kHex[byte % 16]};
    }
  }
  return Value::String(escaped);
}

// Malformed pairs are left out.
Value Query(const Call& call) {
  StringMap<std::vector<Value>> grouped;
  std::string query(PartsOf(call[0]).query);
  std::ranges::replace(query, '+', ' ');
  for (std::string_view rest = query; !rest.empty();) {
    if (!call.meter.Charge(5 * kStep)) return TooCostly();
    std::string_view pair = TakeUntil(rest, '&');
    if (pair.empty() || pair.contains(';')) continue;
    const std::optional<std::string> key = Unescape(TakeUntil(pair, '='));
    const std::optional<std::string> value = Unescape(pair);
    if (key && value) grouped[*key].push_back(Value::String(*value));
  }
  std::vector<Entry> entries;
  for (auto& [key, values] : grouped)
    entries.push_back({.key = Value::String(key), .value = Value::List(std::move(values))});
  return Value::Map(std::move(entries));
}

}  // namespace

bool IsUrl(std::string_view text) {
  if (text == "*") return true;
  if (std::ranges::any_of(text, [](char c) { return static_cast<unsigned char>(c) < 0x20 || c == 0x7f; })) return false;
  const UrlParts url = SplitUrl(text);
  if (url.scheme.empty()) return text.starts_with('/') && Unescape(TakeUntil(text, '?'));
  return HasValidAuthority(url) && Unescape(url.path);
}

void AddUrl(Registry& registry) {
  registry.Add("url(string) url", ToUrl);
  registry.Add("isURL(string) bool", [](const Call& call) { return Value::Bool(IsUrl(call[0].text())); });
  registry.Add(".getScheme(url) string", [](const Call& call) { return Value::String(PartsOf(call[0]).scheme); });
  registry.Add(".getHost(url) string", [](const Call& call) { return Unescaped(PartsOf(call[0]).host); });
  registry.Add(".getHostname(url) string", Hostname);
  registry.Add(".getPort(url) string", Port);
  registry.Add(".getEscapedPath(url) string", EscapedPath);
  registry.Add(".getQuery(url) map<string, list<string>>", Query);
}

}  // namespace berth::cel
