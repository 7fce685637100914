#pragma once

#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "kube/fake.h"

namespace berth::scheduler {

// For tests: as much of an API server as the scheduler's writes need. Its watches say nothing until `Flush`.
class TestServer {
 public:
  using Call = kube::FakeTransport::Call;
  using Json = nlohmann::json;

  TestServer(kube::Loop& loop, kube::FakeTransport& transport) : transport_(transport) {
    transport.Serve([this, &loop](Call& call) {
      if (call.streaming()) return loop.After(std::chrono::seconds(30), [&call] { call.Answer(200, ""); }).Detach();
      if (call.request.method != kube::Method::kGet) writes.push_back(Describe(call));
      if (!intercept || !intercept(call)) call.Finish(Apply(call.request));
    });
  }

  // Objects go by "PLURAL/NAME", and are all in one namespace or none.
  void Put(const std::string& key, Json object) {
    Json& meta = object["metadata"];
    meta["name"] = key.substr(key.find('/') + 1);
    meta["resourceVersion"] = std::to_string(++version_);
    meta.emplace("uid", "uid-" + meta["name"].get<std::string>());
    if (!key.starts_with("queues/") && !key.starts_with("persistentvolumes/") && !key.starts_with("nodes/")) {
      meta["namespace"] = "default";
    }
    object.emplace("status", Json::object());
    unsent_.emplace_back(key, Json{{"type", "MODIFIED"}, {"object", object}});
    objects[key] = std::move(object);
  }

  void Patch(const std::string& key, std::string_view patch) {
    Json object = objects.at(key);
    object.merge_patch(Json::parse(patch));
    Put(key, std::move(object));
  }

  void Delete(const std::string& key) {
    Patch(key, "{}");
    unsent_.back().second["type"] = "DELETED";
    objects.erase(key);
  }

  void Flush() {
    for (const auto& [key, event] : std::exchange(unsent_, {})) {
      for (Call* watch : transport_.Open("/" + key.substr(0, key.find('/')) + "?")) watch->Feed(event.dump() + "\n");
    }
  }

  // As "PATCH resourceclaims/c/status".
  static std::string Describe(const Call& call) {
    return std::string(kube::NameOf(call.request.method)) + " " + TargetOf(call.request);
  }

  kube::Reply Apply(const kube::Request& request) {
    const std::string target = TargetOf(request);
    if (target.empty()) return Answer(Json::parse(kDiscovery));
    const size_t slash = target.find('/');
    if (slash == std::string::npos)
      return request.method == kube::Method::kGet ? List(target) : Create(target, request);
    const std::string key = target.substr(0, target.find('/', slash + 1));
    if (!objects.contains(key)) return Refusal(404, "NotFound");
    if (request.method == kube::Method::kGet) return Answer(objects[key]);
    if (request.method == kube::Method::kPatch) return Update(key, request);
    if (target.ends_with("/binding")) {
      if (objects[key]["spec"].contains("nodeName")) return Refusal(409, "Conflict");
      Patch(key, Json{{"spec", {{"nodeName", Json::parse(request.body)["target"]["name"]}}}}.dump());
    } else {
      Delete(key);
    }
    return Answer(Json::object());
  }

  static kube::Reply Refusal(int code, std::string_view reason) {
    return kube::Reply::FromHttp(code, kube::StatusBody(code, reason));
  }

  std::map<std::string, Json> objects;
  // Every write that arrived, whatever came of it.
  std::vector<std::string> writes;
  // Returns true if it has dealt with the call.
  std::function<bool(Call&)> intercept;

 private:
  static constexpr std::string_view kDiscovery =
      R"({"resources":[{"name":"resourceclaims"},{"name":"queues"},{"name":"queues/status"},{"name":"podgroups"}]})";

  static kube::Reply Answer(const Json& body) { return kube::Reply::FromHttp(200, body.dump()); }

  // The path without its API version, namespace and query.
  static std::string TargetOf(const kube::Request& request) {
    std::string path = request.path.substr(0, request.path.find('?')) + "/";
    const auto drop_segments = [&path](int count) {
      while (count-- > 0) path.erase(0, path.find('/') + 1);
    };
    drop_segments(path.starts_with("/apis/") ? 4 : 3);
    if (path.starts_with("namespaces/") && path != "namespaces/") drop_segments(2);
    return path.substr(0, path.size() - 1);
  }

  kube::Reply List(const std::string& plural) {
    Json items = Json::array();
    for (const auto& [key, object] : objects) {
      if (key.starts_with(plural + "/")) items.push_back(object);
    }
    return Answer({{"metadata", {{"resourceVersion", std::to_string(version_)}}}, {"items", items}});
  }

  kube::Reply Create(const std::string& plural, const kube::Request& request) {
    const Json object = Json::parse(request.body);
    const std::string key = plural + "/" + object["metadata"]["name"].get<std::string>();
    if (objects.contains(key)) return Refusal(409, "AlreadyExists");
    Put(key, object);
    return Answer(objects[key]);
  }

  kube::Reply Update(const std::string& key, const kube::Request& request) {
    Json object = objects[key];
    try {
      if (request.content_type == kube::kJsonPatch) {
        object = object.patch(Json::parse(request.body));
      } else {
        object.merge_patch(Json::parse(request.body));
      }
    } catch (const Json::out_of_range&) {
      return Refusal(422, "Invalid");
    }
    for (const char* guard : {"uid", "resourceVersion"}) {
      if (object["metadata"][guard] != objects[key]["metadata"][guard]) return Refusal(409, "Conflict");
    }
    Put(key, std::move(object));
    return Answer(objects[key]);
  }

  kube::FakeTransport& transport_;
  int version_ = 1;
  std::vector<std::pair<std::string, Json>> unsent_;
};

}  // namespace berth::scheduler
