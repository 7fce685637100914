#pragma once

#include <span>
#include <string>
#include <string_view>

#include "k8s/client/transport.h"

namespace berth::sim {

// A fault in berth, put in on purpose to show that the simulation finds it. It is made on the wire, where the server
// cannot tell it from berth's own doing.
struct Sabotage {
  std::string_view name;
  // The invariant that some seed must then find broken.
  std::string_view breaks;
  // Alters a request. Returns false if it is to be answered as a success, and not carried out.
  bool (*on_request)(kube::Request& request) = nullptr;
  // Alters a list, a reply or a watch event.
  void (*on_answer)(std::string& text) = nullptr;
};

std::span<const Sabotage> Sabotages();

}  // namespace berth::sim
