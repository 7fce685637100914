#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "k8s/client/transport.h"

namespace berth::live {

// Counts and times the requests that pass through it. A watch is counted when it ends, and not timed.
std::unique_ptr<kube::Transport> Metered(std::unique_ptr<kube::Transport> transport);

// What a request's path is about, without any name: "pods", "pods/binding", or "discovery".
std::string ResourceIn(std::string_view path);

}  // namespace berth::live
