#include "k8s/client/listing.h"

#include <fmt/core.h>

namespace berth::kube {
namespace {

constexpr std::string_view kMetadataOnlyList = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
// A little more than the server allows itself.
constexpr Duration kListTimeout = std::chrono::seconds(65);
constexpr Duration kWatchGrace = std::chrono::seconds(5);

class Query {
 public:
  Query(const Resource& resource, const Selection& selection) : path_(resource.Path(selection.ns)) {
    Add("fieldSelector", selection.field_selector);
    Add("labelSelector", selection.label_selector);
  }

  void Add(std::string_view name, std::string_view value) {
    if (!value.empty()) path_ += fmt::format("{}{}={}", std::exchange(separator_, '&'), name, Escape(value));
  }
  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_;
  char separator_ = '?';
};

// The position of the quote that closes the string opened at `open`, or one at or past the end.
size_t EndOfString(std::string_view text, size_t open) {
  size_t at = open + 1;
  while (at < text.size() && text[at] != '"') at += text[at] == '\\' ? 2 : 1;
  return at;
}

// Collects the objects of the top-level array "items", and returns the document with that array emptied.
std::string CutOutItems(std::string_view text, std::vector<std::string_view>& items) {
  std::string_view last_string;
  size_t array = std::string_view::npos;
  size_t item = 0;
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"') {
      const size_t open = std::exchange(at, EndOfString(text, at));
      if (depth == 1) last_string = text.substr(open + 1, at - open - 1);
    } else if (c == '{' || c == '[') {
      if (++depth == 2 && c == '[' && last_string == "items") array = at;
      if (depth == 3) item = at;
    } else if (c == '}' || c == ']') {
      --depth;
      if (array == std::string_view::npos) continue;
      if (depth == 2) items.push_back(text.substr(item, at + 1 - item));
      if (depth == 1) return std::string(text.substr(0, array + 1)).append(text.substr(at));
    }
  }
  return std::string(text);
}

}  // namespace

Request ListRequest(const Resource& resource, const Selection& selection, const Paging& paging) {
  Query query(resource, selection);
  if (paging.limit > 0) query.Add("limit", std::to_string(paging.limit));
  query.Add("continue", paging.token);
  return {.path = query.path(),
          .accept = selection.metadata_only ? kMetadataOnlyList : kJson,
          .priority = Priority::kHigh,
          .timeout = kListTimeout};
}

Request WatchRequest(const Resource& resource, const Selection& selection, std::string_view from_version,
                     std::chrono::seconds length) {
  Query query(resource, selection);
  query.Add("watch", "true");
  query.Add("allowWatchBookmarks", "true");
  query.Add("timeoutSeconds", std::to_string(length.count()));
  query.Add("resourceVersion", from_version);
  return {
      .path = query.path(), .accept = selection.metadata_only ? kMetadataOnly : kJson, .timeout = length + kWatchGrace};
}

Result<Page> SplitPage(std::string_view text, api::JsonParser& parser) {
  Page page;
  const std::string envelope = CutOutItems(text, page.items);
  const Result<api::Json> list = parser.Parse(envelope);
  if (!list) return std::unexpected(list.error());
  try {
    page.version = (*list)["metadata"]["resourceVersion"].String();
    page.next_token = (*list)["metadata"]["continue"].String();
  } catch (const api::FieldError& error) {
    return Fail(error.what());
  }
  if (page.version.empty()) return Fail("the answer is not a list: it has no resourceVersion");
  return page;
}

}  // namespace berth::kube
