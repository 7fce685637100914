#include "model/machine/machine.h"

#include <algorithm>

namespace berth::machine {

std::vector<int> Machine::Cpus() const {
  std::vector<int> cpus;
  for (const Core& core : cores) cpus.insert(cpus.end(), core.cpus.begin(), core.cpus.end());
  std::ranges::sort(cpus);
  return cpus;
}

const PciDevice* Machine::FindGpu(std::string_view address) const {
  const auto found = std::ranges::find(gpus, address, &PciDevice::address);
  return found == gpus.end() ? nullptr : &*found;
}

}  // namespace berth::machine
