#include "k8s/client/exec_plugin.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <memory>
#include <system_error>

#include "base/process.h"
#include "base/text.h"
#include "k8s/api/json.h"

namespace berth::kube {
namespace {

constexpr Duration kUnattendedPluginTimeout = std::chrono::minutes(1);
constexpr Duration kInteractivePluginTimeout = std::chrono::minutes(10);
// Its exit is polled for, because a helper that it leaves behind may keep its output open.
constexpr Duration kExitPollPeriod = std::chrono::milliseconds(10);
constexpr size_t kLongestPluginOutput = size_t{1} << 20U;

Result<ExecCredential> ParseCredential(std::string_view text, std::string_view api_version) {
  api::JsonParser parser;
  const Result<api::Json> document = parser.Parse(text);
  if (!document) return Fail("its output is not JSON");
  try {
    if ((*document)["kind"].View() != "ExecCredential" || (*document)["apiVersion"].View() != api_version) {
      return Fail(fmt::format("its output is not an ExecCredential of {}", api_version));
    }
    const api::Json status = (*document)["status"];
    ExecCredential credential{.token = std::string(Trimmed(status["token"].View())),
                              .certificate = status["clientCertificateData"].String(),
                              .key = status["clientKeyData"].String(),
                              .expires = status["expirationTimestamp"].Time()};
    if (credential.certificate.empty() != credential.key.empty()) return Fail("it gave half of a certificate and key");
    if (credential.token.empty() && credential.key.empty()) return Fail("it gave neither a token nor a certificate");
    if (HasControlCharacter(credential.token)) return Fail("its token has a control character");
    return credential;
  } catch (const api::FieldError& error) {
    return Fail(error.what());
  }
}

std::vector<std::string> PluginEnvironment(const ExecPlugin& plugin, bool interactive) {
  StringMap<std::string> variables = ProcessEnvironment();
  for (const std::string& entry : plugin.env) {
    const size_t equals = entry.find('=');
    variables[entry.substr(0, equals)] = entry.substr(equals + 1);
  }
  variables["KUBERNETES_EXEC_INFO"] =
      fmt::format(R"({{"kind":"ExecCredential","apiVersion":"{}","spec":{{"interactive":{}{}}}}})", plugin.api_version,
                  interactive, plugin.cluster_info.empty() ? "" : R"(,"cluster":)" + plugin.cluster_info);
  std::vector<std::string> entries;
  entries.reserve(variables.size());
  for (const auto& [name, value] : variables) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

Result<Process> StartPlugin(const ExecPlugin& plugin, bool interactive, int output) {
  std::vector<std::string> words = plugin.args;
  words.insert(words.begin(), plugin.command);
  Result<Process> process = Process::Start({.words = std::move(words),
                                            .environment = PluginEnvironment(plugin, interactive),
                                            .input = interactive ? STDIN_FILENO : -1,
                                            .output = output,
                                            .errors = STDERR_FILENO});
  if (process || plugin.install_hint.empty()) return process;
  return Fail(process.error().message + ". " + plugin.install_hint);
}

class PluginRun {
 public:
  PluginRun(EventLoop& loop, ExecPlugin plugin, std::function<void(Result<ExecCredential>)> done)
      : loop_(loop), plugin_(std::move(plugin)), done_(std::move(done)), poll_(loop.Post([this] { Start(); })) {}
  PluginRun(const PluginRun&) = delete;
  PluginRun& operator=(const PluginRun&) = delete;
  ~PluginRun() { Stop(); }

 private:
  void Start() {
    const bool interactive = plugin_.interactive_mode != "Never" && isatty(STDIN_FILENO) != 0;
    std::array<int, 2> ends{};
    if (plugin_.interactive_mode == "Always" && !interactive) {
      Finish(Fail("it needs a terminal, and standard input is not one"));
      return;
    }
    if (pipe2(ends.data(), O_CLOEXEC) != 0) {
      Finish(Fail(std::generic_category().message(errno)));
      return;
    }
    pipe_ = ends[0];
    Result<Process> process = StartPlugin(plugin_, interactive, ends[1]);
    close(ends[1]);
    if (!process) {
      Finish(std::unexpected(process.error()));
      return;
    }
    process_.emplace(*std::move(process));
    fcntl(pipe_, F_SETFL, O_NONBLOCK);
    timeout_ = loop_.After(interactive ? kInteractivePluginTimeout : kUnattendedPluginTimeout,
                           [this] { Finish(Fail("it did not finish in time")); });
    Poll();
  }

  void Poll() {
    const bool exited = process_->HasEnded();
    std::array<char, 4096> buffer{};
    while (output_.size() <= kLongestPluginOutput) {
      const ssize_t count = read(pipe_, buffer.data(), buffer.size());
      if (count <= 0) break;
      output_.append(buffer.data(), count);
    }
    if (output_.size() > kLongestPluginOutput) {
      Finish(Fail("its output is too long"));
    } else if (!exited) {
      poll_ = loop_.After(kExitPollPeriod, [this] { Poll(); });
    } else if (!process_->succeeded()) {
      Finish(Fail("it " + process_->Ending()));
    } else {
      Finish(ParseCredential(output_, plugin_.api_version));
    }
  }

  // May destroy this.
  void Finish(Result<ExecCredential> result) {
    Stop();
    if (!result) result = Fail(fmt::format("credential plugin {}: {}", plugin_.command, result.error().message));
    std::exchange(done_, nullptr)(std::move(result));
  }

  void Stop() {
    poll_.Cancel();
    timeout_.Cancel();
    if (pipe_ >= 0) close(std::exchange(pipe_, -1));
    process_.reset();
  }

  EventLoop& loop_;
  ExecPlugin plugin_;
  std::function<void(Result<ExecCredential>)> done_;
  std::optional<Process> process_;
  int pipe_ = -1;
  std::string output_;
  Handle poll_;
  Handle timeout_;
};

}  // namespace

Handle RunExecPlugin(EventLoop& loop, const ExecPlugin& plugin, std::function<void(Result<ExecCredential>)> done) {
  return Handle([run = std::make_shared<PluginRun>(loop, plugin, std::move(done))]() mutable { run.reset(); });
}

}  // namespace berth::kube
