#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <utility>

#include "model/cel/libraries.h"
#include "model/cel/text.h"

namespace berth::cel {
namespace {

// An address is held as its 4 or 16 bytes. A network is an address, then one byte for the length of its prefix.
constexpr size_t kV4Bytes = 4;
constexpr size_t kV6Bytes = 16;

unsigned ByteAt(std::string_view bytes, size_t index) { return static_cast<unsigned char>(bytes[index]); }

std::string_view AddressOf(const Value& network) { return network.text().substr(0, network.text().size() - 1); }

size_t PrefixOf(const Value& network) { return ByteAt(network.text(), network.text().size() - 1); }

Value NetworkOf(std::string address, size_t prefix) {
  return Value::Text(Kind::kCidr, std::move(address += static_cast<char>(prefix)));
}

// Kubernetes refuses zones, and IPv4 addresses written as IPv6.
std::optional<std::string> ParseAddress(std::string_view text) {
  const bool v6 = text.contains(':');
  std::string bytes(v6 ? kV6Bytes : kV4Bytes, '\0');
  if (text.contains('\0') || inet_pton(v6 ? AF_INET6 : AF_INET, std::string(text).c_str(), bytes.data()) != 1)
    return std::nullopt;
  if (bytes.starts_with(std::string(10, '\0') + "\xff\xff")) return std::nullopt;
  return bytes;
}

Value ToAddress(const Value& value) {
  if (value.is(Kind::kIp)) return value;
  std::optional<std::string> bytes = ParseAddress(value.text());
  return bytes ? Value::Text(Kind::kIp, *std::move(bytes)) : Value::Failure(Describe(value) + " is not an IP address");
}

Value ToNetwork(const Value& value) {
  if (value.is(Kind::kCidr)) return value;
  std::string_view digits = value.text();
  std::optional<std::string> address = ParseAddress(TakeUntil(digits, '/'));
  const std::optional<uint64_t> prefix = ParseUnsigned(digits);
  if (!address || !prefix || *prefix > address->size() * 8 || (digits.size() > 1 && digits[0] == '0')) {
    return Value::Failure(Describe(value) + " is not a CIDR, such as 192.0.2.0/24");
  }
  return NetworkOf(*std::move(address), *prefix);
}

// RFC 5952: the first longest run of two or more zero groups becomes "::".
std::string SpellAddress(std::string_view bytes) {
  if (bytes.size() == kV4Bytes) {
    return fmt::format("{}.{}.{}.{}", ByteAt(bytes, 0), ByteAt(bytes, 1), ByteAt(bytes, 2), ByteAt(bytes, 3));
  }
  std::string text = ":";
  for (size_t i = 0; i < kV6Bytes; i += 2)
    text += fmt::format("{:x}:", (ByteAt(bytes, i) * 256) + ByteAt(bytes, i + 1));
  for (std::string_view zeros = ":0:0:0:0:0:0:0:0:"; zeros.size() > 3; zeros.remove_suffix(2)) {
    if (const size_t at = text.find(zeros); at != std::string::npos) {
      text.replace(at, zeros.size(), "::");
      break;
    }
  }
  if (!text.ends_with("::")) text.pop_back();
  return text.starts_with("::") ? text : text.substr(1);
}

std::string Masked(std::string_view address, size_t prefix) {
  std::string masked(address);
  for (size_t i = prefix / 8; i < masked.size(); ++i) {
    masked[i] = static_cast<char>(i == prefix / 8 ? ByteAt(address, i) & (0xff00U >> (prefix % 8)) : 0);
  }
  return masked;
}

bool NetworkHolds(const Value& network, std::string_view address) {
  return Masked(AddressOf(network), PrefixOf(network)) == Masked(address, PrefixOf(network));
}

bool IsWithin(const Value& address, std::string_view v4_network, std::string_view v6_network) {
  return NetworkHolds(ToNetwork(Value::String(address.text().size() == kV4Bytes ? v4_network : v6_network)),
                      address.text());
}

bool IsUnspecified(const Value& address) { return IsWithin(address, "0.0.0.0/32", "::/128"); }

bool IsLoopback(const Value& address) { return IsWithin(address, "127.0.0.0/8", "::1/128"); }

bool IsLinkLocalUnicast(const Value& address) { return IsWithin(address, "169.254.0.0/16", "fe80::/10"); }

bool IsLinkLocalMulticast(const Value& address) {
  const bool link_scope = address.text().size() == kV4Bytes || ByteAt(address.text(), 1) % 16 == 2;
  return link_scope && IsWithin(address, "224.0.0.0/24", "ff00::/8");
}

bool IsGlobalUnicast(const Value& address) {
  const bool to_many = address.text() == "\xff\xff\xff\xff" || IsWithin(address, "224.0.0.0/4", "ff00::/8");
  return !to_many && !IsUnspecified(address) && !IsLoopback(address) && !IsLinkLocalUnicast(address);
}

template <bool (*kHolds)(const Value&)>
Value AddressIs(const Call& call) {
  return Value::Bool(kHolds(call[0]));
}

Value IsCanonical(const Call& call) {
  const Value address = ToAddress(call[0]);
  return address.failed() ? address : Value::Bool(SpellAddress(address.text()) == call[0].text());
}

Value ContainsAddress(const Call& call) {
  const Value address = ToAddress(call[1]);
  return address.failed() ? address : Value::Bool(NetworkHolds(call[0], address.text()));
}

Value ContainsNetwork(const Call& call) {
  Value inner = ToNetwork(call[1]);
  if (inner.failed()) return inner;
  return Value::Bool(PrefixOf(call[0]) <= PrefixOf(inner) && NetworkHolds(call[0], AddressOf(inner)));
}

Value MaskedNetwork(const Call& call) {
  return NetworkOf(Masked(AddressOf(call[0]), PrefixOf(call[0])), PrefixOf(call[0]));
}

Value SpellNetwork(const Call& call) {
  return Value::String(fmt::format("{}/{}", SpellAddress(AddressOf(call[0])), PrefixOf(call[0])));
}

}  // namespace

void AddNetwork(Registry& registry) {
  registry.Add("ip(string) ip", [](const Call& call) { return ToAddress(call[0]); });
  registry.Add("isIP(string) bool", [](const Call& call) { return Value::Bool(!ToAddress(call[0]).failed()); });
  registry.Add("ip.isCanonical(string) bool", IsCanonical);
  registry.Add("string(ip) string", [](const Call& call) { return Value::String(SpellAddress(call[0].text())); });
  registry.Add(".family(ip) int",
               [](const Call& call) { return Value::Int(call[0].text().size() == kV4Bytes ? 4 : 6); });
  registry.Add(".isUnspecified(ip) bool", AddressIs<IsUnspecified>);
  registry.Add(".isLoopback(ip) bool", AddressIs<IsLoopback>);
  registry.Add(".isLinkLocalUnicast(ip) bool", AddressIs<IsLinkLocalUnicast>);
  registry.Add(".isLinkLocalMulticast(ip) bool", AddressIs<IsLinkLocalMulticast>);
  registry.Add(".isGlobalUnicast(ip) bool", AddressIs<IsGlobalUnicast>);

  registry.Add("cidr(string) cidr", [](const Call& call) { return ToNetwork(call[0]); });
  registry.Add("isCIDR(string) bool", [](const Call& call) { return Value::Bool(!ToNetwork(call[0]).failed()); });
  registry.Add("string(cidr) string", SpellNetwork);
  registry.AddEach(".containsIP(cidr, $) bool", std::array{Kind::kString, Kind::kIp}, ContainsAddress);
  registry.AddEach(".containsCIDR(cidr, $) bool", std::array{Kind::kString, Kind::kCidr}, ContainsNetwork);
  registry.Add(".ip(cidr) ip",
               [](const Call& call) { return Value::Text(Kind::kIp, std::string(AddressOf(call[0]))); });
  registry.Add(".masked(cidr) cidr", MaskedNetwork);
  registry.Add(".prefixLength(cidr) int",
               [](const Call& call) { return Value::Int(static_cast<int64_t>(PrefixOf(call[0]))); });
}

}  // namespace berth::cel
