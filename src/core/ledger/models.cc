// Which model of accelerator each node has.

#include <algorithm>
#include <array>
#include <string>

#include "core/ledger/ledger.h"
#include "model/devices/product.h"

namespace berth::core {
namespace {

// Any more are taken for one.
constexpr size_t kMostModels = 64;

std::string ProductByLabel(const api::Node& node) {
  constexpr std::array kLabels = {"nvidia.com/gpu.product", "amd.com/gpu.product-name", "gpu.intel.com/product",
                                  "karpenter.k8s.aws/instance-gpu-name"};
  for (const std::string_view label : kLabels) {
    if (const std::string* product = Find(node.meta.labels, label)) return *product;
  }
  // A site's own label, such as "gpu-model" or "example.com/accelerator".
  for (const auto& [label, product] : node.meta.labels) {
    const std::string words = devices::AsWords(label);
    constexpr std::array kEndings = {" gpu model ", " gpu product ", " gpu type ", " accelerator ",
                                     " accelerator type "};
    if (std::ranges::any_of(kEndings, [&](const char* ending) { return words.ends_with(ending); })) return product;
  }
  return {};
}

}  // namespace

int32_t Ledger::WholeAccelerators(const Totals& amounts) const {
  constexpr int64_t kMostOnANode = 1'000'000;
  Quantity sum;
  for (const ResourceId key : names_.accelerator_keys()) sum += std::max(Quantity(), amounts[key]);
  return static_cast<int32_t>(std::min(sum.MilliValue() / 1000, kMostOnANode));
}

void Ledger::Identify(Node& node) {
  std::string name = inventory_.Products(node.id);
  const int32_t listed = WholeAccelerators(node.allocatable);
  const devices::NodeStock stock = inventory_.Stock(node.id);
  node.accelerators = listed + stock.packable;
  node.devices = stock.total;
  const auto lists = [&](ResourceId key) { return node.listed.Test(key.index()); };
  node.product = std::ranges::any_of(names_.accelerator_keys(), lists) ? ProductByLabel(*node.object) : std::string();
  if (listed > 0) name += node.product;
  for (const ResourceId key : names_.accelerator_keys()) {
    if (node.allocatable[key].positive()) name += " " + names_.Name(key);
  }
  const auto known = std::ranges::find(models_, name);
  node.model = static_cast<uint32_t>(known - models_.begin());
  if (known == models_.end() && models_.size() < kMostModels) models_.push_back(std::move(name));
}

}  // namespace berth::core
