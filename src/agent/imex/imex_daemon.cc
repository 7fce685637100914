#include "agent/imex/imex_daemon.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "agent/runtime/files.h"
#include "agent/runtime/program.h"
#include "base/text.h"

namespace berth::agent::imex {
namespace {

// The first whose daemon looks its peers up again on SIGUSR1.
constexpr const char* kDriverWithNames = "570.158.01";
// A rack of 72 GPUs has 18 or 36 nodes.
constexpr int kNamedPeers = 36;

struct Files {
  std::filesystem::path folder = std::filesystem::path(kRunFolder) / "imex";
  std::filesystem::path config = folder / "config.cfg";
  // The peers that the daemon was started with, and those that the domain had at the last look.
  std::filesystem::path nodes = folder / "nodes_config.cfg";
  std::filesystem::path last_seen = folder / "last-seen";
  // With names for its peers, the daemon's /etc/hosts.
  std::filesystem::path hosts = folder / "hosts";
};

std::string ConfigFor(const Files& files, const std::string& address) {
  return fmt::format(
      "DAEMONIZE=0\nBIND_INTERFACE_IP={0}\nSERVER_PORT=50000\nIMEX_NODE_CONFIG_FILE={1}\n"
      "IMEX_WAIT_FOR_QUORUM=RECOVERY\nIMEX_CMD_ENABLED=1\nIMEX_CMD_BIND_INTERFACE_IP=127.0.0.1\nIMEX_CMD_PORT=50005\n"
      "LOG_FILE_NAME={2}/imex.log\nSTATS_FILE_NAME={2}/imex.log\nLOG_FILE_MAX_SIZE=8\nLOG_MAX_ROTATE_COUNT=1\n",
      address, files.nodes.native(), files.folder.native());
}

// Mutual TLS, if the node has the files.
std::string SecurityFor(const Host& host) {
  if (!host.Has(host.imex_tls_folder)) return "";
  std::string text =
      "IMEX_ENABLE_AUTH_ENCRYPTION=1\nIMEX_AUTH_ENCRYPTION_MODE=SSL_TLS\nIMEX_AUTH_SOURCE=FILE\nIMEX_SECURITY_TARGET_"
      "OVERRIDE=berth-imex\n";
  for (const char* side : {"SERVER", "CLIENT"}) {
    text += fmt::format("IMEX_{0}_KEY={1}/tls.key\nIMEX_{0}_CERT={1}/tls.crt\nIMEX_{0}_CERT_AUTH={1}/ca.crt\n", side,
                        host.imex_tls_folder.native());
  }
  return text;
}

std::string PeerName(int64_t index) { return fmt::format("berth-imex-{}.invalid", index); }

// The daemon knows a fixed list of names, and learns their addresses as peers come.
Result<> NamePeers(const Host& host, const Files& files, const std::vector<domains::Member>& peers) {
  std::string hosts = "127.0.0.1 localhost\n";
  for (const domains::Member& peer : peers) {
    if (peer.index >= kNamedPeers) return Fail(fmt::format("a clique may have at most {} nodes", kNamedPeers));
    hosts += fmt::format("{} {}\n", peer.address, PeerName(peer.index));
  }
  if (host.Read(files.hosts).value_or("") == hosts) return {};
  if (const Result<> made = EnsureFolder(host, files.folder); !made) return std::unexpected(made.error());
  // In place, since the daemon has this very file mounted.
  if (!(std::ofstream(host.At(files.hosts)) << hosts << std::flush))
    return SystemFailure("cannot write " + files.hosts.string());
  return {};
}

bool HasNewcomer(const std::vector<domains::Member>& peers, const std::string& last_seen) {
  const std::vector<std::string_view> known = WordsIn(last_seen);
  return std::ranges::any_of(peers,
                             [&](const auto& peer) { return std::ranges::find(known, peer.address) == known.end(); });
}

// Gives the daemon its peers: by name if it can take them so, and otherwise by a restart when one joins.
live::Attempt ListPeers(const Context& context, const Files& files, const Daemon& daemon,
                        const std::vector<domains::Member>& peers) {
  const Host& host = context.host;
  std::string addresses;
  for (const domains::Member& peer : peers) addresses += peer.address + "\n";
  const bool joined = HasNewcomer(peers, host.Read(files.last_seen).value_or(""));
  const bool has_names = strverscmp(context.state.versions.driver.c_str(), kDriverWithNames) >= 0;
  Result<> done;
  // A domain keeps the way that it began with.
  if (host.Has(files.hosts) || (has_names && !host.Has(files.nodes))) {
    const Result<> named = NamePeers(host, files, peers);
    if (!named) co_return std::unexpected(named.error());
    std::string names;
    for (int index = 0; index < kNamedPeers; ++index) names += PeerName(index) + "\n";
    done = EnsureText(host, files.nodes, names);
    if (joined) daemon.Signal(SIGUSR1);
  } else if (joined) {
    co_await daemon.Stop(context.loop);
    // Peers must agree on the list, so a daemon that has died gets the old one.
    done = host.Replace(files.nodes, addresses);
  }
  co_return done ? EnsureText(host, files.last_seen, addresses) : done;
}

Result<Program> Configured(const Context& context, std::string_view name, const Files& files) {
  Result<Program> program = DriverProgram(context.host, context.state.driver, name);
  if (program) program->words.insert(program->words.end(), {"-c", files.config.string()});
  if (program && context.host.Has(files.hosts)) program->hosts = files.hosts;
  return program;
}

}  // namespace

live::Task<Result<std::string>> EnsureDaemon(const Context& context, std::vector<domains::Member> peers) {
  const Host& host = context.host;
  const Files files;
  std::string own_address;
  for (const domains::Member& peer : peers) {
    if (peer.address.empty()) co_return fmt::format("the node {} has no internal address", peer.name);
    if (peer.name == host.node_name) own_address = peer.address;
  }

  const Daemon daemon(host, files.folder);
  const std::string waiting = "waiting for nvidia-imex" + daemon.LastWords();
  Result<> done = co_await ListPeers(context, files, daemon, peers);
  const Result<Program> server = Configured(context, "nvidia-imex", files);
  if (!server) co_return std::unexpected(server.error());
  Result<Program> probe = Configured(context, "nvidia-imex-ctl", files);
  if (!probe) co_return std::unexpected(probe.error());
  if (done) done = EnsureImexControlNode(host);
  if (done) done = EnsureText(host, files.config, ConfigFor(files, own_address) + SecurityFor(host));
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
