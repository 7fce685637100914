#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "base/check.h"
#include "base/text.h"
#include "controllers/jobs/controller.h"
#include "fake_server/test_server.h"
#include "k8s/api/yaml.h"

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
    store_.Observe([this](const std::string& key, const Json& /*object*/, fake::Change change) {
      if (change == fake::Change::kAdded && key.starts_with("pods/")) ++made_[key];
      if (change == fake::Change::kAdded && key.starts_with("podgroups/")) ++groups_made_;
    });
    store_.Create("nodes/n", Json::object());
    berth_ = std::make_unique<Berth>(loop_, transport_);
  }

  // Several commands are joined by " & ", and the controller sees nothing of them until all are done.
  void Run(std::string_view line) {
    for (const std::string_view command : SplitAt(line, '&')) Do(Trimmed(command));
    Settle();
  }

  std::string Describe() {
    if (store_.Find("jobs/j") == nullptr) return "no Job";
    const Json status = server_.Copy("jobs/j")["status"];
    const Json state = status.value("state", Json::object());
    std::vector<std::string> words = {state.value("phase", "(none)")};
    if (state.contains("reason")) words.push_back(fmt::format("({})", state.value("reason", "")));
    for (const char* count : {"retryCount", "pending", "running", "succeeded", "failed", "terminating"}) {
      if (status.contains(count)) words.push_back(fmt::format("{}={}", count, status[count].get<int>()));
    }
    for (const std::string& key : store_.Keys("podgroups"))
      words.push_back(fmt::format("gang={}", server_.Copy(key)["spec"]["minMember"].get<int>()));
    if (!made_.empty()) words.emplace_back("|");
    for (const auto& [key, times] : made_) {
      words.push_back(fmt::format(store_.Find(key) != nullptr ? fmt::runtime("{}#{}") : fmt::runtime("({}#{})"),
                                  key.substr(key.find('-') + 1), times));
    }
    for (const char* plural : {"commands", "configmaps", "services", "persistentvolumeclaims"}) {
      if (!store_.Keys(plural).empty()) words.push_back(fmt::format("+{}", plural));
    }
    return fmt::format("{}", fmt::join(words, " "));
  }

  [[nodiscard]] int groups_made() const { return groups_made_; }
  [[nodiscard]] size_t pods() const { return store_.Keys("pods").size(); }
  [[nodiscard]] int writes() const { return writes_; }

 private:
  using Call = fake::TestServer::Call;
  using Json = fake::Json;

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
    return fake::Parse(api::ParseDocuments(text, "scenario").value().documents.at(0).json);
  }

  void SetSpec(Json spec) {
    for (Json& task : spec["tasks"]) {
      task["template"] = fake::Parse(R"({"spec": {"containers": [{"name": "c", "image": "i"}]}})");
      if (task["name"] == "bad") task["template"]["spec"]["dnsPolicy"] = "bad";
    }
    const Json job = {{"spec", spec}};
    store_.Find("jobs/j") == nullptr ? store_.Create("jobs/j", job) : store_.Patch("jobs/j", job.dump());
  }

  void SetPod(const std::string& key, const char* phase, int exit_code = 0, int restarts = 0) {
    Json container = {{"ready", true}, {"restartCount", restarts}};
    if (exit_code != 0)
      container["state"]["terminated"] = {{"exitCode", exit_code}, {"finishedAt", FormatTime(loop_.Now())}};
    const Json status = {{"phase", phase}, {"containerStatuses", Json::array({container})}};
    store_.Patch(key, Json{{"spec", {{"nodeName", "n"}}}, {"status", status}}.dump());
  }

  // A kubelet stops the containers of a pod that is deleted, well before it lets the pod go.
  void StopDeletedPods() {
    for (const std::string& key : store_.Keys("pods")) {
      const Json& pod = store_.Get(key);
      const bool asked = fake::IntIn(fake::At(pod, "metadata", "deletionGracePeriodSeconds")) > 0;
      if (asked && !fake::HasEnded(pod) && !held_.contains("kubelet")) SetPod(key, "Failed", 143);
    }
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
    if (verb == "delete") {
      store_.Delete(pod);
      return StopDeletedPods();
    }
    if (verb == "half-delete")
      return store_.Patch(pod, Json{{"metadata", {{"deletionTimestamp", FormatTime(loop_.Now())}}}}.dump());
    if (verb == "disrupt")
      return store_.Patch(
          pod, R"({"status": {"phase": "Failed", "conditions": [{"type": "DisruptionTarget", "status": "True"}]}})");
    if (verb == "evict") {
      store_.Patch(pod, R"({"status": {"conditions": [{"type": "DisruptionTarget", "status": "True"}]}})");
      store_.Delete(pod);
      return StopDeletedPods();
    }
    if (verb == "reject") return store_.Patch(pod, R"({"status": {"phase": "Failed", "reason": "OutOfcpu"}})");
    if (verb == "apply") {
      const std::string key(words.at(1));
      const Json object = FromYaml(Trimmed(rest.substr(key.size())));
      return store_.Find(key) == nullptr ? store_.Create(key, object) : store_.Patch(key, object.dump());
    }
    if (verb == "lose-node") {
      held_.emplace("kubelet");
      return store_.Patch("nodes/n", R"({"spec": {"taints": [{"key": "node.kubernetes.io/unreachable"}]}})");
    }
    if (verb == "quota" || verb == "capacity") {
      (verb == "quota" ? quota_ : capacity_) = ParseWholeNumber(rest).value();
      return;
    }
    if (verb == "strand") {
      return store_.Patch(
          store_.Keys("podgroups").at(0),
          R"({"status": {"phase": "Unknown", "conditions": [{"type": "Unschedulable", "status": "True"}]}})");
    }
    if (verb == "command") {
      const Json target = {{"apiVersion", "batch.volcano.sh/v1alpha1"}, {"kind", "Job"}, {"name", "j"}};
      return store_.Create(fmt::format("commands/c{}", store_.version()), {{"action", rest}, {"target", target}});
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
    for (const std::string& key : store_.Keys("podgroups")) {
      const std::string phase = server_.Copy(key)["status"].value("phase", "");
      const std::string wanted = held_.contains("admission") ? "Pending" : "Inqueue";
      if (phase == wanted || (!phase.empty() && phase != "Pending")) continue;
      store_.Patch(key, Json{{"status", {{"phase", wanted}}}}.dump());
      acted = true;
    }
    const auto has_node = [&](const std::string& key) { return store_.Get(key).at("spec").contains("nodeName"); };
    auto placed = static_cast<size_t>(std::ranges::count_if(store_.Keys("pods"), has_node));
    for (const std::string& key : store_.Keys("pods")) {
      Json pod = server_.Copy(key);
      const bool leaving = pod["metadata"].contains("deletionTimestamp");
      if (leaving ? held_.contains("leaving") || held_.contains("kubelet")
                  : held_.contains("starting") || pod["status"]["phase"] != "Pending")
        continue;
      if (!leaving && placed++ >= capacity_) continue;
      leaving ? store_.Erase(key) : SetPod(key, "Running");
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
    if (crashed_ || !call.open()) return true;
    if (fake::TestServer::Describe(call) == "POST events") {
      call.Answer(201);
    } else if (call.request.method == kube::Method::kGet) {
      return false;
    } else {
      const Mishap::Kind mishap = ++writes_ == mishap_.write ? mishap_.kind : Mishap::Kind::kNone;
      const kube::Reply reply = Write(call);
      crashed_ = mishap == Mishap::Kind::kCrash;
      if (!crashed_) call.Finish(mishap == Mishap::Kind::kNone ? reply : kube::Reply::Lost("the connection broke"));
    }
    return true;
  }

  kube::Reply Write(const Call& call) {
    if (fake::TestServer::Describe(call) == "POST pods") {
      if (held_.contains("policy")) return fake::Refusal(403, "Forbidden");
      if (pods() >= quota_) return fake::Refusal(403, "Forbidden", "exceeded quota: q");
      if (call.request.body.contains(R"("dnsPolicy":"bad")")) return fake::Refusal(422, "Invalid");
    }
    kube::Reply reply = fake::Serve(store_, call.request);
    StopDeletedPods();
    return reply;
  }

  Mishap mishap_;
  kube::FakeLoop loop_;
  kube::FakeTransport transport_{loop_};
  fake::TestServer server_{loop_, transport_};
  fake::Store& store_ = server_.store;
  std::unique_ptr<Berth> berth_;
  bool crashed_ = false;
  int calls_ = 0;
  int writes_ = 0;
  int groups_made_ = 0;
  // How many pods may exist, and how many may have a node.
  size_t quota_ = SIZE_MAX;
  size_t capacity_ = SIZE_MAX;
  std::set<std::string, std::less<>> held_;
  // How often each pod has been created.
  StringMap<int> made_;
};

}  // namespace berth::jobs::testing
