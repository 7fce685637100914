#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "k8s/api/json.h"
#include "k8s/client/resource.h"
#include "k8s/client/transport.h"

// What lists and watches look like on the wire.
namespace berth::kube {

struct Paging {
  // Zero for everything at once.
  int limit = 500;
  // From the page before.
  std::string token;
};

// A consistent read.
Request ListRequest(const Resource& resource, const Selection& selection, const Paging& paging);

// The server ends the watch after `length`. If it does not, the connection is dead and the request times out.
Request WatchRequest(const Resource& resource, const Selection& selection, std::string_view from_version,
                     std::chrono::seconds length);

struct Page {
  std::string version;
  // Empty on the last page.
  std::string next_token;
  // Each object's text, within the page's.
  std::vector<std::string_view> items;
};

// Leaves the objects unparsed, so that one which no parser accepts (users control opaque parameters, with their
// nesting and numbers) spoils no other, and the parser never grows beyond the size of one object.
Result<Page> SplitPage(std::string_view text, api::JsonParser& parser);

}  // namespace berth::kube
