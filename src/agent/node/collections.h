#pragma once

#include <string>
#include <utility>

#include "agent/node/host.h"
#include "k8s/runtime/collections.h"

// What the parts watch of their own node. Equal descriptions share one watch.
namespace berth::agent {

inline live::Collection Where(live::Collection collection, std::string field_selector) {
  collection.field_selector = std::move(field_selector);
  return collection;
}

inline live::Collection OwnNode(const Host& host) { return Where(live::Nodes(), "metadata.name=" + host.node_name); }
inline live::Collection OwnPods(const Host& host) { return Where(live::Pods(), "spec.nodeName=" + host.node_name); }
inline live::Collection OwnSlices(const Host& host) {
  return Where(live::ResourceSlices(), "spec.nodeName=" + host.node_name);
}

}  // namespace berth::agent
