#include "model/jobs/plugins.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>
#include <utility>

namespace berth::jobs {
namespace {

// The pod that is being made.
struct Draft {
  const Job& job;
  const Task& task;
  int32_t index;
  bool lists_hosts;
  Tree& spec;

  [[nodiscard]] std::vector<Tree*> Containers(const char* list = "containers") const {
    std::vector<Tree*> containers;
    if (!spec.contains(list)) return containers;
    for (Tree& container : spec[list]) containers.push_back(&container);
    return containers;
  }

  [[nodiscard]] std::vector<Tree*> AllContainers() const {
    std::vector<Tree*> all = Containers("initContainers");
    for (Tree* container : Containers()) all.push_back(container);
    return all;
  }
};

std::string HostOf(const Job& job, const Task& task, int32_t index) {
  return fmt::format("{}.{}", task.hostname.empty() ? job.PodName(task, index) : task.hostname,
                     task.subdomain.empty() ? job.meta.name : task.subdomain);
}

// At the end, as in Volcano, so that it wins over the template's.
void AddVariable(const std::vector<Tree*>& containers, const char* name, const std::string& value) {
  for (Tree* container : containers) (*container)["env"].push_back({{"name", name}, {"value", value}});
}

void OpenPort(Tree& container, const char* name, int32_t port) {
  Tree& ports = container["ports"];
  for (const Tree& each : ports) {
    if (each.value("containerPort", Tree()) == port || each.value("name", Tree()) == Tree(name)) return;
  }
  ports.push_back({{"name", name}, {"containerPort", port}});
}

void Mount(const Draft& pod, const Tree& volume, Tree mount) {
  pod.spec["volumes"].push_back(volume);
  mount["name"] = volume["name"];
  for (Tree* container : pod.AllContainers()) (*container)["volumeMounts"].push_back(mount);
}

void ApplyEnv(const Draft& pod) {
  for (const char* name : {"VK_TASK_INDEX", "VC_TASK_INDEX"})
    AddVariable(pod.AllContainers(), name, std::to_string(pod.index));
}

void ApplySvc(const Draft& pod, const SvcOptions& svc) {
  FillIn(pod.spec, "hostname", pod.job.PodName(pod.task, pod.index));
  FillIn(pod.spec, "subdomain", pod.job.meta.name);
  const std::string config_map = HostsConfigMapName(pod.job);
  Mount(pod, {{"name", config_map}, {"configMap", {{"name", config_map}}}}, {{"mountPath", "/etc/volcano"}});
  if (!svc.inject_hosts_env || !pod.lists_hosts) return;
  for (const Task& task : pod.job.tasks) {
    const HostKeys keys = HostKeysOf(task);
    for (const std::string& key : {keys.list, keys.count}) {
      Tree variable = {{"name", key}};
      variable["valueFrom"]["configMapKeyRef"] = {{"name", config_map}, {"key", key}};
      for (Tree* container : pod.AllContainers()) (*container)["env"].push_back(variable);
    }
  }
}

void ApplySsh(const Draft& pod, const SshOptions& ssh) {
  const std::string name = SshSecretName(pod.job);
  // Another path is for a user other than root, who does not own the files.
  Tree secret = {{"secretName", name}, {"defaultMode", ssh.path == SshOptions::kRootPath ? 0600 : 0644}};
  for (const char* key : {"id_rsa", "id_rsa.pub", "authorized_keys", "config"}) {
    secret["items"].push_back({{"key", key}, {"path", fmt::format(".ssh/{}", key)}});
  }
  Mount(pod, {{"name", name}, {"secret", secret}}, {{"mountPath", ssh.path}, {"subPath", ".ssh"}});
}

Tree MasterWaiter(const std::string& host, const PytorchOptions& pytorch) {
  // Backticks, since Kubernetes expands $(...) in a command.
  constexpr const char* kScript =
      R"sh(now=`date +%s`; end=`expr "$now" + "$3"`; until nc -z -w 2 "$1" "$2"; do )sh"
      R"sh([ `date +%s` -lt "$end" ] || { echo "$1:$2 did not answer in $3 s" >&2; exit 1; }; sleep 2; done)sh";
  return {{"name", "wait-for-master"},
          {"image", pytorch.wait_image},
          {"command", Tree::array({"sh", "-c", kScript, "wait-for-master", host, std::to_string(pytorch.port),
                                   std::to_string(pytorch.wait_seconds)})}};
}

void ApplyPytorch(const Draft& pod, const PytorchOptions& pytorch) {
  const Task* master = pod.job.FindTask(pytorch.master);
  const Task* worker = pod.job.FindTask(pytorch.worker);
  if (master == nullptr) return;
  const std::vector<Tree*> containers = pod.Containers();
  const std::string host = HostOf(pod.job, *master, 0);
  for (Tree* container : containers) OpenPort(*container, "pytorchjob-port", pytorch.port);
  AddVariable(containers, "MASTER_ADDR", host);
  AddVariable(containers, "MASTER_PORT", std::to_string(pytorch.port));
  const int32_t workers = worker != nullptr && worker != master ? worker->replicas : 0;
  AddVariable(containers, "WORLD_SIZE", std::to_string(master->replicas + workers));
  if (&pod.task == master) {
    AddVariable(containers, "RANK", std::to_string(pod.index));
  } else if (&pod.task == worker) {
    AddVariable(containers, "RANK", std::to_string(master->replicas + pod.index));
    if (pytorch.wait_for_master) pod.spec["initContainers"].push_back(MasterWaiter(host, pytorch));
  }
}

void ApplyMpi(const Draft& pod, const MpiOptions& mpi) {
  for (Tree* container : pod.Containers()) OpenPort(*container, "mpijob-port", mpi.port);
  const Task* worker = pod.job.FindTask(mpi.worker);
  if (pod.task.name != mpi.master || worker == nullptr || !pod.lists_hosts) return;
  AddVariable(pod.AllContainers(), "MPI_HOST", fmt::format("{}", fmt::join(HostsOf(pod.job, *worker), ",")));
}

void ApplyTensorflow(const Draft& pod, const TensorflowOptions& tensorflow) {
  if (!pod.lists_hosts || (pod.job.tasks.size() == 1 && pod.task.replicas == 1)) return;
  const std::pair<const char*, const std::string*> roles[] = {{"ps", &tensorflow.ps},
                                                              {"worker", &tensorflow.worker},
                                                              {"chief", &tensorflow.chief},
                                                              {"evaluator", &tensorflow.evaluator}};
  Tree config = {{"cluster", Tree::object()}, {"task", {{"type", pod.task.name}, {"index", pod.index}}}};
  for (const auto& [role, name] : roles) {
    const Task* task = pod.job.FindTask(*name);
    if (task == &pod.task) config["task"]["type"] = role;
    for (int32_t index = 0; task != nullptr && index < task->replicas; ++index) {
      config["cluster"][role].push_back(fmt::format("{}:{}", HostOf(pod.job, *task, index), tensorflow.port));
    }
  }
  AddVariable(pod.Containers(), "TF_CONFIG", TextOf(config));
}

void ApplyRay(const Draft& pod, const RayOptions& ray) {
  const Task* head = pod.job.FindTask(ray.head);
  if (head == nullptr) return;
  for (Tree* container : pod.Containers()) {
    const Tree name = container->value("name", Tree());
    std::string command;
    if (&pod.task == head && name == Tree(ray.head_container)) {
      OpenPort(*container, "gcs", ray.port);
      OpenPort(*container, "dashboard", ray.dashboard_port);
      OpenPort(*container, "client-server", ray.client_port);
      command = fmt::format(
          "ray start --head --block --dashboard-host=0.0.0.0 --port={} --dashboard-port={} --ray-client-server-port={}",
          ray.port, ray.dashboard_port, ray.client_port);
    } else if (pod.task.name == ray.worker && name == Tree(ray.worker_container)) {
      command = fmt::format("ray start --block --address={}:{}", HostOf(pod.job, *head, 0), ray.port);
    }
    if (!command.empty()) (*container)["command"] = Tree::array({"sh", "-c", command});
  }
}

}  // namespace

void ApplyPlugins(const Job& job, const Task& task, int32_t index, HostLists lists, Tree& pod_spec) {
  const Draft pod{
      .job = job, .task = task, .index = index, .lists_hosts = lists == HostLists::kIncluded, .spec = pod_spec};
  const Plugins& plugins = job.plugins;
  if (plugins.env) ApplyEnv(pod);
  if (plugins.svc) ApplySvc(pod, *plugins.svc);
  if (plugins.ssh) ApplySsh(pod, *plugins.ssh);
  if (plugins.mpi) ApplyMpi(pod, *plugins.mpi);
  if (plugins.tensorflow) ApplyTensorflow(pod, *plugins.tensorflow);
  if (plugins.ray) ApplyRay(pod, *plugins.ray);
  if (plugins.pytorch) ApplyPytorch(pod, *plugins.pytorch);
}

std::vector<std::string> HostsOf(const Job& job, const Task& task) {
  std::vector<std::string> hosts;
  const int32_t count = task.hostname.empty() ? task.replicas : std::min(task.replicas, 1);
  hosts.reserve(count);
  for (int32_t index = 0; index < count; ++index) hosts.push_back(HostOf(job, task, index));
  return hosts;
}

HostKeys HostKeysOf(const Task& task) {
  std::string name = task.name;
  std::ranges::replace(name, '-', '_');
  std::string upper = name;
  for (char& each : upper) each = static_cast<char>(std::toupper(static_cast<unsigned char>(each)));
  return {.file = name + ".host", .list = "VC_" + upper + "_HOSTS", .count = "VC_" + upper + "_NUM"};
}

}  // namespace berth::jobs
