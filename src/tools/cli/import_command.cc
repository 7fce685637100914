#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "k8s/api/decode.h"
#include "k8s/api/manifest.h"
#include "k8s/api/yaml.h"
#include "model/tuning/yaml_output.h"
#include "tools/cli/commands.h"
#include "tools/cli/kueue_queues.h"
#include "tools/cmdline/kube_flags.h"
#include "tools/cmdline/report.h"
#include "tools/cmdline/table.h"

namespace berth::cli {
namespace {

struct ImportOptions {
  cmdline::KubeFlags kube;
  std::vector<std::string> files;
  std::string output = "yaml";
};

// An object or a list of them. `at` becomes the one that is being read.
void AddKueueValue(api::Json json, KueueImport& kueue, api::Json& at) {
  at = json;
  if (!json.is_object()) json.Reject("expected a Kubernetes object, which is a mapping with apiVersion and kind");
  for (const api::Json& item : json["items"].Items()) AddKueueValue(item, kueue, at);
  if (json["items"]) return;
  for (const char* field : {"apiVersion", "kind"}) {
    if (!json[field]) json[field].Reject("is required");
  }
  if (json["apiVersion"].View().starts_with("kueue.x-k8s.io/")) kueue.Add(json["kind"].View(), json);
}

Result<> ReadKueueFile(const std::string& file, KueueImport& kueue) {
  const Result<api::Documents> documents = api::ReadDocuments(file);
  if (!documents) return std::unexpected(documents.error());
  for (const std::string& warning : documents->warnings) cmdline::ReportWarning(warning);
  api::JsonParser parser;
  for (const api::Document& document : documents->documents) {
    const auto place = [&](std::string_view path) {
      return fmt::format("{}:{}: ", api::DisplayName(file), document.LineOf(path));
    };
    const Result<api::Json> json = parser.Parse(document.json);
    if (!json) return Fail(place("") + json.error().message);
    api::Json at;
    try {
      const std::vector<api::FieldError> doubts = parser.Review([&] { AddKueueValue(*json, kueue, at); });
      // A misspelt limit would else be no limit.
      if (!doubts.empty()) return Fail(place(doubts.front().path()) + doubts.front().what());
    } catch (const api::FieldError& error) {
      const bool named = at.is_object() && at["kind"].is_string();
      return Fail(place(error.path()) + api::DescribeError(named ? at["kind"].View() : "", at, error));
    }
  }
  return {};
}

Result<> ReadKueueFiles(const std::vector<std::string>& paths, KueueImport& kueue) {
  for (const std::string& path : paths) {
    const Result<std::vector<std::string>> files = api::FilesAt(path);
    if (!files) return std::unexpected(files.error());
    for (const std::string& file : *files) {
      if (Result<> read = ReadKueueFile(file, kueue); !read) return read;
    }
  }
  return {};
}

Result<> ReadKueueCluster(const cmdline::KubeFlags& flags, KueueImport& kueue) {
  Result<kube::Client> client = flags.Connect();
  if (!client) return std::unexpected(client.error());
  constexpr std::pair<const char*, const char*> kKinds[] = {{"ClusterQueue", "clusterqueues"},
                                                            {"Cohort", "cohorts"},
                                                            {"ResourceFlavor", "resourceflavors"},
                                                            {"LocalQueue", "localqueues"},
                                                            {"WorkloadPriorityClass", "workloadpriorityclasses"}};
  for (const auto& [kind, plural] : kKinds) {
    for (const char* version : {"kueue.x-k8s.io/v1beta2", "kueue.x-k8s.io/v1beta1", "kueue.x-k8s.io/v1alpha1"}) {
      const kube::Resource resource{version, plural};
      if (client->Call({.path = resource.Path("") + "?limit=1"}).code == 404) continue;
      Result<> read;
      const Result<> listed = client->List(resource, {}, [&](api::Json object) {
        try {
          kueue.Add(kind, object);
        } catch (const api::FieldError& error) {
          read = Fail(api::DescribeError(kind, object, error));
        }
      });
      if (!listed || !read) return listed ? read : listed;
      break;
    }
  }
  return {};
}

int RunImportKueue(const ImportOptions& options) {
  KueueImport kueue;
  const Result<> read =
      options.files.empty() ? ReadKueueCluster(options.kube, kueue) : ReadKueueFiles(options.files, kueue);
  const Result<std::vector<nlohmann::json>> queues = read ? kueue.TakeQueues() : std::unexpected(read.error());
  if (!queues) return cmdline::ReportFailure(queues.error());
  for (const std::string& loss : kueue.losses()) cmdline::ReportWarning(loss);
  if (options.output == "json") {
    return cmdline::Print(nlohmann::json{{"apiVersion", "v1"}, {"kind", "List"}, {"items", *queues}}.dump(2) + "\n");
  }
  std::string text;
  for (const nlohmann::json& queue : *queues) text += (text.empty() ? "" : "---\n") + tuning::ToYaml(queue);
  return cmdline::Print(text);
}

}  // namespace

void AddImport(cmdline::Command berth) {
  cmdline::Command command =
      berth.AddGroup("import", "Translate another scheduler's objects")
          .Add("kueue", "Print the Queues that match Kueue's, and warn of what is lost; changes nothing");
  ImportOptions& options = command.Runs(RunImportKueue);
  command.Option("-f,--filename", options.files, "Read manifests, and not the cluster").Takes("FILE");
  options.kube.AddTo(command);
  command.Option("-o,--output", options.output, "The output format").OneOf({"yaml", "json"}).ShowDefault();
  command.Examples({"berth import kueue > queues.yaml", "berth import kueue -f kueue.yaml | berth queues -f -"});
}

}  // namespace berth::cli
