#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/quantity.h"
#include "base/string_map.h"
#include "base/time.h"

namespace berth::api {

using Labels = StringMap<std::string>;
using ResourceList = StringMap<Quantity>;

// "namespace/name", or just the name of a cluster-scoped object.
inline std::string KeyOf(std::string_view ns, std::string_view name) {
  return ns.empty() ? std::string(name) : std::string(ns).append("/").append(name);
}

// The views must be constants, or outlive it.
struct Type {
  std::string_view api_version;
  std::string_view kind;
};

// One object, as opposed to a later one of the same name.
struct Ref {
  std::string ns;
  std::string name;
  std::string uid;

  [[nodiscard]] std::string key() const { return KeyOf(ns, name); }
  auto operator<=>(const Ref&) const = default;
};

struct Owner {
  std::string kind;
  std::string name;
  std::string uid;

  auto operator<=>(const Owner&) const = default;
};

struct Meta {
  std::string ns;
  std::string name;
  std::string uid;
  std::string resource_version;
  Labels labels;
  Labels annotations;
  std::vector<std::string> finalizers;
  std::optional<Owner> controller;
  Instant created;
  // When its grace period ends.
  std::optional<Instant> deleted;

  [[nodiscard]] std::string key() const { return KeyOf(ns, name); }
  [[nodiscard]] Ref ref() const { return {.ns = ns, .name = name, .uid = uid}; }
};

struct Condition {
  std::string type;
  std::string status;
  std::string reason;
  std::string message;
  std::optional<Instant> changed;

  auto operator<=>(const Condition&) const = default;
};

}  // namespace berth::api
