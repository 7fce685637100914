#pragma once

#include <fmt/core.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <sstream>

#include "core/engine/test_topology.h"
#include "core/engine/test_world.h"
#include "k8s/api/manifest.h"
#include "model/workload/adapters/adapter.h"
#include "model/workload/pod_sets.h"

// The scenario language, which testdata/README.md describes.
namespace berth::core::testing {

inline std::vector<std::string> Split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) {
    if (!part.empty()) parts.push_back(part);
  }
  return parts;
}

// "verb name key=value flag".
class Command {
 public:
  explicit Command(const std::string& line) : rest_(line.substr(line.find(' ') + 1)) {
    for (const std::string& word : Split(line, ' ')) {
      const size_t equals = word.find('=');
      equals == std::string::npos ? words_.push_back(word)
                                  : void(options_[word.substr(0, equals)] = word.substr(equals + 1));
    }
  }

  [[nodiscard]] const std::string& verb() const { return words_.at(0); }
  [[nodiscard]] const std::string& name() const { return words_.at(1); }
  [[nodiscard]] const std::string& rest() const { return rest_; }
  [[nodiscard]] bool Has(const std::string& key) const {
    return options_.contains(key) || std::ranges::count(words_, key) > 0;
  }
  [[nodiscard]] std::string Text(const std::string& key, const std::string& fallback = "") const {
    return options_.contains(key) ? options_.at(key) : fallback;
  }
  [[nodiscard]] int32_t Int(const std::string& key, int32_t fallback = 0) const {
    return options_.contains(key) ? std::stoi(options_.at(key)) : fallback;
  }
  [[nodiscard]] Duration Span(const std::string& key) const { return ParseDuration(Text(key)).value(); }
  // "a:1,b:2".
  [[nodiscard]] api::Labels Pairs(const std::string& key) const {
    api::Labels pairs;
    for (const std::string& pair : Split(Text(key), ',')) {
      pairs[pair.substr(0, pair.find(':'))] = pair.substr(pair.find(':') + 1);
    }
    return pairs;
  }
  [[nodiscard]] api::ResourceList Resources(const std::string& key) const {
    const api::Labels short_names = {{"gpu", kGpu}, {"dra", kDraGpu}, {"vram", "memory." + kDraGpu}};
    api::ResourceList list;
    for (const auto& [name, value] : Pairs(key)) {
      list[short_names.contains(name) ? short_names.at(name) : name] = Quantity::Parse(value).value();
    }
    return list;
  }

 private:
  std::string rest_;
  std::vector<std::string> words_;
  api::Labels options_;
};

class Scenario {
 public:
  Scenario() { world_.Put(MakeClass()); }

  // What the command prints.
  std::string Run(const std::string& line) {
    using Handler = void (Scenario::*)(const Command&);
    static const StringMap<Handler> handlers = {
        {"policy", &Scenario::SetPolicy},    {"node", &Scenario::AddNode},
        {"queue", &Scenario::AddQueue},      {"submit", &Scenario::Submit},
        {"apply", &Scenario::Apply},         {"finish", &Scenario::ChangePods},
        {"fail", &Scenario::ChangePods},     {"delete", &Scenario::ChangePods},
        {"recreate", &Scenario::ChangePods}, {"refuse", &Scenario::ChangePods},
        {"crash", &Scenario::ChangePods},    {"remove", &Scenario::Remove},
        {"decide", &Scenario::Decide},       {"status", &Scenario::Status},
        {"after", &Scenario::Wait},          {"reap", &Scenario::Reap},
        {"restart", &Scenario::Restart},     {"hypernode", &Scenario::AddHyperNode},
        {"numa", &Scenario::ReportNuma},     {"reject", &Scenario::ChangePods},
        {"job", &Scenario::AddJob},          {"create", &Scenario::CreatePods},
        {"start", &Scenario::ChangePods},    {"lag", &Scenario::Lag},
        {"rouse", &Scenario::Rouse},         {"namespace", &Scenario::AddNamespace},
        {"book", &Scenario::Book},           {"explain", &Scenario::Explain},
        {"change", &Scenario::ChangePods},   {"terminate", &Scenario::ChangePods}};
    const Command command(line);
    (this->*handlers.at(command.verb()))(command);
    return std::exchange(output_, {});
  }

  Effects DecideOnce() { return world_.Decide(); }
  [[nodiscard]] const World& world() const { return world_; }
  // As last reported.
  [[nodiscard]] const StringMap<QueueReport>& queues() const { return queues_; }

 private:
  void Say(const std::string& line) { output_ += line + "\n"; }
  void Wait(const Command& command) { world_.now += ParseDuration(command.name()).value(); }
  void Reap(const Command& /*command*/) { EXPECT_TRUE(world_.Reap()) << "no pod is terminating"; }
  void Restart(const Command& /*command*/) { world_.Restart(); }
  // Any change of policy wakes every gang.
  void Rouse(const Command& /*command*/) {
    ++world_.policy.search_budget;
    world_.now -= std::chrono::seconds(1);
  }
  void Lag(const Command& command) {
    world_.lagging = command.name() == "on";
    for (const std::string& objection : world_.CatchUp()) Say("undo " + objection);
  }

  void SetPolicy(const Command& command) {
    const auto choose = [&]<typename Enum>(const std::string& key, Enum& field, const std::vector<std::string>& names) {
      if (command.Has(key)) field = static_cast<Enum>(std::ranges::find(names, command.Text(key)) - names.begin());
    };
    Policy& policy = world_.policy;
    choose("reclaim", policy.reclaim, {"onDemand", "strict", "off"});
    choose("eviction", policy.eviction, {"enabled", "reportOnly", "paused"});
    choose("model", policy.quota_model, {"capacity", "proportion"});
    choose("acceleratorNodes", policy.accelerator_nodes, {"last", "exclusive", "open"});
    choose("preemption", policy.preemption, {"off", "on"});
    choose("autoscaler", policy.cluster_autoscaler, {"off", "on"});
    for (const std::string& label : Split(command.Text("tiers"), ',')) policy.network_tiers.push_back({label, label});
    choose("placement", policy.placement, {"pack", "bestFit", "spread"});
    if (command.Has("premiumModels")) policy.premium_models = Split(command.Text("premiumModels"), ',');
    if (command.Has("cap")) policy.max_evicted_devices_per_minute = command.Int("cap");
    if (command.Has("budget")) policy.search_budget = command.Int("budget");
    choose("order", policy.order, {"fair", "submission"});
    for (const auto& [key, field] :
         {std::pair("delay", &policy.max_reclaim_delay), std::pair("yieldAfter", &policy.yield_after),
          std::pair("rebalanceAfter", &policy.rebalance_after)}) {
      if (command.Has(key)) *field = command.Text(key) == "never" ? std::nullopt : std::optional(command.Span(key));
    }
    if (command.Has("steps")) world_.steps = command.Int("steps");
  }

  void AddNode(const Command& command) {
    for (const std::string& name : Split(command.name(), ',')) {
      api::Node node = MakeNode(name, command.Int("cpu", 96), command.Int("gpus"));
      node.meta.labels.merge(command.Pairs("labels"));
      node.allocatable.merge(command.Resources("resources"));
      node.unschedulable = command.Has("cordoned");
      if (command.Has("unreachable")) node.taints = {{.key = "node.kubernetes.io/unreachable", .effect = "NoSchedule"}};
      command.Has("shrunk") ? void(world_.shrunk.insert(name)) : void(world_.shrunk.erase(name));
      world_.Put(node);
      if (!command.Has("dra")) continue;
      api::ResourceSlice slice = MakeSlice(name, command.Text("dra"));
      for (api::Device& device : slice.spec.devices) device.allow_multiple_allocations = command.Has("shareable");
      if (command.Has("failed"))
        slice.spec.devices.at(command.Int("failed")).taints = {{.key = "failed", .effect = "NoSchedule"}};
      if (command.Has("counter")) {
        slice.spec.shared_counters = {
            {.name = "set", .counters = {{"units", Quantity::Units(command.Int("counter"))}}}};
        for (api::Device& device : slice.spec.devices) {
          device.consumes = {{.name = "set", .counters = {{"units", Quantity::Units(1)}}}};
        }
      }
      world_.Put(slice);
    }
  }

  void AddNamespace(const Command& command) {
    api::Namespace object{.meta = MetaNamed(command.name())};
    if (command.Has("queue")) object.meta.annotations["scheduling.volcano.sh/queue-name"] = command.Text("queue");
    world_.Put(object);
  }

  void Book(const Command& command) {
    api::Reservation object{.meta = MetaNamed(command.name()),
                            .start = world_.now + command.Span("in"),
                            .end = world_.now + command.Span("in") + command.Span("for"),
                            .queues = Split(command.Text("queues"), ',')};
    for (const auto& [key, value] : command.Pairs("selector"))
      object.node_selector.requirements.push_back({.key = key, .values = {value}});
    if (command.Has("nodes")) object.nodes = command.Int("nodes");
    world_.Put(object);
  }

  void Explain(const Command& command) {
    const Diagnosis diagnosis =
        world_.engine().Diagnose(workload::KeyOfGroup(world_.groups.at(command.name()))).value();
    const WaitView& wait = diagnosis.wait;
    std::string line = fmt::format("number {} of {}", wait.place, diagnosis.line_length);
    if (wait.estimated_start)
      line += fmt::format(", at {} as {}", FormatTime(*wait.estimated_start), wait.estimate_kind);
    if (const auto& ranking = diagnosis.ranking) {
      line += fmt::format("; {} holds {:g}, lately {:.2f}", wait.user, ranking->held_gpus, ranking->recent_gpus);
      if (ranking->expected_length) line += "; runs for " + FormatDuration(*ranking->expected_length);
    }
    Say(line);
    if (command.Has("blockers")) {
      for (const auto* list : {&diagnosis.awaited, &diagnosis.protected_pods}) {
        for (const Diagnosis::Blocker& each : *list)
          Say(fmt::format("  {} {}{}", each.pod, each.cause, each.until ? " until " + FormatTime(*each.until) : ""));
      }
      if (!diagnosis.eviction.empty()) Say("  " + diagnosis.eviction);
    }
    for (const Diagnosis::Move& move : diagnosis.moves) {
      Say(fmt::format("  {} {} from {} to {}", move.name, move.movable ? "can move" : "would have to agree to move",
                      fmt::join(move.from, ","), fmt::join(move.to, ",")));
    }
  }

  void AddHyperNode(const Command& command) {
    api::HyperNode object = MakeHyperNode(command.name(), command.Int("tier", 1), Split(command.Text("nodes"), ','),
                                          Split(command.Text("over"), ','));
    object.spec.tier_name = command.Text("tierName");
    world_.Put(object);
  }

  void ReportNuma(const Command& command) {
    std::vector<api::ResourceList> used;
    for (const std::string& zone : Split(command.Text("used"), ';'))
      used.push_back(Command("in=" + zone).Resources("in"));
    api::NodeResourceTopology object = MakeNumaReport(command.name(), 2, command.Resources("each"), used);
    if (command.Text("policy") == "restricted") object.report.policy = api::NumaReport::Policy::kRestricted;
    if (command.Text("policy") == "best-effort") object.report.policy = api::NumaReport::Policy::kBestEffort;
    object.report.pod_scope = command.Text("scope") == "pod";
    world_.Put(object);
  }

  static void AddContainers(const Command& command, api::PodSpec& spec) {
    using enum api::Container::Role;
    spec.guaranteed = command.Has("guaranteed");
    spec.containers[0].requests.merge(command.Resources("requests"));
    for (const auto& [key, role] : {std::pair("sidecar", kSidecar), std::pair("init", kInit)}) {
      if (command.Has(key)) spec.containers.insert(spec.containers.begin(), {key, role, command.Resources(key)});
    }
  }

  void AddQueue(const Command& command) {
    api::Queue queue{.meta = MetaNamed(command.name()),
                     .spec = {.parent = command.Text("parent"),
                              .capability = command.Resources("capability"),
                              .deserved = command.Resources("deserved"),
                              .guarantee = command.Resources("guarantee"),
                              .weight = command.Int("weight", 1),
                              .priority = command.Int("priority"),
                              .reclaimable = !command.Has("unreclaimable"),
                              .fifo = command.Has("fifo"),
                              .node_groups = {.required = Split(command.Text("nodeGroups"), ',')}},
                     .status = {.state = command.Has("closed") ? "Closed" : "Open"}};
    queue.meta.annotations = command.Pairs("annotations");
    world_.Put(queue);
  }

  void AddClaim(const Command& command, api::Pod& pod) {
    const std::string name = command.Text("shared", pod.meta.name);
    pod.spec.claims = {{.name = "gpu", .claim_name = name}};
    if (!world_.claims.contains(name)) world_.Put(ClaimOf(command, name));
    if (command.Has("given")) Allocate(command, world_.claims.at(name), pod);
  }

  // As another writer would, whoever has the device.
  void Allocate(const Command& command, api::ResourceClaim claim, const api::Pod& pod) {
    const std::vector<std::string> place = Split(command.Text("given"), '/');
    api::DeviceResult result{.request = "gpu", .driver = kClass, .pool = place.at(0), .device = place.at(1)};
    result.admin_access = command.Has("admin");
    result.consumed = claim.spec.requests[0].alternatives[0].capacity;
    if (!result.consumed.empty()) result.share_id = claim.meta.name;
    claim.allocation = {.results = {result}};
    claim.meta.finalizers = {std::string(api::kClaimFinalizer)};
    claim.reserved_for.push_back({.resource = "pods", .name = pod.meta.name, .uid = pod.meta.uid});
    world_.given.insert(claim.meta.name);
    world_.Put(claim);
  }

  static api::ResourceClaim ClaimOf(const Command& command, const std::string& name) {
    api::ResourceClaim claim = MakeClaim(name, command.Int("dra"), command.Text("model"));
    std::vector<api::DeviceAsk>& asks = claim.spec.requests[0].alternatives;
    if (command.Has("all")) asks[0].mode = "All";
    if (command.Has("computeDomain")) claim.spec.config = {{.compute_domain = command.Text("computeDomain")}};
    asks[0].admin_access = command.Has("admin");
    if (command.Has("vram")) asks[0].capacity["memory"] = Quantity::Parse(command.Text("vram")).value();
    for (const auto& [model, count] : command.Pairs("else")) {
      asks[0].name = "first";
      asks.push_back(MakeAsk(std::stoi(count), model));
      asks.back().name = "second";
    }
    return claim;
  }

  static void AddRules(const Command& command, api::Pod& pod) {
    const auto terms = [&](const std::string& key) {
      std::vector<api::PodAffinityTerm> list;
      for (const auto& [job, topology] : command.Pairs(key)) {
        list.push_back({.selector = api::LabelSelector{{{.key = "job", .values = {job}}}},
                        .namespaces = {"default"},
                        .topology_key = topology == "host" ? "kubernetes.io/hostname" : topology});
      }
      return list;
    };
    pod.spec.neighbour_rules = {.affinity = terms("near"), .anti_affinity = terms("apart")};
    if (command.Has("port")) pod.spec.neighbour_rules.host_ports = {{.port = command.Int("port")}};
    pod.spec.node_rules.selector = command.Pairs("selector");
    pod.spec.gates = Split(command.Text("gates"), ',');
    pod.spec.priority = command.Int("priority");
    pod.spec.never_preempts = command.Has("patient");
    pod.spec.scheduler_name = command.Text("scheduler", "berth");
    if (command.Has("runs")) pod.spec.active_deadline = ParseDuration(command.Text("runs")).value();
    if (command.Has("pinned")) pod.meta.annotations["volcano.sh/preemptable"] = "false";
    for (const auto& [kind, owner] : command.Pairs("owner"))
      pod.meta.controller = {.kind = kind, .name = owner, .uid = owner};
    for (const auto& [job, topology] : command.Pairs("spread")) {
      pod.spec.neighbour_rules.spread.push_back(
          {.selector = api::LabelSelector{{{.key = "job", .values = {job}}}},
           .topology_key = topology == "host" ? "kubernetes.io/hostname" : topology});
    }
    if (command.Has("grace")) pod.spec.grace_period = ParseDuration(command.Text("grace")).value();
    if (command.Has("user")) pod.meta.annotations["berth.dev/user"] = command.Text("user");
    if (command.Has("says")) pod.meta.annotations["berth.dev/running-estimate"] = command.Text("says");
    if (command.Has("notice")) pod.meta.annotations["berth.dev/eviction-notice"] = command.Text("notice");
    if (command.Has("movable")) pod.meta.annotations["berth.dev/movable"] = "true";
    if (command.Has("ownedBy")) pod.owning_pods = {"uid-" + command.Text("ownedBy")};
    if (command.Has("stored")) pod.meta.resource_version = "1";
    pod.nominated_node = command.Text("nominated");
    for (const auto& [key, value] : command.Pairs("labels")) pod.meta.labels[key] = value;
  }

  void Submit(const Command& command) {
    const std::string group = command.Has("ungrouped") ? "" : command.Text("group", command.name());
    if (!group.empty() && !command.Has("group")) {
      api::PodGroup object = world_.groups.contains(group) ? world_.groups.at(group) : MakeGroup(group, 0, "");
      object.spec = {.min_member = command.Int("min", command.Int("pods", 1)),
                     .queue = command.Text("queue", "default"),
                     .min_resources = command.Resources("minResources")};
      for (const auto& [role, least] : command.Pairs("tasks")) object.spec.min_task_member[role] = std::stoi(least);
      if (command.Has("topology")) object.spec.topology = MakeTopology(command.Text("topology"));
      if (command.Has("subgroups")) {
        object.spec.sub_groups = {{.name = "part",
                                   .match_label_keys = {"part"},
                                   .size = command.Int("size"),
                                   .min_sub_groups = command.Int("subgroups")}};
        if (command.Has("subtopology")) object.spec.sub_groups[0].topology = MakeTopology(command.Text("subtopology"));
      }
      world_.Put(object);
    }
    AddPods(command, group);
  }

  // A PodGroup that describes its pods, and their claim or template.
  void AddJob(const Command& command) {
    const std::string& name = command.name();
    std::string claims;
    if (command.Has("dra")) {
      const api::ResourceClaim claim = ClaimOf(command, command.Text("shared", name));
      if (!command.Has("shared") && !command.Has("untemplated"))
        world_.Put(api::ResourceClaimTemplate{.meta = claim.meta, .spec = claim.spec});
      if (command.Has("shared") && !world_.claims.contains(claim.meta.name)) world_.Put(claim);
      claims = fmt::format(R"({{"name":"gpu","resourceClaim{}Name":"{}"}})", command.Has("shared") ? "" : "Template",
                           claim.meta.name);
    }
    std::vector<std::string> selector;
    for (const auto& [key, value] : command.Pairs("selector"))
      selector.push_back(fmt::format(R"("{}":"{}")", key, value));
    const std::string pod = fmt::format(
        R"({{"spec":{{"schedulerName":"berth","priorityClassName":"p{}","nodeSelector":{{{}}},"resourceClaims":[{}],)"
        R"("containers":[{{"resources":{{"requests":{{"cpu":{},"{}":{}}}}}}}]}}}})",
        command.Int("priority"), fmt::join(selector, ","), claims, command.Int("cpu", 1), kGpu, command.Int("gpus"));
    if (command.Has("priority")) {
      world_.Put(
          api::PriorityClass{.meta = MetaNamed("p" + command.Text("priority")), .value = command.Int("priority")});
    }
    api::PodGroup group = MakeGroup(name, command.Int("pods", 1), command.Text("queue", "default"));
    workload::PodSetText set{.count = group.spec.min_member, .pod = pod};
    if (command.Has("size")) {
      set = {.count = set.count, .pod = pod, .partition_label = "part", .partition_size = command.Int("size")};
      group.spec.sub_groups = {{.name = "part",
                                .match_label_keys = {"part"},
                                .size = command.Int("size"),
                                .min_sub_groups = set.count / command.Int("size")}};
    }
    group.meta.annotations[std::string(workload::kPodSets)] =
        command.Text("described", workload::EncodePodSets({set}).value());
    if (command.Has("user")) group.meta.annotations["berth.dev/user"] = command.Text("user");
    if (command.Has("says")) group.meta.annotations["berth.dev/running-estimate"] = command.Text("says");
    world_.Put(group);
    jobs_.insert_or_assign(name, command);
  }

  void CreatePods(const Command& command) {
    for (const std::string& name : Split(command.name(), ',')) {
      AddPods(command.Has("pods") ? command : jobs_.at(name), name);
    }
  }

  void AddPods(const Command& command, const std::string& group) {
    const std::vector<std::string> nodes = Split(command.Text("on"), ',');
    for (int i = 0; i < command.Int("pods", 1); ++i) {
      api::Pod pod =
          MakePod(fmt::format("{}-{}", command.name(), i), group, command.Int("cpu", 1), command.Int("gpus"));
      pod.meta.ns = command.Text("ns", "default");
      pod.meta.labels = {{"job", command.name()}, {"volcano.sh/task-spec", command.name()}};
      if (command.Has("size")) pod.meta.labels["part"] = std::to_string(i / command.Int("size"));
      pod.meta.annotations.merge(command.Pairs("annotations"));
      if (group.empty() && command.Has("queue")) {
        pod.meta.annotations["scheduling.volcano.sh/queue-name"] = command.Text("queue");
      }
      if (!nodes.empty()) pod.spec.node_name = nodes[i % nodes.size()];
      if (command.Has("started")) pod.phase = api::Pod::Phase::kRunning;
      if (command.Has("accepted")) pod.started = world_.now;
      if (command.Has("dra")) AddClaim(command, pod);
      AddContainers(command, pod.spec);
      AddRules(command, pod);
      world_.Put(pod);
    }
  }

  void Apply(const Command& command) {
    Result<api::Manifests> manifests =
        api::ParseManifests("---\n" + command.rest(), "text", "default", workload::AdaptedTypes());
    ASSERT_TRUE(manifests) << manifests.error().message;
    for (api::Object& object : manifests->objects) world_.Put(std::move(object));
  }

  void Remove(const Command& command) {
    if (command.Has("node")) world_.Erase(api::Node{.meta = MetaNamed(command.Text("node"))});
    if (command.Has("hypernode")) world_.Erase(api::HyperNode{.meta = MetaNamed(command.Text("hypernode"))});
    if (command.Has("reservation")) world_.Erase(api::Reservation{.meta = MetaNamed(command.Text("reservation"))});
    if (command.Has("queue")) world_.Erase(api::Queue{.meta = MetaNamed(command.Text("queue"))});
    if (command.Has("group")) world_.Erase(api::PodGroup{.meta = MetaNamed(command.Text("group"), "default")});
  }

  api::Pod Changed(const Command& command, api::Pod pod) const {
    if (command.verb() == "terminate") pod.meta.deleted = world_.now + pod.spec.grace_period;
    if (command.Has("saved")) pod.meta.annotations["berth.dev/checkpointed-at"] = FormatTime(world_.now);
    if (command.Has("cpu")) pod.spec.containers[0].requests["cpu"] = Quantity::Units(command.Int("cpu"));
    if (command.Has("pinned")) pod.meta.annotations["volcano.sh/preemptable"] = "false";
    for (const auto& [key, value] : command.Pairs("labels")) pod.meta.labels[key] = value;
    return pod;
  }

  void ChangePods(const Command& command) {
    std::vector<api::Pod> pods;
    for (const std::string& name : Split(command.name(), ',')) {
      for (const auto& [key, pod] : world_.pods) {
        if (key == name || key.substr(0, key.rfind('-')) == name) pods.push_back(pod);
      }
    }
    EXPECT_FALSE(pods.empty()) << "no such pod";
    for (const api::Pod& pod : pods) {
      const std::string& name = pod.meta.name;
      if (command.verb() == "finish" && World::Runs(pod)) world_.Finish(name);
      if (command.verb() == "fail") world_.Finish(name, api::Pod::Phase::kFailed);
      if (command.verb() == "start") {
        api::Pod running = pod;
        running.phase = api::Pod::Phase::kRunning;
        world_.Put(running);
      }
      if (command.verb() == "reject") {
        world_.pods.at(name).failure_reason = command.Text("reason", "TopologyAffinityError");
        world_.Finish(name, api::Pod::Phase::kFailed);
      }
      if (command.verb() == "change" || command.verb() == "terminate") world_.Put(Changed(command, pod));
      if (command.verb() == "delete") world_.Erase(pod);
      if (command.verb() == "recreate") world_.Recreate(name);
      if (command.verb() == "refuse") (command.Has("always") ? world_.never_bound : world_.refuse).insert(name);
      if (command.verb() == "crash") world_.crash_before_binding.insert(name);
    }
  }

  bool SayEffects(const Effects& effects) {
    for (const Collision& each : effects.collisions) Say((each.repaired ? "repair " : "warn ") + each.message);
    for (const Notice& each : effects.notices) Say(fmt::format("tell {} {}", each.pod.name, each.message));
    for (const ClaimRelease& release : effects.releases) Say("release " + release.claim.name);
    for (const Start& start : effects.starts) {
      std::string line = "bind";
      for (const Binding& binding : start.bindings) {
        std::vector<std::string> devices;
        for (const ClaimUse& use : binding.claims) {
          for (const api::DeviceResult& result : use.allocation->results) devices.push_back(result.device);
        }
        line += fmt::format(" {}@{}{}{}", binding.pod.name, binding.node, devices.empty() ? "" : ":",
                            fmt::join(devices, ","));
      }
      Say(line);
    }
    for (const EvictionPlan& plan : effects.evictions) {
      StringMap<std::set<std::string>> by_cause;
      for (const Eviction& each : plan.evictions) {
        const std::string grace = each.grace ? " in " + FormatDuration(*each.grace) : "";
        by_cause[fmt::format("{}{}{}: {}", each.reason, each.forced ? " by force" : "", grace, each.message)].insert(
            each.pod.name);
      }
      for (const auto& [cause, pods] : by_cause) {
        Say(fmt::format("{} {} {}", plan.report_only ? "would evict" : "evict", fmt::join(pods, " "), cause));
      }
    }
    return !effects.starts.empty() || !effects.evictions.empty() || !effects.releases.empty() ||
           !effects.annotations.empty();
  }

  void SayAdmissions() {
    for (const auto& [name, job] : jobs_) {
      const api::PodGroup* group = Find(world_.groups, name);
      if (group != nullptr && group->status.phase == "Inqueue" && admitted_.insert(name).second) Say("admit " + name);
      if (group != nullptr && group->status.phase == "Pending" && admitted_.erase(name) > 0) Say("unadmit " + name);
    }
  }

  // Decides until nothing more happens. With "why", also prints why pods wait.
  void Decide(const Command& command) {
    for (int rounds = 0; SayEffects(world_.Decide()); ++rounds) ASSERT_LT(rounds, 40) << "it never settles";
    EXPECT_THAT(world_.Faults(), ::testing::IsEmpty());
    const Report report = world_.TakeReport();
    for (const QueueReport& each : report.queues) queues_[each.queue.name] = each;
    if (!report.hypernodes.empty()) hypernodes_ = report.hypernodes;
    for (const ReservationReport& each : report.reservations) reservations_[each.reservation.name] = each.status;
    SayAdmissions();
    std::vector<std::pair<std::string, std::string>> waits;
    for (const auto& [name, pod] : world_.pods) {
      if (world_.crashed || world_.lagging || pod.finished() || !pod.spec.node_name.empty() ||
          pod.spec.scheduler_name != "berth")
        continue;
      ASSERT_TRUE(world_.waits.contains(name)) << name << " does not say why it waits";
      const std::string cause = world_.waits.at(name).reason + ": " + world_.waits.at(name).message;
      if (waits.empty() || waits.back().second != cause) waits.emplace_back("wait", cause);
      waits.back().first += " " + name;
    }
    for (const auto& [pods, cause] : command.Has("why") ? waits : decltype(waits)()) {
      Say(fmt::format("{} {}", pods, cause));
    }
    if (output_.empty()) Say("nothing");
  }

  void Status(const Command& command) {
    if (command.Has("reservation")) {
      const api::ReservationStatus& status = reservations_.at(command.Text("reservation"));
      std::string line = fmt::format("{} {}", status.phase, fmt::join(status.nodes, ","));
      if (!status.conditions.empty() && status.conditions.front().status == "False") {
        line += fmt::format("; {}: {}", status.conditions.front().reason, status.conditions.front().message);
      }
      return Say(line);
    }
    if (command.Has("hypernodes")) {
      for (const auto& [ref, status] : hypernodes_) {
        Say(fmt::format("{} nodes={}{}{}", ref.name, status.node_count.value_or(0), status.problem.empty() ? "" : "; ",
                        status.problem));
      }
      return;
    }
    if (command.Has("group")) {
      const api::PodGroupStatus& status = world_.groups.at(command.Text("group")).status;
      Say(fmt::format("{} running={} succeeded={} failed={}", status.phase, status.running, status.succeeded,
                      status.failed));
      for (const api::Condition& each : status.conditions) {
        Say(fmt::format("  {} {}{}{}", each.type, each.reason, each.message.empty() ? "" : ": ", each.message));
      }
      return;
    }
    const QueueReport& report = queues_.at(command.Text("queue"));
    const api::QueueStatus& status = report.status;
    std::string line = fmt::format("{} pending={} inqueue={} running={} completed={}", status.state, status.pending,
                                   status.inqueue, status.running, status.completed);
    for (const auto& [name, value] : status.allocated) line += fmt::format(" {}={}", name, value.ToString());
    Say(report.problem.empty() ? line : line + "; " + report.problem);
  }

  World world_;
  StringMap<Command> jobs_;
  std::set<std::string> admitted_;
  StringMap<QueueReport> queues_;
  std::vector<HyperNodeReport> hypernodes_;
  StringMap<api::ReservationStatus> reservations_;
  std::string output_;
};

}  // namespace berth::core::testing
