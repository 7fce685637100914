#include "tools/why/clauses.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "model/cel/selector.h"
#include "model/devices/device.h"
#include "tools/why/snapshot.h"

namespace berth::inspect {
namespace {

// The index of the last character of the string literal or comment that begins at `at`, or `at` if none does.
size_t SkipText(std::string_view text, size_t at) {
  if (text.substr(at).starts_with("//")) return std::min(text.find('\n', at), text.size() - 1);
  if (text[at] != '"' && text[at] != '\'') return at;
  const bool raw = at > 0 && (text[at - 1] == 'r' || text[at - 1] == 'R');
  const std::string_view quote = text.substr(at, text.substr(at, 3) == std::string(3, text[at]) ? 3 : 1);
  for (size_t i = at + quote.size(); i < text.size(); ++i) {
    if (text.substr(i).starts_with(quote)) return i + quote.size() - 1;
    if (text[i] == '\\' && !raw) ++i;
  }
  return text.size() - 1;
}

// Borrows from both.
cel::Device VariableOf(const std::string& driver, const api::Device& device) {
  cel::Device variable{.driver = driver, .allow_multiple_allocations = device.allow_multiple_allocations};
  for (const auto& [key, value] : device.attributes) {
    const devices::QualifiedName name = devices::Qualify(key, driver);
    auto& attribute = variable.attributes.emplace_back(cel::Device::Attribute{.domain = name.domain, .id = name.id});
    if (const auto* number = std::get_if<int64_t>(&value)) attribute.value = *number;
    if (const auto* flag = std::get_if<bool>(&value)) attribute.value = *flag;
    if (const auto* text = std::get_if<std::string>(&value)) attribute.value = std::string_view(*text);
    if (const auto* version = std::get_if<api::VersionAttribute>(&value))
      attribute.value = cel::Device::Version{version->text};
  }
  for (const auto& [key, capacity] : device.capacity) {
    const devices::QualifiedName name = devices::Qualify(key, driver);
    variable.capacity.push_back({.domain = name.domain, .id = name.id, .quantity = capacity.text});
  }
  return variable;
}

// Those that a selector fails on count as ruled out.
std::vector<cel::Device> Matching(std::vector<cel::Device> devices, std::string_view expression) {
  const Result<cel::Selector> selector = cel::Selector::Compile(expression);
  if (selector)
    std::erase_if(devices, [&](const cel::Device& each) { return !selector->Matches(each).value_or(false); });
  return devices;
}

std::vector<cel::Device> DevicesOfClass(const std::vector<api::Object>& objects, const std::string& name) {
  std::vector<cel::Device> devices;
  ForEach<api::ResourceSlice>(objects, [&](const api::ResourceSlice& slice) {
    for (const api::Device& each : slice.spec.devices) devices.push_back(VariableOf(slice.spec.driver, each));
  });
  bool found = false;
  ForEach<api::DeviceClass>(objects, [&](const api::DeviceClass& each) {
    if (each.meta.name != name) return;
    found = true;
    for (const auto& selector : each.selectors) devices = Matching(std::move(devices), selector.value_or("false"));
  });
  return found ? devices : std::vector<cel::Device>();
}

}  // namespace

std::vector<std::string> ClausesOf(std::string_view expression) {
  std::vector<std::string> clauses;
  int depth = 0;
  size_t start = 0;
  for (size_t i = 0; i < expression.size(); i = SkipText(expression, i) + 1) {
    const std::string_view rest = expression.substr(i);
    if (std::string_view("([{").contains(rest[0])) ++depth;
    if (std::string_view(")]}").contains(rest[0])) --depth;
    if (depth != 0) continue;
    const bool conditional = rest[0] == '?' && (i == 0 || expression[i - 1] != '.');
    if (conditional || rest.starts_with("||")) return {std::string(Trimmed(expression))};
    if (!rest.starts_with("&&") || i < start) continue;
    clauses.emplace_back(Trimmed(expression.substr(start, i - start)));
    start = i + 2;
  }
  clauses.emplace_back(Trimmed(expression.substr(start)));
  return clauses;
}

std::optional<ClauseCount> NarrowestClause(const std::vector<api::Object>& objects,
                                           const std::vector<api::ResourceClaim>& claims) {
  std::set<api::DeviceRequest> requests;
  for (const api::ResourceClaim& claim : claims)
    requests.insert(claim.spec.requests.begin(), claim.spec.requests.end());
  std::optional<ClauseCount> narrowest;
  for (const api::DeviceRequest& request : requests) {
    if (request.alternatives.empty() || request.alternatives.back().selectors.empty()) continue;
    const api::DeviceAsk& ask = request.alternatives.back();
    const std::vector<cel::Device> devices = DevicesOfClass(objects, ask.device_class);
    for (const std::optional<std::string>& selector : ask.selectors) {
      for (const std::string& clause : ClausesOf(selector.value_or("true"))) {
        const size_t matching = Matching(devices, clause).size();
        if (matching == devices.size() || (narrowest && narrowest->matching <= matching)) continue;
        narrowest = {request.name, ask.device_class, clause, matching, devices.size()};
      }
    }
  }
  return narrowest;
}

}  // namespace berth::inspect
