#include "k8s/api/encode.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "base/utf8.h"

namespace berth::api {
namespace {

// Builds a JSON object. Like Kubernetes, it leaves out fields that are empty or false.
class ObjectText {
 public:
  // `json` is JSON text, or empty.
  ObjectText& Raw(std::string_view key, std::string_view json) {
    if (json.empty()) return *this;
    if (!fields_.empty()) fields_ += ',';
    fields_.append(Quote(key)).append(":").append(json);
    return *this;
  }
  ObjectText& String(std::string_view key, std::string_view text) {
    return text.empty() ? *this : Raw(key, Quote(text));
  }
  ObjectText& Flag(std::string_view key, bool set) { return Raw(key, set ? "true" : ""); }
  ObjectText& Strings(std::string_view key, const std::vector<std::string>& items) { return List(key, items, Quote); }

  template <typename Item, typename Encoder>
  ObjectText& List(std::string_view key, const std::vector<Item>& items, Encoder encode) {
    std::string list;
    for (const Item& item : items) list.append(list.empty() ? "[" : ",").append(encode(item));
    return list.empty() ? *this : Raw(key, list + "]");
  }

  [[nodiscard]] std::string Close() const { return "{" + fields_ + "}"; }

 private:
  std::string fields_;
};

std::string EncodeRequirement(const Requirement& requirement) {
  static constexpr std::string_view kNames[] = {"In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "Unknown"};
  return ObjectText()
      .String("key", requirement.key)
      .String("operator", kNames[std::to_underlying(requirement.op)])
      .Strings("values", requirement.values)
      .Close();
}

std::string EncodeNodeSelectorTerm(const NodeSelectorTerm& term) {
  return ObjectText()
      .List("matchExpressions", term.expressions, EncodeRequirement)
      .List("matchFields", term.fields, EncodeRequirement)
      .Close();
}

std::string EncodeToleration(const Toleration& toleration) {
  return ObjectText()
      .String("key", toleration.key)
      .String("operator", toleration.op)
      .String("value", toleration.value)
      .String("effect", toleration.effect)
      .Raw("tolerationSeconds", toleration.seconds ? std::to_string(*toleration.seconds) : "")
      .Close();
}

std::string EncodeDeviceConfig(const DeviceConfig& config) {
  return ObjectText()
      .String("source", config.source)
      .Strings("requests", config.requests)
      .Raw("opaque", config.opaque)
      .Close();
}

std::string EncodeDeviceResult(const DeviceResult& result) {
  return ObjectText()
      .String("request", result.request)
      .String("driver", result.driver)
      .String("pool", result.pool)
      .String("device", result.device)
      .Flag("adminAccess", result.admin_access)
      .List("tolerations", result.tolerations, EncodeToleration)
      .Strings("bindingConditions", result.binding_conditions)
      .Strings("bindingFailureConditions", result.binding_failure_conditions)
      .String("shareID", result.share_id)
      .Raw("consumedCapacity", result.consumed.empty() ? "" : EncodeResourceList(result.consumed))
      .Close();
}

std::string EncodeDeviceSelector(const std::optional<std::string>& expression) {
  return expression ? fmt::format(R"({{"cel":{{"expression":{}}}}})", Quote(*expression)) : "{}";
}

std::string EncodeDeviceAsk(const DeviceAsk& ask, std::string_view name) {
  return ObjectText()
      .String("name", name)
      .String("deviceClassName", ask.device_class)
      .List("selectors", ask.selectors, EncodeDeviceSelector)
      .String("allocationMode", ask.mode)
      .Raw("count", ask.mode == "ExactCount" ? std::to_string(ask.count) : "")
      .Flag("adminAccess", ask.admin_access)
      .List("tolerations", ask.tolerations, EncodeToleration)
      .Raw("capacity",
           ask.capacity.empty() ? "" : ObjectText().Raw("requests", EncodeResourceList(ask.capacity)).Close())
      .Close();
}

std::string EncodeDeviceRequest(const DeviceRequest& request, std::string_view api_version) {
  ObjectText text;
  text.String("name", request.name);
  if (request.alternatives.size() != 1 || !request.alternatives.front().name.empty()) {
    const auto encode = [](const DeviceAsk& ask) { return EncodeDeviceAsk(ask, ask.name); };
    return text.List("firstAvailable", request.alternatives, encode).Close();
  }
  if (api_version.ends_with("v1beta1")) return EncodeDeviceAsk(request.alternatives.front(), request.name);
  return text.Raw("exactly", EncodeDeviceAsk(request.alternatives.front(), "")).Close();
}

std::string EncodeDeviceConstraint(const DeviceConstraint& constraint) {
  const bool distinct = constraint.kind == DeviceConstraint::Kind::kDistinct;
  return ObjectText()
      .Strings("requests", constraint.requests)
      .String(distinct ? "distinctAttribute" : "matchAttribute", constraint.attribute)
      .Close();
}

}  // namespace

std::string Quote(std::string_view text) {
  std::string result;
  result.reserve(text.size() + 2);
  result += '"';
  while (!text.empty()) {
    const auto byte = static_cast<unsigned char>(text.front());
    const size_t length = byte < 0x80 ? 1 : Utf8Length(text);
    if (byte == '"' || byte == '\\') result += '\\';
    if (byte < 0x20 || byte == 0x7f) {
      result += fmt::format("\\u{:04x}", byte);
    } else if (length == 0) {
      result += "\ufffd";
    } else {
      result += text.substr(0, length);
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  result += '"';
  return result;
}

std::string EncodeResourceList(const ResourceList& resources) {
  ObjectText text;
  for (const auto& [name, amount] : resources) text.String(name, amount.ToString());
  return text.Close();
}

std::string EncodeAllocation(const Allocation& allocation) {
  ObjectText text;
  text.Raw("devices", ObjectText()
                          .List("results", allocation.results, EncodeDeviceResult)
                          .List("config", allocation.config, EncodeDeviceConfig)
                          .Close());
  if (const auto& selector = allocation.node_selector) {
    text.Raw("nodeSelector", ObjectText().List("nodeSelectorTerms", selector->terms, EncodeNodeSelectorTerm).Close());
  }
  if (allocation.timestamp) text.String("allocationTimestamp", FormatTime(*allocation.timestamp));
  return text.Close();
}

std::string EncodeClaimSpec(const ClaimSpec& spec, std::string_view api_version) {
  ObjectText devices;
  devices
      .List("requests", spec.requests,
            [&](const DeviceRequest& each) { return EncodeDeviceRequest(each, api_version); })
      .List("constraints", spec.constraints, EncodeDeviceConstraint)
      .List("config", spec.config, EncodeDeviceConfig);
  return ObjectText().Raw("devices", devices.Close()).Close();
}

}  // namespace berth::api
