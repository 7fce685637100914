#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

// What a sandbox is made of.
namespace berth::sandbox {

struct GpuModel {
  std::string_view name;
  std::string_view architecture;
  std::string_view compute_capability;
  std::string_view memory;
};

// A person with the role `edit` in one namespace.
struct Tenant {
  std::string user;
  std::string ns;
};

struct Settings {
  std::filesystem::path folder;
  int nodes = 0;
  int gpus_per_node = 0;
  // Each has a run of consecutive nodes. May be 0.
  int racks = 0;
  // The racks, or without racks the nodes, have these in turn. Not empty.
  std::vector<GpuModel> models;
  std::vector<Tenant> tenants;
  bool scheduler = true;
  // The scheduler's, as a JSON object. May be empty.
  std::string config;
};

// From a list such as "H100,a100".
Result<std::vector<GpuModel>> ParseModels(std::string_view text);
// Each is "USER@NAMESPACE", or one name for both.
Result<std::vector<Tenant>> ParseTenants(const std::vector<std::string>& words);

}  // namespace berth::sandbox
