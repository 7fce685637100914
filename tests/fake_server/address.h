#pragma once

#include <string>
#include <string_view>

#include "fake_server/store.h"

namespace berth::fake {

// The parts of a request's path, as views of it.
struct Address {
  static Address Of(std::string_view path);

  // The plural, or a name such as "batchjobs" where the plural is Volcano's too. Empty for discovery.
  std::string_view collection;
  std::string_view ns;
  std::string_view name;
  std::string_view subresource;
  std::string_view query;

  [[nodiscard]] std::string key() const { return std::string(collection).append("/").append(name); }
  // As "resourceclaims/c/status".
  [[nodiscard]] std::string Describe() const;
  // Still escaped. Empty if the query lacks it.
  [[nodiscard]] std::string_view Parameter(std::string_view parameter) const;

  // Whether a list or a watch takes only some of the collection.
  [[nodiscard]] bool narrows() const { return !ns.empty() || query.contains("Selector="); }
  // Of selectors it knows only whether a label exists, and metadata.name.
  [[nodiscard]] bool Selects(const Json& object) const;
};

}  // namespace berth::fake
