#include "model/workload/privacy.h"

#include <algorithm>

namespace berth::workload {

namespace {

// `kind` ends with a space.
std::string WithoutForeign(std::string_view kind, std::string_view message, std::string_view ns) {
  constexpr std::string_view kQueue = " of queue \"";
  std::string told;
  for (size_t at = message.find(kind); at != std::string_view::npos; at = message.find(kind)) {
    told += message.substr(0, at);
    message.remove_prefix(at + kind.size());
    const std::string_view name = message.substr(0, message.find_first_of(" ,;)"));
    const size_t slash = name.find('/');
    if (slash == std::string_view::npos || name.substr(0, slash) == ns) {
      told += kind;
      continue;
    }
    told.append("a ").append(kind).append("of another namespace");
    message.remove_prefix(name.size());
    if (message.starts_with(kQueue))
      message.remove_prefix(std::min(message.find('"', kQueue.size()), message.size() - 1) + 1);
  }
  return told.append(message);
}

}  // namespace

std::string ForNamespace(std::string_view message, std::string_view ns) {
  return WithoutForeign("ResourceClaim ", WithoutForeign("job ", message, ns), ns);
}

}  // namespace berth::workload
