#include "model/jobs/plugin_options.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <string_view>
#include <variant>

#include "model/workload/annotations.h"

namespace berth::jobs {
namespace {

constexpr int32_t kHighestPort = 65535;

struct Flag {
  std::string_view name;
  std::variant<std::string*, bool*, int32_t*> value;
  int32_t most = kHighestPort;
};

Result<> SetFlag(const Flag& flag, std::string_view text) {
  if (std::string* const* string = std::get_if<std::string*>(&flag.value)) {
    **string = text;
  } else if (bool* const* on = std::get_if<bool*>(&flag.value)) {
    const auto is = [&](std::initializer_list<std::string_view> words) { return std::ranges::count(words, text) > 0; };
    const bool yes = is({"1", "t", "T", "true", "True", "TRUE"});
    if (!yes && !is({"0", "f", "F", "false", "False", "FALSE"})) return Fail("must be true or false");
    **on = yes;
  } else {
    const int32_t number = workload::ReadInt(text).value_or(0);
    if (number < 1 || number > flag.most) return Fail(fmt::format("must be a number from 1 to {}", flag.most));
    *std::get<int32_t*>(flag.value) = number;
  }
  return {};
}

// As Go reads flags: one dash or two, and the value after "=" or, unless it is a boolean, in the next argument.
void ReadFlags(api::Json json, const std::vector<Flag>& flags, Complaints& complaints) {
  const std::vector<api::Json> arguments = json.Items();
  for (size_t i = 0; i < arguments.size(); ++i) {
    const api::Json argument = arguments[i];
    const std::string_view text = argument.View();
    if (text.empty()) continue;
    const size_t equals = text.find('=');
    std::string_view name = text.substr(0, equals);
    name.remove_prefix(name.starts_with("--") ? 2 : name.starts_with('-') ? 1 : name.size());
    const auto flag = std::ranges::find(flags, name, &Flag::name);
    if (flag == flags.end()) {
      std::vector<std::string_view> names(flags.size());
      std::ranges::transform(flags, names.begin(), &Flag::name);
      complaints.Add(argument, fmt::format("unknown argument; the plugin takes --{}", fmt::join(names, ", --")));
      continue;
    }
    Result<> set = Fail("needs a value");
    if (equals != std::string_view::npos) {
      set = SetFlag(*flag, text.substr(equals + 1));
    } else if (std::holds_alternative<bool*>(flag->value)) {
      set = SetFlag(*flag, "true");
    } else if (i + 1 < arguments.size()) {
      set = SetFlag(*flag, arguments[++i].View());
    }
    if (!set) complaints.Add(argument, fmt::format("--{} {}", name, set.error().message));
  }
}

std::vector<Flag> FlagsOf(SvcOptions& svc) {
  return {{"publish-not-ready-addresses", &svc.publish_not_ready},
          {"disable-network-policy", &svc.disable_network_policy},
          {"inject-hosts-env", &svc.inject_hosts_env}};
}

std::vector<Flag> FlagsOf(SshOptions& ssh) {
  return {{"ssh-key-file-path", &ssh.path},
          {"ssh-private-key", &ssh.private_key},
          {"ssh-public-key", &ssh.public_key},
          {"ssh-port", &ssh.port}};
}

std::vector<Flag> FlagsOf(PytorchOptions& pytorch) {
  return {{"master", &pytorch.master},
          {"worker", &pytorch.worker},
          {"port", &pytorch.port},
          {"wait-master-enabled", &pytorch.wait_for_master},
          {"wait-master-timeout", &pytorch.wait_seconds, INT32_MAX},
          {"wait-master-image", &pytorch.wait_image}};
}

std::vector<Flag> FlagsOf(MpiOptions& mpi) {
  return {{"master", &mpi.master}, {"worker", &mpi.worker}, {"port", &mpi.port}};
}

std::vector<Flag> FlagsOf(TensorflowOptions& tensorflow) {
  return {{"ps", &tensorflow.ps},
          {"worker", &tensorflow.worker},
          {"chief", &tensorflow.chief},
          {"evaluator", &tensorflow.evaluator},
          {"port", &tensorflow.port}};
}

std::vector<Flag> FlagsOf(RayOptions& ray) {
  return {{"head", &ray.head},
          {"headContainer", &ray.head_container},
          {"worker", &ray.worker},
          {"workerContainer", &ray.worker_container},
          {"port", &ray.port},
          {"dashboardPort", &ray.dashboard_port},
          {"clientPort", &ray.client_port}};
}

}  // namespace

std::vector<std::string> Plugins::names() const {
  std::vector<std::string> names;
  if (env) names.emplace_back("env");
  if (svc) names.emplace_back("svc");
  if (ssh) names.emplace_back("ssh");
  if (pytorch) names.emplace_back("pytorch");
  if (mpi) names.emplace_back("mpi");
  if (tensorflow) names.emplace_back("tensorflow");
  if (ray) names.emplace_back("ray");
  return names;
}

Plugins ReadPlugins(api::Json json, Complaints& complaints) {
  Plugins plugins;
  json.ForEachField([&](std::string_view name, api::Json arguments) {
    if (name == "env") {
      plugins.env = true;
    } else if (name == "svc") {
      ReadFlags(arguments, FlagsOf(plugins.svc.emplace()), complaints);
    } else if (name == "ssh") {
      ReadFlags(arguments, FlagsOf(plugins.ssh.emplace()), complaints);
    } else if (name == "pytorch") {
      ReadFlags(arguments, FlagsOf(plugins.pytorch.emplace()), complaints);
    } else if (name == "mpi") {
      ReadFlags(arguments, FlagsOf(plugins.mpi.emplace()), complaints);
    } else if (name == "tensorflow") {
      ReadFlags(arguments, FlagsOf(plugins.tensorflow.emplace()), complaints);
    } else if (name == "ray") {
      ReadFlags(arguments, FlagsOf(plugins.ray.emplace()), complaints);
    } else {
      complaints.Add(
          json,
          fmt::format("there is no plugin \"{}\"; berth has env, svc, ssh, pytorch, mpi, tensorflow and ray", name));
    }
  });
  if (!plugins.svc && (plugins.pytorch || plugins.mpi || plugins.tensorflow || plugins.ray)) plugins.svc.emplace();
  if (!plugins.ssh && plugins.mpi) plugins.ssh.emplace();
  if (plugins.ssh && !plugins.ssh->private_key.empty() && plugins.ssh->public_key.empty()) {
    complaints.Add(json["ssh"], "--ssh-private-key needs --ssh-public-key");
  }
  return plugins;
}

}  // namespace berth::jobs
