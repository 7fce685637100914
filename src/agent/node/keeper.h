#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "k8s/client/resource.h"
#include "k8s/client/transport.h"
#include "k8s/runtime/controller.h"
#include "k8s/runtime/reconciler.h"

namespace berth::agent {

// Keeps one object as the agent wants it: one request at a time, at most two a second, repeated until it succeeds.
class Keeper {
 public:
  struct Options {
    // For the log: "labels".
    std::string_view what;
    // The request that would put the object right, or nothing if it is right.
    std::function<std::optional<kube::Request>()> plan;
    // Optional. The server has applied that request.
    std::function<void(const kube::Request&)> applied;
  };

  Keeper(const live::Services& services, Options options);

  // What `plan` gives may have changed.
  void Touch() { passes_.Touch(options_.what); }
  void Stop() { passes_.Stop(); }

 private:
  live::Task<live::Revisit> Pass();

  live::Services services_;
  Options options_;
  live::Reconciler passes_;
};

// Gives the Node that annotation, or with an empty value removes it. Nothing if the Node is unknown, or is so already.
std::optional<kube::Request> AnnotateNode(const std::optional<api::Meta>& node, std::string_view key,
                                          const std::string& value);

// Creates or replaces what the agent owns of an object, by server-side apply.
kube::Request ApplyRequest(const kube::Resource& resource, const api::Ref& object, std::string body);

}  // namespace berth::agent
