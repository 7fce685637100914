#pragma once

#include <filesystem>
#include <list>
#include <string>

#include "base/result.h"
#include "base/string_map.h"
#include "k8s/api/json.h"
#include "k8s/api/yaml.h"
#include "k8s/client/config.h"

namespace berth::kube {

// Kubeconfig files, merged. Only the entries of the chosen context are checked, so a broken one elsewhere is harmless.
class Kubeconfig {
 public:
  // What an earlier file says about a name, or about the current context, stands.
  Result<> Add(const std::string& path);

  [[nodiscard]] bool empty() const { return current_context_.empty() && contexts_.empty() && clusters_.empty(); }

  // With no `context`, the current one.
  [[nodiscard]] Result<Config> Resolve(std::string context, const StringMap<std::string>& environment) const;

 private:
  struct File {
    std::string path;
    // Relative paths start here.
    std::filesystem::path folder;
    api::Document document;
    api::JsonParser parser;

    [[nodiscard]] std::unexpected<Error> Blame(const api::FieldError& error) const;
  };
  struct Entry {
    const File* file = nullptr;
    api::Json value;
  };

  std::list<File> files_;
  std::string current_context_;
  StringMap<Entry> contexts_;
  StringMap<Entry> clusters_;
  StringMap<Entry> users_;
};

}  // namespace berth::kube
