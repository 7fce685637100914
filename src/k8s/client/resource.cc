#include "k8s/client/resource.h"

#include <curl/curl.h>

#include <memory>

#include "base/check.h"

namespace berth::kube {

std::string RootOf(std::string_view api_version) {
  return std::string(api_version.contains('/') ? "/apis/" : "/api/").append(api_version);
}

std::string Escape(std::string_view text) {
  // libcurl takes a length of zero for that of a C string.
  if (text.empty()) return {};
  const std::unique_ptr<char, decltype(&curl_free)> escaped(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
  Check(escaped != nullptr, "libcurl escapes text");
  return escaped.get();
}

std::string Resource::Path(std::string_view ns, std::string_view name, std::string_view subresource) const {
  std::string path = RootOf(api_version);
  if (!ns.empty()) path.append("/namespaces/").append(Escape(ns));
  path.append("/").append(plural);
  if (!name.empty()) path.append("/").append(Escape(name));
  if (!subresource.empty()) path.append("/").append(subresource);
  return path;
}

std::string Resource::Name() const {
  const size_t slash = api_version.find('/');
  return slash == std::string::npos ? plural : plural + "." + api_version.substr(0, slash);
}

}  // namespace berth::kube
