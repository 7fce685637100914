#include "k8s/api/manifest.h"

#include "base/check.h"
#include "fuzz/targets.h"
#include "k8s/api/json.h"
#include "k8s/api/yaml.h"

namespace berth::fuzz {

void FuzzManifest(std::string_view input) {
  const Result<api::Documents> read = api::ParseDocuments(input, "f");
  if (!read) return Check(read.error().message.starts_with("f:"), "an error names the file");
  api::JsonParser parser;
  for (const api::Document& document : read->documents) {
    Check(parser.Parse(document.json).has_value(), "a document is valid JSON");
    if (!document.json.starts_with('{')) continue;
    const Result<api::Documents> again = api::ParseDocuments(document.json, "f");
    Check(again && again->documents.at(0).json == document.json, "a document saved as JSON reads back equal");
  }
  const Result<api::Manifests> manifests = api::ParseManifests(input, "f");
  Check(manifests || manifests.error().message.starts_with("f:"), "an error names the file");
}

}  // namespace berth::fuzz
