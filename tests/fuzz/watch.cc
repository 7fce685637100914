#include <algorithm>
#include <chrono>
#include <string>
#include <vector>

#include "base/check.h"
#include "fuzz/targets.h"
#include "k8s/api/object.h"
#include "k8s/client/fake.h"
#include "k8s/client/watcher.h"

namespace berth::fuzz {
namespace {

// What a watcher tells its owner of `page`, and then of `stream` arriving in pieces of that size.
std::vector<std::string> Heard(std::string_view page, std::string_view stream, size_t piece) {
  std::vector<std::string> heard;
  const auto put = [&](api::Json object) {
    heard.push_back("put " + api::MetaOf(api::DecodeOrThrow({.api_version = "v1", .kind = "Pod"}, object)).key());
  };
  const auto erase = [&](const api::Ref& ref) { heard.push_back("erase " + ref.key()); };
  kube::FakeLoop loop;
  kube::FakeTransport transport(loop);
  const kube::Watcher watcher(loop, transport, {.api_version = "v1", .plural = "pods"}, {},
                              {.put = put, .erase = erase});
  transport.calls().back().Answer(200, std::string(page));
  kube::FakeTransport::Call& watch = transport.calls().back();
  for (; !stream.empty(); stream.remove_prefix(std::min(piece, stream.size()))) watch.Feed(stream.substr(0, piece));
  watch.Answer(200, "");
  for (int waits = 0; waits < 60 && transport.Open().empty(); ++waits) loop.Advance(std::chrono::minutes(1));
  Check(transport.Open().size() == 1, "a watcher never gives up");
  return heard;
}

}  // namespace

// The first line is the answer to a list, and the rest is the watch that follows it.
void FuzzWatch(std::string_view input) {
  const std::string_view page = input.substr(0, input.find('\n'));
  const std::string_view stream = input.substr(page.size());
  Check(Heard(page, stream, input.size()) == Heard(page, stream, 1 + (input.size() % 61)),
        "it does not matter where a stream is cut");
}

}  // namespace berth::fuzz
