#include "k8s/client/discovery.h"

#include <fmt/core.h>

#include "k8s/api/json.h"
#include "k8s/client/resource.h"

namespace berth::kube {
namespace {

Result<std::vector<std::string>> ReadNames(const Reply& reply) {
  std::vector<std::string> names;
  if (reply.code == 404) return names;
  if (!reply.ok()) return Fail(reply.Describe());
  api::JsonParser parser;
  const Result<api::Json> document = parser.Parse(reply.body);
  if (!document) return std::unexpected(document.error());
  try {
    for (const api::Json item : (*document)["resources"].Items()) names.push_back(item["name"].String());
  } catch (const api::FieldError& error) {
    return Fail(error.what());
  }
  return names;
}

}  // namespace

Handle AskIfDiscoveryIsComplete(Transport& transport, std::function<void(bool)> on_answer) {
  // Only this check counts: the server may stay unready for other reasons, and a proxy may hide the path.
  return transport.Send({.path = "/readyz"}, [on_answer = std::move(on_answer)](const Reply& reply) {
    on_answer(reply.code != 0 && !reply.body.contains("[-]poststarthook/start-apiextensions-controllers"));
  });
}

Handle DiscoverResources(Transport& transport, const std::string& api_version, OnNames on_resources) {
  const std::string path = RootOf(api_version);
  return transport.Send({.path = path}, [path, on_resources = std::move(on_resources)](const Reply& reply) {
    Result<std::vector<std::string>> names = ReadNames(reply);
    if (!names) names = Fail(fmt::format("cannot read {}: {}", path, names.error().message));
    on_resources(std::move(names));
  });
}

}  // namespace berth::kube
