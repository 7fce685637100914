#include "k8s/client/resource.h"

#include <cctype>

namespace berth::kube {

std::string RootOf(std::string_view api_version) {
  return std::string(api_version.contains('/') ? "/apis/" : "/api/").append(api_version);
}

std::string Escape(std::string_view text) {
  static constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string escaped;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (std::isalnum(byte) != 0 || c == '-' || c == '.' || c == '_' || c == '~') {
      escaped += c;
    } else {
      escaped += {'%', kDigits[byte / 16], kDigits[byte % 16]};
    }
  }
  return escaped;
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
