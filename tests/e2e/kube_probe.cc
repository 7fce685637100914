// Lets test_client.py drive the real client. Takes a kubeconfig, or the folder of a service account; reads one command
// a line from a pipe, and prints what happens. Ends with its input, or on SIGTERM.
//
//   send METHOD PATH TIMEOUT_MS [BODY]       reply applied|refused|unknown CODE BODY_OR_MESSAGE
//   watch API_VERSION PLURAL [LABELS [meta]] put KEY FIELDS | erase KEY | synced COUNT | unavailable MESSAGE
//   resources API_VERSION                    names NAME...
//   lead LEASE SECONDS                       leading | lost WHY; from now on, writes need the lease
#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <sstream>
#include <vector>

#include "k8s/client/discovery.h"
#include "k8s/client/http_transport.h"
#include "k8s/client/leader.h"
#include "k8s/client/watcher.h"

namespace berth::kube {
namespace {

void Say(std::string_view line) {
  fmt::print("{}\n", line.substr(0, line.find('\n')));
  (void)std::fflush(stdout);
}

std::string NextWord(std::istream& words) {
  std::string word;
  words >> word;
  return word;
}

class Probe {
 public:
  Result<> Run(const Config& config) {
    auto transport =
        MakeHttpTransport(loop_, config, {.may_write = [this] { return !elector_ || elector_->leading(); }});
    auto lease_transport = MakeHttpTransport(loop_, config);
    if (!transport) return std::unexpected(transport.error());
    if (!lease_transport) return std::unexpected(lease_transport.error());
    transport_ = *std::move(transport);
    lease_transport_ = *std::move(lease_transport);
    const Handle input = loop_.WatchFile(STDIN_FILENO, {.read = true}, [this](EventLoop::Readiness) { ReadInput(); });
    const Handle termination = loop_.OnTermination([this] { Terminate(); });
    loop_.Run();
    return {};
  }

 private:
  void Terminate() {
    if (elector_) {
      elector_->Release([this] { loop_.Stop(); });
    } else {
      loop_.Stop();
    }
  }

  void ReadInput() {
    std::array<char, 4096> buffer{};
    const ssize_t count = read(STDIN_FILENO, buffer.data(), buffer.size());
    if (count <= 0) {
      loop_.Stop();
      return;
    }
    input_.append(buffer.data(), count);
    for (size_t end = input_.find('\n'); end != std::string::npos; end = input_.find('\n')) {
      std::istringstream words(input_.substr(0, end));
      input_.erase(0, end + 1);
      const std::string command = NextWord(words);
      if (command == "send") Send(words);
      if (command == "watch") Watch(words);
      if (command == "lead") Lead(words);
      if (command == "resources") DiscoverResources(*transport_, NextWord(words), SayNames).Detach();
    }
  }

  static void SayNames(const Result<std::vector<std::string>>& names) {
    Say(names ? fmt::format("names {}", fmt::join(*names, " ")) : "error " + names.error().message);
  }

  void Send(std::istream& words) {
    Request request;
    const std::string method = NextWord(words);
    for (const Method each : {Method::kPost, Method::kPut, Method::kPatch, Method::kDelete}) {
      if (NameOf(each) == method) request.method = each;
    }
    if (request.method == Method::kPatch) request.content_type = kMergePatch;
    request.path = NextWord(words);
    request.timeout = Duration(std::stoi(NextWord(words)));
    std::getline(words >> std::ws, request.body);
    const auto say = [](const Reply& reply) {
      static constexpr std::array kOutcomes = {"applied", "refused", "unknown"};
      Say(fmt::format("reply {} {} {}", kOutcomes.at(static_cast<size_t>(reply.outcome)), reply.code,
                      reply.ok() ? reply.body : reply.Describe()));
    };
    transport_->Send(std::move(request), say).Detach();
  }

  void Watch(std::istream& words) {
    const Resource resource{.api_version = NextWord(words), .plural = NextWord(words)};
    const Selection selection{.label_selector = NextWord(words), .metadata_only = NextWord(words) == "meta"};
    const auto put = [](api::Json object) {
      std::string line = "put " + api::KeyOf(object["metadata"]["namespace"].View(), object["metadata"]["name"].View());
      object.ForEachField([&](std::string_view key, api::Json) {
        if (key != "kind" && key != "apiVersion" && key != "metadata") line.append(" ").append(key);
      });
      Say(line);
    };
    watchers_.emplace_back(
        loop_, *transport_, resource, selection,
        WatchCallbacks{.put = put,
                       .erase = [](const api::Ref& ref) { Say("erase " + ref.key()); },
                       .synced = [this, i = watchers_.size()] { Say(fmt::format("synced {}", watchers_[i].size())); },
                       .unavailable = [](Unavailable, const std::string& message) { Say("unavailable " + message); }});
  }

  void Lead(std::istream& words) {
    const std::string name = NextWord(words);
    const Duration length = std::chrono::seconds(std::stoi(NextWord(words)));
    elector_.emplace(loop_, *lease_transport_,
                     LeaseOptions{.ns = "default",
                                  .name = name,
                                  .identity = UniqueIdentity(),
                                  .lease_duration = length,
                                  .renew_deadline = length * 2 / 3,
                                  .retry_period = std::chrono::milliseconds(500)},
                     LeaderCallbacks{.started = [] { Say("leading"); }, .lost = Say});
  }

  EventLoop loop_;
  std::unique_ptr<Transport> transport_;
  std::unique_ptr<Transport> lease_transport_;
  std::vector<Watcher> watchers_;
  std::optional<LeaderElector> elector_;
  std::string input_;
};

Result<> RunProbe(const std::string& path) {
  ConfigSource source;
  (std::filesystem::is_directory(path) ? source.service_account_folder : source.kubeconfig) = path;
  const Result<Config> config = LoadConfig(source);
  if (!config) return std::unexpected(config.error());
  return Probe().Run(*config);
}

}  // namespace
}  // namespace berth::kube

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const berth::Result<> result = berth::kube::RunProbe(argv[1]);
  if (!result) berth::kube::Say("error " + result.error().message);
  return result ? 0 : 1;
}
