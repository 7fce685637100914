#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "k8s/api/read_document.h"
#include "k8s/api/yaml.h"

namespace berth::api {

// Reads a configuration file, which is one document or empty. An error is "file:line: cause".
template <typename Settings>
Result<Settings> ReadSettings(const Result<Documents>& parsed, std::string_view file, Settings (*read)(Json)) {
  if (!parsed) return std::unexpected(parsed.error());
  // A key given twice could silently undo a pause.
  if (!parsed->warnings.empty()) return Fail(parsed->warnings.front());
  if (parsed->documents.empty()) return Settings{};
  if (parsed->documents.size() > 1) {
    const std::string line = std::to_string(parsed->documents[1].LineOf(""));
    return Fail(std::string(file) + ":" + line + ": the configuration must be one document");
  }
  return ReadDocument(parsed->documents.front(), file, read);
}

}  // namespace berth::api
