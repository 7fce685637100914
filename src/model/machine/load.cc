#include <hwloc.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <memory>

#include "base/check.h"
#include "base/text.h"
#include "model/machine/describe.h"

namespace berth::machine {
namespace {

using Topology = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

Topology NewTopology() {
  hwloc_topology_t made = nullptr;
  Check(hwloc_topology_init(&made) == 0, "hwloc can start");
  hwloc_topology_set_flags(made, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  hwloc_topology_set_io_types_filter(made, HWLOC_TYPE_FILTER_KEEP_ALL);
  hwloc_topology_set_type_filter(made, HWLOC_OBJ_OS_DEVICE, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
  return {made, hwloc_topology_destroy};
}

// Takes out what an editor may add, and hwloc's own parser refuses.
void TidyXml(std::string& xml) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (xml.starts_with(kByteOrderMark)) xml.erase(0, kByteOrderMark.size());
  if (xml.contains('\n')) std::erase(xml, '\r');
  std::ranges::replace(xml, '\r', '\n');
  std::string kept;
  std::string_view rest = xml;
  for (size_t start = 0, end = 0; (start = rest.find("<!--")) != std::string_view::npos &&
                                  (end = rest.find("-->", start)) != std::string_view::npos;) {
    kept += rest.substr(0, start);
    rest = Trimmed(rest.substr(end + 3));
  }
  xml = kept.append(rest);
}

// hwloc 2 reads format 3 but for its version, and the kinds of OS devices, which have become bits.
void DowngradeXml(std::string& xml) {
  constexpr std::string_view kVersion = "<topology version=\"";
  constexpr std::string_view kKind = "osdev_type=\"";
  constexpr int64_t kNetworkBit = 16;
  constexpr int64_t kRdmaBit = 32;
  const size_t version = xml.find(std::string(kVersion) + "3.");
  if (version == std::string::npos) return;
  xml[version + kVersion.size()] = '2';
  for (size_t at = 0; (at = xml.find(kKind, at)) != std::string::npos;) {
    at += kKind.size();
    const size_t length = xml.find('"', at) - at;
    const int64_t bits = ParseWholeNumber(std::string_view(xml).substr(at, length)).value_or(0);
    const int network = bits & kNetworkBit ? HWLOC_OBJ_OSDEV_NETWORK : HWLOC_OBJ_OSDEV_BLOCK;
    xml.replace(at, length, std::to_string(bits & kRdmaBit ? HWLOC_OBJ_OSDEV_OPENFABRICS : network));
  }
}

}  // namespace

Result<Machine> Discover(const std::string& root) {
  const bool here = root == "/";
  if (const char* xml = std::getenv("HWLOC_XMLFILE"); here && xml && *xml) return ReadXml(xml);
  const std::filesystem::path cpus = std::filesystem::path(root) / "sys/devices/system/cpu";
  if (std::error_code ignored; !here && !std::filesystem::is_directory(cpus, ignored)) {
    return Fail(root + " is not the root of a host: it lacks sys/devices/system/cpu");
  }
  const Topology topology = NewTopology();
  // The first would run on every CPU in turn, isolated ones too. The others would wake the GPUs, or ignore `root`.
  for (const char* component : {"x86", "pci", "nvml", "cuda", "opencl", "gl"}) {
    hwloc_topology_set_components(topology.get(), HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, component);
  }
  if (!here) setenv("HWLOC_FSROOT", root.c_str(), 1);
  const bool loaded = hwloc_topology_load(topology.get()) == 0;
  if (!here) unsetenv("HWLOC_FSROOT");
  if (!loaded) return Fail("hwloc cannot read the machine at " + root);
  Machine machine = Describe(topology.get());
  if (utsname system{}; machine.architecture.empty() && uname(&system) == 0) machine.architecture = system.machine;
  return machine;
}

Result<Machine> ReadXml(const std::string& path) {
  Result<std::string> xml = ReadWholeFile(path);
  if (!xml) return std::unexpected(xml.error());
  TidyXml(*xml);
  DowngradeXml(*xml);
  const Topology topology = NewTopology();
  if (!xml->contains("</topology>") ||
      hwloc_topology_set_xmlbuffer(topology.get(), xml->c_str(), static_cast<int>(xml->size() + 1)) != 0 ||
      hwloc_topology_load(topology.get()) != 0) {
    return Fail(path + ": not a whole hwloc topology; `lstopo FILE.xml` writes one");
  }
  Machine machine = Describe(topology.get());
  // Format 3 has it where hwloc 2 does not look.
  constexpr std::string_view kArchitecture = "name=\"Architecture\" value=\"";
  if (const size_t found = xml->find(kArchitecture); found != std::string::npos) {
    const size_t start = found + kArchitecture.size();
    machine.architecture = xml->substr(start, xml->find('"', start) - start);
  }
  return machine;
}

}  // namespace berth::machine
