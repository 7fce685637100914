#include "agent/inspect/memory.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "agent/node/repairs.h"
#include "base/log.h"
#include "k8s/api/json.h"

namespace berth::agent {
namespace {

constexpr int kMemoryVersion = 1;

std::filesystem::path MemoryFile(const Host& host) { return host.state_folder / "node.json"; }

NodeMemory DecodeMemory(api::Json stored, std::string_view boot_id) {
  if (stored["version"].Int() != kMemoryVersion) stored["version"].Reject("is not known");
  NodeMemory memory{.runtime = stored["runtime"].String()};
  for (const std::string& name : stored["cordoned"].Strings()) memory.cordoned.insert(name);
  stored["numbers"].ForEachField([&](std::string_view uuid, api::Json number) {
    memory.numbers[std::string(uuid)] = static_cast<int>(number.Int());
  });
  for (const std::string& uuid : stored["inMigMode"].Strings()) memory.in_mig_mode.insert(uuid);
  for (const std::string& uuid : stored["owedMigMode"].Strings()) memory.owed_mig_mode.insert(uuid);
  for (const std::string& uuid : stored["tested"].Strings()) memory.tested.insert(uuid);
  memory.released = stored["released"].Bool();
  memory.layout_name = stored["layoutName"].String();
  memory.replicas = stored["replicas"].String();
  stored["layouts"].ForEachField(
      [&](std::string_view uuid, api::Json layout) { memory.layouts[std::string(uuid)] = layout.String(); });
  stored["repairs"].ForEachField(
      [&](std::string_view uuid, api::Json list) { memory.repairs[std::string(uuid)] = DecodeRepairs(list); });
  // A reboot resets every GPU.
  if (stored["bootId"].View() != boot_id) {
    memory.ForgetDriver();
    return memory;
  }
  stored["faults"].ForEachField([&](std::string_view uuid, api::Json fault) {
    memory.faults[std::string(uuid)] = {.xid = static_cast<uint64_t>(fault["xid"].Int()),
                                        .since = fault["since"].Time().value_or(Instant())};
  });
  return memory;
}

}  // namespace

void NodeMemory::ForgetDriver() {
  owed_mig_mode.merge(in_mig_mode);
  in_mig_mode.clear();
  tested.clear();
}

void NodeMemory::Name(std::span<nvml::Gpu> gpus) {
  std::set<int> taken;
  for (const nvml::Gpu& gpu : gpus) {
    if (const int* number = Find(numbers, gpu.uuid)) taken.insert(*number);
  }
  for (const bool by_minor : {true, false}) {
    for (const nvml::Gpu& gpu : gpus) {
      if (numbers.contains(gpu.uuid) || (by_minor && taken.contains(gpu.minor))) continue;
      int number = by_minor ? gpu.minor : 0;
      while (!taken.insert(number).second) ++number;
      // A card that was replaced leaves its name to the new one.
      std::erase_if(numbers, [&](const auto& each) { return each.second == number; });
      numbers[gpu.uuid] = number;
    }
  }
  for (nvml::Gpu& gpu : gpus) gpu.number = numbers[gpu.uuid];
}

NodeMemory RecallNode(const Host& host) {
  if (!host.Has(MemoryFile(host))) return {};
  api::JsonParser parser;
  const Result<std::string> text = host.Read(MemoryFile(host));
  const Result<api::Json> stored = text ? parser.Parse(*text) : std::unexpected(text.error());
  std::string problem = stored ? "" : stored.error().message;
  try {
    if (stored) return DecodeMemory(*stored, host.BootId());
  } catch (const api::FieldError& error) {
    problem = error.what();
  }
  LogWarning(fmt::format("{}: {}; earlier Xids are forgotten", MemoryFile(host).string(), problem));
  return {};
}

Result<> RememberNode(const Host& host, const NodeMemory& memory) {
  nlohmann::json faults = nlohmann::json::object();
  for (const auto& [uuid, fault] : memory.faults)
    faults[uuid] = {{"xid", fault.xid}, {"since", FormatMicroTime(fault.since)}};
  nlohmann::json repairs = nlohmann::json::object();
  for (const auto& [uuid, history] : memory.repairs) {
    if (!history.empty()) repairs[uuid] = EncodeRepairs(history);
  }
  const nlohmann::json stored = {{"version", kMemoryVersion},
                                 {"bootId", host.BootId()},
                                 {"runtime", memory.runtime},
                                 {"cordoned", memory.cordoned},
                                 {"faults", faults},
                                 {"numbers", memory.numbers},
                                 {"inMigMode", memory.in_mig_mode},
                                 {"owedMigMode", memory.owed_mig_mode},
                                 {"tested", memory.tested},
                                 {"released", memory.released},
                                 {"repairs", repairs},
                                 {"layouts", memory.layouts},
                                 {"layoutName", memory.layout_name},
                                 {"replicas", memory.replicas}};
  return host.Replace(MemoryFile(host), stored.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

}  // namespace berth::agent
