#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "api/yaml.h"
#include "base/check.h"
#include "base/text.h"
#include "controllers/jobs/controller.h"
#include "scheduler/test_server.h"

namespace berth::jobs::testing {

// What goes wrong once one write of the controller's has been applied.
struct Mishap {
  enum class Kind : uint8_t { kNone, kCrash, kReplyLost };

  Kind kind = Kind::kNone;
  // From 1.
  int write = 0;
};

// For tests: the controller and one Job, "j", on a fake API server. The stage plays scheduler and kubelet, and takes
// the commands that testdata/README.md lists.
class Stage {
 public:
  explicit Stage(Mishap mishap = {}) : mishap_(mishap) {
    server_.intercept = [this](Call& call) { return Intercept(call); };
    berth_ = std::make_unique<Berth>(loop_, transport_);
  }

  // Several commands are joined by " & ", and the controller sees nothing of them until all are done.
  void Run(std::string_view line) {
    for (const std::string_view command : SplitAt(line, '&')) Do(Trimmed(command));
    Settle();
  }

  std::string Describe() {
    if (!server_.objects.contains("jobs/j")) return "no Job";
    const Json status = server_.objects["jobs/j"]["status"];
    const Json state = status.value("state", Json::object());
    std::vector<std::string> words = {state.value("phase", "(none)")};
    if (state.contains("reason")) words.push_back(fmt::format("({})", state.value("reason", "")));
    for (const char* count : {"retryCount", "pending", "running", "succeeded", "failed", "terminating"}) {
      if (status.contains(count)) words.push_back(fmt::format("{}={}", count, status[count].get<int>()));
    }
    for (const std::string& key : Keys("podgroups/"))
      words.push_back(fmt::format("gang={}", server_.objects[key]["spec"]["minMember"].get<int>()));
    if (!made_.empty()) words.emplace_back("|");
    for (const auto& [key, times] : made_) {
      words.push_back(fmt::format(server_.objects.contains(key) ? fmt::runtime("{}#{}") : fmt::runtime("({}#{})"),
                                  key.substr(key.find('-') + 1), times));
    }
    for (const char* plural : {"commands/", "configmaps/", "services/", "persistentvolumeclaims/"}) {
      if (!Keys(plural).empty()) words.push_back(fmt::format("+{:.{}}", plural, std::string_view(plural).size() - 1));
    }
    return fmt::format("{}", fmt::join(words, " "));
  }

  [[nodiscard]] int writes() const { return writes_; }

 private:
  using Server = scheduler::TestServer;
  using Call = Server::Call;
  using Json = Server::Json;

  struct Berth {
    Berth(kube::Loop& loop, kube::Transport& transport)
        : watches(loop, transport), writes(loop, transport), events(loop, writes) {
      controller =
          MakeController({.loop = loop, .watches = watches, .writes = writes, .events = events}, names, unrivalled);
      watches.Start();
    }

    std::vector<std::string> names = {"volcano"};
    bool unrivalled = true;
    live::Watches watches;
    live::WriteQueue writes;
    live::Events events;
    std::unique_ptr<live::Controller> controller;
  };

  static Json FromYaml(std::string_view text) {
    return Json::parse(api::ParseDocuments(text, "scenario").value().documents.at(0).json);
  }

  std::vector<std::string> Keys(std::string_view prefix) const {
    std::vector<std::string> keys;
    for (const auto& [key, object] : server_.objects) {
      if (key.starts_with(prefix)) keys.push_back(key);
    }
    return keys;
  }

  void Add(const std::string& key, Json object) {
    object["metadata"]["uid"] = fmt::format("u{}", ++serial_);
    object["metadata"]["creationTimestamp"] = FormatTime(loop_.Now());
    server_.Put(key, std::move(object));
  }

  void SetSpec(Json spec) {
    for (Json& task : spec["tasks"])
      task["template"] = Json::parse(R"({"spec": {"containers": [{"name": "c", "image": "i"}]}})");
    const Json job = {{"spec", spec}, {"metadata", {{"generation", ++generation_}}}};
    generation_ == 1 ? Add("jobs/j", job) : server_.Patch("jobs/j", job.dump());
  }

  void SetPod(const std::string& key, const char* phase, int exit_code = 0, int restarts = 0) {
    Json container = {{"ready", true}, {"restartCount", restarts}};
    if (exit_code != 0)
      container["state"]["terminated"] = {{"exitCode", exit_code}, {"finishedAt", FormatTime(loop_.Now())}};
    server_.Patch(key, Json{{"status", {{"phase", phase}, {"containerStatuses", Json::array({container})}}}}.dump());
  }

  void AskToLeave(const std::string& key) {
    if (server_.objects.at(key)["status"].value("phase", "") != "Running") return server_.Delete(key);
    const Json grace = {{"deletionTimestamp", FormatTime(loop_.Now() + std::chrono::seconds(30))},
                        {"deletionGracePeriodSeconds", 30}};
    server_.Patch(key, Json{{"metadata", grace}}.dump());
    SetPod(key, "Failed", 143);
  }

  void Do(std::string_view command) {
    const std::vector<std::string_view> words = WordsIn(command);
    const std::string verb(words.at(0));
    const std::string_view rest = Trimmed(command.substr(verb.size()));
    const std::string pod = words.size() > 1 ? fmt::format("pods/j-{}", words[1]) : "";
    const int number = words.size() > 2 ? static_cast<int>(ParseWholeNumber(words[2]).value_or(0)) : 1;
    if (verb == "job") return SetSpec(FromYaml(rest));
    if (verb == "succeed") return SetPod(pod, "Succeeded");
    if (verb == "fail") return SetPod(pod, "Failed", number);
    if (verb == "restarts") return SetPod(pod, "Running", 0, number);
    if (verb == "delete") return AskToLeave(pod);
    if (verb == "half-delete")
      return server_.Patch(pod, Json{{"metadata", {{"deletionTimestamp", FormatTime(loop_.Now())}}}}.dump());
    if (verb == "disrupt")
      return server_.Patch(
          pod, R"({"status": {"phase": "Failed", "conditions": [{"type": "DisruptionTarget", "status": "True"}]}})");
    if (verb == "strand") {
      return server_.Patch(
          Keys("podgroups/").at(0),
          R"({"status": {"phase": "Unknown", "conditions": [{"type": "Unschedulable", "status": "True"}]}})");
    }
    if (verb == "command") {
      const Json target = {{"apiVersion", "batch.volcano.sh/v1alpha1"}, {"kind", "Job"}, {"name", "j"}};
      return Add(fmt::format("commands/c{}", serial_), {{"action", rest}, {"target", target}});
    }
    if (verb == "wait") return loop_.Advance(ParseDuration(rest).value());
    if (verb == "stop") return berth_.reset();
    if (verb == "start") return Restart();
    Check(verb == "hold" || verb == "release", "the command is known");
    verb == "hold" ? static_cast<void>(held_.emplace(rest)) : static_cast<void>(held_.erase(std::string(rest)));
  }

  void Restart() {
    berth_.reset();
    loop_.Drain();
    server_.Flush();
    crashed_ = false;
    ++calls_;
    berth_ = std::make_unique<Berth>(loop_, transport_);
  }

  // Whether the scheduler or a kubelet had anything to do.
  bool PlayCluster() {
    bool acted = false;
    for (const std::string& key : Keys("podgroups/")) {
      const std::string phase = server_.objects[key]["status"].value("phase", "");
      const std::string wanted = held_.contains("admission") ? "Pending" : "Inqueue";
      if (phase == wanted || (!phase.empty() && phase != "Pending")) continue;
      server_.Patch(key, Json{{"status", {{"phase", wanted}}}}.dump());
      acted = true;
    }
    for (const std::string& key : Keys("pods/")) {
      Json& pod = server_.objects[key];
      const bool leaving = pod["metadata"].contains("deletionTimestamp");
      if (leaving ? held_.contains("leaving") : held_.contains("starting") || pod["status"].contains("phase")) continue;
      leaving ? server_.Delete(key) : SetPod(key, "Running");
      acted = true;
    }
    return acted;
  }

  void Settle() {
    for (int round = 0, before = -1; before != calls_; ++round) {
      Check(round < 100, "the controller comes to rest");
      before = calls_;
      server_.Flush();
      loop_.Advance(std::chrono::milliseconds(100));
      if (PlayCluster()) ++calls_;
      if (crashed_) Restart();
    }
  }

  bool Intercept(Call& call) {
    ++calls_;
    const std::string what = Server::Describe(call);
    if (crashed_ || !call.open()) return true;
    if (what == "GET ") {
      call.Answer(200, R"({"resources": [{"name": "jobs"}, {"name": "podgroups"}, {"name": "commands"}]})");
    } else if (what == "POST events") {
      call.Answer(201);
    } else if (call.request.method == kube::Method::kGet) {
      return false;
    } else {
      const Mishap::Kind mishap = ++writes_ == mishap_.write ? mishap_.kind : Mishap::Kind::kNone;
      const kube::Reply reply = Write(call.request, what);
      crashed_ = mishap == Mishap::Kind::kCrash;
      if (!crashed_) call.Finish(mishap == Mishap::Kind::kNone ? reply : kube::Reply::Lost("the connection broke"));
    }
    return true;
  }

  // What the server lacks: fresh uids, dry runs, refusals, and deletion with a precondition and a grace period.
  kube::Reply Write(const kube::Request& request, const std::string& what) {
    const std::string target = what.substr(what.find(' ') + 1);
    if (request.method == kube::Method::kPatch) return server_.Apply(request);
    const Json body = Json::parse(request.body);
    if (request.method == kube::Method::kDelete) {
      if (!server_.objects.contains(target)) return Server::Refusal(404, "NotFound");
      if (body["preconditions"]["uid"] != server_.objects[target]["metadata"]["uid"])
        return Server::Refusal(409, "Conflict");
      const Json& metadata = server_.objects[target]["metadata"];
      if (!metadata.contains("deletionGracePeriodSeconds")) {
        target.starts_with("pods/") && !metadata.contains("deletionTimestamp") ? AskToLeave(target)
                                                                               : server_.Delete(target);
      }
      return kube::Reply::FromHttp(200, "{}");
    }
    const std::string key = target + "/" + body["metadata"]["name"].get<std::string>();
    if (target == "pods" && held_.contains("quota")) return Server::Refusal(403, "Forbidden");
    if (key.starts_with("pods/j-bad-")) return Server::Refusal(422, "Invalid");
    if (server_.objects.contains(key)) return Server::Refusal(409, "AlreadyExists");
    if (request.path.contains("dryRun")) return kube::Reply::FromHttp(201, request.body);
    if (target == "pods") ++made_[key];
    Add(key, body);
    return kube::Reply::FromHttp(201, server_.objects[key].dump());
  }

  Mishap mishap_;
  kube::FakeLoop loop_;
  kube::FakeTransport transport_{loop_};
  Server server_{loop_, transport_};
  std::unique_ptr<Berth> berth_;
  bool crashed_ = false;
  int calls_ = 0;
  int writes_ = 0;
  int serial_ = 0;
  int generation_ = 0;
  std::set<std::string, std::less<>> held_;
  // How often each pod has been created.
  StringMap<int> made_;
};

}  // namespace berth::jobs::testing
