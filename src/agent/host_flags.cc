#include "agent/host_flags.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <filesystem>

namespace berth::agent {
namespace {

// As the kubelet names its node.
std::string DefaultNodeName() {
  if (const char* name = std::getenv("NODE_NAME"); name && *name) return name;
  std::array<char, 256> buffer{};
  gethostname(buffer.data(), buffer.size() - 1);
  std::string name = buffer.data();
  std::ranges::transform(name, name.begin(), [](unsigned char each) { return std::tolower(each); });
  return name;
}

}  // namespace

void HostFlags::AddTo(cmdline::Command command) {
  command.Option("--config", config, "The configuration file").Takes("FILE");
  command.Option("--host-root", root, "Where the host's / is mounted").Takes("FOLDER").ShowDefault();
}

void HostFlags::AddNodeNameTo(cmdline::Command command) {
  command.Option("--node-name", node_name, "This node's name; by default $NODE_NAME, else the host name").Takes("NAME");
}

Result<Config> HostFlags::Load() const {
  Result<Config> loaded = LoadConfig(config);
  if (!loaded) return loaded;
  std::error_code error;
  loaded->host.root = std::filesystem::canonical(root, error);
  if (error) return Fail("--host-root " + root + ": " + error.message());
  loaded->host.node_name = node_name.empty() ? DefaultNodeName() : node_name;
  return loaded;
}

}  // namespace berth::agent
