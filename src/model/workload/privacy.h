#pragma once

#include <string>
#include <string_view>

namespace berth::workload {

// The message as the namespace `ns` may read it. Messages name other work as `job NAMESPACE/NAME`, perhaps followed by
// ` of queue "QUEUE"`, and both are left out if that is another namespace's. So is `ResourceClaim NAMESPACE/NAME`.
std::string ForNamespace(std::string_view message, std::string_view ns);

}  // namespace berth::workload
