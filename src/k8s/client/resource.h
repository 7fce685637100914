#pragma once

#include <string>
#include <string_view>

namespace berth::kube {

// A collection that the API server may serve, such as {"resource.k8s.io/v1", "resourceclaims"} or {"v1", "pods"}.
struct Resource {
  std::string api_version;
  std::string plural;

  // With no `ns` for a cluster-scoped resource or for all namespaces, and no `name` for the collection.
  [[nodiscard]] std::string Path(std::string_view ns = {}, std::string_view name = {},
                                 std::string_view subresource = {}) const;
  // For people, such as "resourceclaims.resource.k8s.io".
  [[nodiscard]] std::string Name() const;
};

// Which objects of a collection, and how much of each.
struct Selection {
  // Empty for all.
  std::string ns;
  std::string field_selector;
  std::string label_selector;
  bool metadata_only = false;
};

// "/api/v1", or "/apis/GROUP/VERSION".
std::string RootOf(std::string_view api_version);

// Percent-encodes a segment of a path or a value in a query.
std::string Escape(std::string_view text);

// Whether resourceVersion `a` is earlier than `b`. Both must be of one resource.
inline bool IsOlder(std::string_view a, std::string_view b) {
  return a.size() != b.size() ? a.size() < b.size() : a < b;
}

}  // namespace berth::kube
