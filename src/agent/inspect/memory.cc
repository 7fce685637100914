#include "agent/inspect/memory.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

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
  // A reboot resets every GPU.
  if (stored["bootId"].View() != boot_id) return memory;
  stored["faults"].ForEachField([&](std::string_view uuid, api::Json fault) {
    memory.faults[std::string(uuid)] = {.xid = static_cast<uint64_t>(fault["xid"].Int()),
                                        .since = fault["since"].Time().value_or(Instant())};
  });
  return memory;
}

}  // namespace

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
  const nlohmann::json stored = {{"version", kMemoryVersion},
                                 {"bootId", host.BootId()},
                                 {"runtime", memory.runtime},
                                 {"cordoned", memory.cordoned},
                                 {"faults", faults}};
  return host.Replace(MemoryFile(host), stored.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

}  // namespace berth::agent
