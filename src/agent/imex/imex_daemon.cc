#include "agent/imex/imex_daemon.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "agent/runtime/files.h"
#include "agent/runtime/program.h"
#include "base/text.h"

namespace berth::agent::imex {
namespace {

struct Files {
  std::filesystem::path folder = std::filesystem::path(kRunFolder) / "imex";
  std::filesystem::path config = folder / "config.cfg";
  // The peers that the daemon was started with, and those that the domain had at the last look.
  std::filesystem::path nodes = folder / "nodes_config.cfg";
  std::filesystem::path last_seen = folder / "last-seen";
};

std::string ConfigFor(const Files& files, const std::string& address) {
  return fmt::format(
      "DAEMONIZE=0\nBIND_INTERFACE_IP={0}\nSERVER_PORT=50000\nIMEX_NODE_CONFIG_FILE={1}\n"
      "IMEX_WAIT_FOR_QUORUM=RECOVERY\nIMEX_CMD_ENABLED=1\nIMEX_CMD_BIND_INTERFACE_IP=127.0.0.1\nIMEX_CMD_PORT=50005\n"
      "LOG_FILE_NAME={2}/imex.log\nSTATS_FILE_NAME={2}/imex.log\nLOG_FILE_MAX_SIZE=8\nLOG_MAX_ROTATE_COUNT=1\n",
      address, files.nodes.native(), files.folder.native());
}

bool HasNewcomer(const std::vector<domains::Member>& peers, const std::string& last_seen) {
  const std::vector<std::string_view> known = WordsIn(last_seen);
  return std::ranges::any_of(peers,
                             [&](const auto& peer) { return std::ranges::find(known, peer.address) == known.end(); });
}

Result<Program> Configured(const Context& context, std::string_view name, const Files& files) {
  Result<Program> program = DriverProgram(context.host, context.state.driver, name);
  if (program) program->words.insert(program->words.end(), {"-c", files.config.string()});
  return program;
}

}  // namespace

live::Task<Result<std::string>> EnsureDaemon(const Context& context, std::vector<domains::Member> peers) {
  const Host& host = context.host;
  const Files files;
  const Result<Program> server = Configured(context, "nvidia-imex", files);
  if (!server) co_return std::unexpected(server.error());
  Result<Program> probe = Configured(context, "nvidia-imex-ctl", files);
  if (!probe) co_return std::unexpected(probe.error());
  std::string addresses;
  std::string own_address;
  for (const domains::Member& peer : peers) {
    if (peer.address.empty()) co_return fmt::format("the node {} has no internal address", peer.name);
    addresses += peer.address + "\n";
    if (peer.name == host.node_name) own_address = peer.address;
  }

  const Daemon daemon(host, files.folder);
  const std::string waiting = "waiting for nvidia-imex" + daemon.LastWords();
  const bool joined = HasNewcomer(peers, host.Read(files.last_seen).value_or(""));
  if (joined) co_await daemon.Stop(context.loop);
  // Peers must agree on the list, so a daemon that has died gets the old one.
  Result<> done = joined ? host.Replace(files.nodes, addresses) : Result<>();
  if (done) done = EnsureText(host, files.last_seen, addresses);
  if (done) done = EnsureText(host, files.config, ConfigFor(files, own_address));
  const bool running = daemon.running();
  if (done && !running) done = daemon.Start(*server);
  if (!done) co_return std::unexpected(done.error());
  if (!running) co_return waiting;

  probe->words.emplace_back("-q");
  const Result<std::string> state = co_await RunProgram(context.loop, host, *probe, std::string());
  if (state && *state == "READY") co_return std::string();
  co_return fmt::format("{}: {}", waiting, state ? *state : state.error().message);
}

bool HasBegun(const Context& context) { return context.host.Has(Files().nodes); }

live::Attempt RemoveDaemon(const Context& context) {
  const Files files;
  const Daemon daemon(context.host, files.folder);
  co_await daemon.Stop(context.loop);
  co_return RemoveFiles(context.host, files.folder);
}

}  // namespace berth::agent::imex
