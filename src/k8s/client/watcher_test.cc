#include "k8s/client/watcher.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "k8s/client/discovery.h"
#include "k8s/client/fake.h"
#include "k8s/client/listing.h"

namespace berth::kube {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::IsEmpty;

std::string PodText(std::string_view name, int version, std::string_view uid = "u", std::string_view spec = "{}") {
  return fmt::format(R"({{"metadata":{{"namespace":"ns","name":"{}","uid":"{}","resourceVersion":"{}"}},"spec":{}}})",
                     name, uid, version, spec);
}

std::string ListText(int version, const std::vector<std::string>& items, std::string_view token = "") {
  return fmt::format(R"({{"metadata":{{"resourceVersion":"{}","continue":"{}"}},"items":[{}]}})", version, token,
                     fmt::join(items, ","));
}

std::string EventText(std::string_view type, std::string_view object) {
  return fmt::format("{{\"type\":\"{}\",\"object\":{}}}\n", type, object);
}

class WatcherTest : public testing::Test {
 protected:
  void Start(Selection selection = {}) {
    const auto put = [this](api::Json pod) {
      (void)pod["spec"]["priority"].Int();
      told_.push_back(
          fmt::format("put {}@{}", pod["metadata"]["name"].View(), pod["metadata"]["resourceVersion"].View()));
    };
    watcher_.emplace(
        loop_, transport_, Resource{"v1", "pods"}, std::move(selection),
        WatchCallbacks{.put = put,
                       .erase = [this](const api::Ref& ref) { told_.push_back("erase " + ref.key() + " " + ref.uid); },
                       .synced = [this] { told_.emplace_back("synced"); },
                       .unavailable =
                           [this](Unavailable why, const std::string&) {
                             told_.emplace_back(why == Unavailable::kNotServed ? "not served" : "forbidden");
                           }});
  }
  // Leaves a watch open at version 10.
  void StartWith(const std::vector<std::string>& pods) {
    Start();
    Latest().Answer(200, ListText(10, pods));
    told_.clear();
  }

  FakeTransport::Call& Latest() { return transport_.calls().back(); }
  Duration WaitForNextCall() {
    const Duration start = loop_.Elapsed();
    for (const size_t calls = transport_.calls().size(); transport_.calls().size() == calls;) loop_.Advance(100ms);
    return loop_.Elapsed() - start;
  }
  bool Record(const std::string& pod) { return watcher_->Record(*parser_.Parse(pod)); }
  std::vector<std::string> Told() { return std::exchange(told_, {}); }

  FakeLoop loop_;
  FakeTransport transport_{loop_};
  api::JsonParser parser_;
  std::vector<std::string> told_;
  std::optional<Watcher> watcher_;
};

TEST_F(WatcherTest, ListsInPagesThenWatches) {
  Start({.ns = "ns", .field_selector = "status.phase!=Failed", .label_selector = "a in (b)", .metadata_only = true});
  const std::string prefix =
      "GET /api/v1/namespaces/ns/pods?fieldSelector=status.phase%21%3DFailed&labelSelector=a%20in%20%28b%29";
  EXPECT_EQ(Latest().Line(), prefix + "&limit=500");
  EXPECT_THAT(Latest().request.accept, HasSubstr("as=PartialObjectMetadataList;"));
  Latest().Answer(200, ListText(10, {PodText("a", 3)}, "x/y"));
  EXPECT_EQ(Latest().Line(), prefix + "&limit=500&continue=x%2Fy");
  EXPECT_FALSE(watcher_->synced());
  Latest().Answer(200, ListText(10, {PodText("b", 4)}));
  EXPECT_TRUE(watcher_->synced());
  EXPECT_EQ(Latest().Line(), prefix + "&watch=true&allowWatchBookmarks=true&timeoutSeconds=30&resourceVersion=10");
  EXPECT_EQ(Latest().request.accept, kMetadataOnly);

  for (const char c : EventText("MODIFIED", PodText("a", 11)) + EventText("DELETED", PodText("b", 12))) {
    Latest().Feed({&c, 1});
  }
  EXPECT_THAT(Told(), ElementsAre("put a@3", "put b@4", "synced", "put a@11", "erase ns/b u"));
  watcher_.reset();
  EXPECT_THAT(transport_.Open(), IsEmpty());
}

TEST_F(WatcherTest, AnExpiredPageTokenLeadsToOneWholeList) {
  Start();
  Latest().Answer(200, ListText(10, {PodText("a", 3), PodText("b", 4)}, "next"));
  Latest().Answer(410, StatusBody(410, "Expired"));
  EXPECT_EQ(Latest().Line(), "GET /api/v1/pods");
  Latest().Answer(200, ListText(20, {PodText("b", 4)}));
  EXPECT_THAT(Told(), ElementsAre("put a@3", "put b@4", "erase ns/a u", "synced"));
}

TEST_F(WatcherTest, ResumesFromABookmark) {
  StartWith({});
  Latest().Feed(EventText("BOOKMARK", R"({"metadata":{"resourceVersion":"99"}})"));
  Latest().Answer(200, "");
  EXPECT_THAT(Latest().Line(), EndsWith("resourceVersion=99"));
  EXPECT_THAT(Told(), IsEmpty());
}

TEST_F(WatcherTest, ChoosesBetweenResumingAndListing) {
  constexpr std::string_view kLists = "limit=500";
  constexpr std::string_view kChecks = "limit=1";
  constexpr std::string_view kResumes = "resourceVersion=10";
  struct Case {
    int code;
    bool as_event;
    std::string_view next;
    std::string message = "no";
  };
  for (const Case& each :
       {Case{410, false, kLists}, Case{410, true, kLists}, Case{429, false, kResumes}, Case{429, true, kResumes},
        Case{500, true, kLists}, Case{503, false, kChecks}, Case{401, false, kChecks}, Case{404, false, kLists},
        Case{200, false, kResumes}, Case{504, false, kLists, "Too large resource version: 10"}}) {
    SCOPED_TRACE(fmt::format("{} {}", each.code, each.as_event));
    StartWith({});
    const std::string status = StatusBody(each.code, "Reason", each.message);
    if (each.as_event) {
      Latest().Feed(EventText("ERROR", status) + EventText("ADDED", PodText("late", 11)));
    } else {
      Latest().Answer(each.code, status);
    }
    EXPECT_THAT(transport_.Open(), IsEmpty());
    EXPECT_FALSE(watcher_->current());
    WaitForNextCall();
    EXPECT_THAT(Latest().Line(), EndsWith(each.next));
    EXPECT_THAT(Told(), IsEmpty());
  }
}

TEST_F(WatcherTest, ListsAgainIfTheStoreHasGoneBack) {
  StartWith({PodText("old", 3), PodText("lost", 9)});
  for (const int version : {10, 12, 8}) {
    Latest().Finish(Reply::Lost("reset"));
    WaitForNextCall();
    Latest().Answer(200, ListText(version, {PodText("old", 3)}, "more"));
    EXPECT_EQ(Latest().streaming(), version >= 10);
    EXPECT_EQ(watcher_->current(), version >= 10);
  }
  Latest().Answer(200, ListText(8, {PodText("new", 8)}, "more"));
  EXPECT_TRUE(watcher_->synced() && !watcher_->current());
  Latest().Answer(200, ListText(8, {PodText("old", 3)}));
  EXPECT_TRUE(watcher_->current());
  EXPECT_THAT(Told(), ElementsAre("put new@8", "erase ns/lost u", "synced"));
  EXPECT_THAT(Latest().Line(), EndsWith("resourceVersion=8"));
}

TEST_F(WatcherTest, ARelistTellsOnlyTheDifference) {
  StartWith(
      {PodText("same", 1), PodText("changed", 2), PodText("gone", 3), PodText("reborn", 4), PodText("restored", 9)});
  Latest().Answer(410);
  WaitForNextCall();
  Latest().Answer(
      200, ListText(8, {PodText("same", 1), PodText("changed", 6), PodText("reborn", 7, "v"), PodText("restored", 5)}));
  EXPECT_THAT(Told(), ElementsAre("put changed@6", "erase ns/reborn u", "put reborn@7", "put restored@5",
                                  "erase ns/gone u", "synced"));
}

TEST_F(WatcherTest, BacksOffUntilAWatchMakesProgress) {
  StartWith({});
  for (const Duration expected : {200ms, 400ms, 800ms, 1600ms, 3200ms, 6400ms, 12800ms, 25600ms, 30000ms, 30000ms}) {
    Latest().Answer(503);
    EXPECT_EQ(WaitForNextCall(), expected);
  }
  Latest().Answer(200, ListText(10, {}));
  Latest().Feed(EventText("ADDED", PodText("a", 11)) + R"({"type":"cut off)");
  Latest().Finish(Reply::Lost("reset"));
  EXPECT_EQ(WaitForNextCall(), 200ms);
  Latest().Answer(200, ListText(11, {}));
  Latest().Answer(429, R"({"details":{"retryAfterSeconds":7}})");
  EXPECT_EQ(WaitForNextCall(), 7s);
  Latest().Feed(EventText("ADDED", PodText("b", 12)));
  EXPECT_THAT(Told(), ElementsAre("put a@11", "put b@12"));
}

TEST_F(WatcherTest, DoesNotBackOffFromAProxyThatCutsIdleWatches) {
  StartWith({});
  for (int i = 0; i < 5; ++i) {
    loop_.Advance(15s);
    Latest().Finish(Reply::Lost("reset"));
    EXPECT_EQ(WaitForNextCall(), 200ms);
    Latest().Answer(200, ListText(10, {}));
  }
}

TEST_F(WatcherTest, ReplacesASilentWatchAndKeepsProbingAServerThatIsDown) {
  StartWith({});
  EXPECT_EQ(WaitForNextCall(), 35200ms);
  for (int i = 0; i < 10; ++i) {
    Latest().Finish(Reply::NotSent("connection refused"));
    EXPECT_LE(WaitForNextCall(), 2s);
  }
  Latest().Answer(200, ListText(10, {}));
  EXPECT_THAT(Latest().Line(), EndsWith("resourceVersion=10"));
}

TEST_F(WatcherTest, FollowsAResourceThatComesAndGoes) {
  Start();
  for (const int code : {404, 404, 403, 403}) {
    Latest().Answer(code);
    WaitForNextCall();
  }
  Latest().Answer(404);
  WaitForNextCall();
  Latest().Answer(200, ListText(10, {PodText("a", 1)}));
  EXPECT_THAT(Told(), ElementsAre("not served", "forbidden", "not served", "put a@1", "synced"));
  for (const int code : {403, 403, 404}) {
    Latest().Answer(code);
    WaitForNextCall();
  }
  EXPECT_THAT(Told(), ElementsAre("forbidden", "erase ns/a u", "not served"));
  EXPECT_FALSE(watcher_->synced());
}

TEST_F(WatcherTest, SkipsWhatIsMalformed) {
  const std::string bad_field = R"({"priority":"high"})";
  Start();
  Latest().Answer(200, "<html>");
  WaitForNextCall();
  Latest().Answer(200, ListText(10, {PodText("deep", 1, "u", std::string(5000, '[') + std::string(5000, ']')), "{}",
                                     PodText("typed", 2, "u", bad_field), PodText("a", 3)}));
  Latest().Feed("not json\n\n[1]\n{}\n" + EventText("NOVEL", PodText("x", 11)) + EventText("ADDED", "7") +
                EventText("ADDED", PodText("y", 12, "u", bad_field)) + EventText("ADDED", PodText("b", 13)));
  EXPECT_THAT(Told(), ElementsAre("put a@3", "synced", "put b@13"));
}

TEST_F(WatcherTest, ARecordedObjectHidesOlderEvents) {
  StartWith({PodText("a", 1), PodText("b", 2)});
  EXPECT_TRUE(Record(PodText("a", 12)));
  EXPECT_FALSE(Record(PodText("a", 11)));
  Latest().Feed(EventText("MODIFIED", PodText("a", 11)) + EventText("MODIFIED", PodText("a", 12)) +
                EventText("DELETED", PodText("b", 14)) + EventText("MODIFIED", PodText("a", 100)));
  EXPECT_FALSE(Record(PodText("b", 13)));
  EXPECT_THAT(Told(), ElementsAre("put a@12", "erase ns/b u", "put a@100"));
}

TEST_F(WatcherTest, AnEventThatComesAgainBringsNothingBack) {
  StartWith({});
  const std::string added = EventText("ADDED", PodText("a", 11));
  Latest().Feed(added + EventText("DELETED", PodText("a", 12)) + added);
  EXPECT_THAT(Told(), ElementsAre("put a@11", "erase ns/a u"));
  Latest().Answer(200, "");
  EXPECT_THAT(Latest().Line(), EndsWith("resourceVersion=12"));
}

TEST_F(WatcherTest, ARecordedObjectOutlivesAnOlderList) {
  Start();
  EXPECT_TRUE(Record(PodText("deleted", 5)));
  EXPECT_TRUE(Record(PodText("changed", 11)));
  EXPECT_TRUE(Record(PodText("made", 12)));
  Told();
  Latest().Answer(200, ListText(10, {PodText("changed", 2)}));
  EXPECT_THAT(Told(), ElementsAre("erase ns/deleted u", "synced"));
}

// A store whose lists, events and replies all arrive late, or not at all.
class LaggingServer {
 public:
  void Change(const std::string& name, bool erase) {
    ++version_;
    if (erase && !pods_.contains(name)) return;
    std::string& uid = uids_[name];
    if (!pods_.contains(name)) uid = std::to_string(version_);
    pods_[name] = PodText(name, version_, uid);
    events_[version_] = EventText(erase ? "DELETED" : "MODIFIED", pods_[name]);
    if (erase) {
      pods_.erase(name);
    } else {
      replies.push_back(pods_[name]);
    }
  }

  void Accept(const FakeTransport::Call& call) {
    if (call.streaming()) {
      sent_ = std::stoi(call.request.path.substr(call.request.path.rfind('=') + 1));
      return;
    }
    std::vector<std::string> items;
    for (const auto& [name, text] : pods_) items.push_back(text);
    list_ = ListText(version_, items);
  }

  void Progress(FakeTransport::Call& call) {
    if (!call.streaming()) {
      call.Answer(200, list_);
    } else if (const auto next = events_.upper_bound(sent_); call.open() && next != events_.end()) {
      sent_ = next->first;
      call.Feed(next->second);
    }
  }

  [[nodiscard]] const StringMap<std::string>& pods() const { return pods_; }
  std::deque<std::string> replies;

 private:
  int version_ = 1;
  int sent_ = 0;
  std::string list_;
  StringMap<std::string> pods_;
  StringMap<std::string> uids_;
  std::map<int, std::string> events_;
};

TEST_F(WatcherTest, NeverGoesBackAndAlwaysCatchesUp) {
  for (unsigned seed = 0; seed < 50; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    LaggingServer server;
    StringMap<std::string> mirror;
    StringMap<std::string> newest;
    const auto put = [&](api::Json pod) {
      const std::string name = pod["metadata"]["name"].String();
      const std::string version = pod["metadata"]["resourceVersion"].String();
      EXPECT_TRUE(IsOlder(std::exchange(newest[name], version), version));
      mirror[name] = pod.Dump();
    };
    const auto erase = [&](const api::Ref& ref) { EXPECT_EQ(mirror.erase(ref.name), 1); };
    transport_.Serve([&](const FakeTransport::Call& call) { server.Accept(call); });
    watcher_.emplace(loop_, transport_, Resource{"v1", "pods"}, Selection{},
                     WatchCallbacks{.put = put, .erase = erase});
    for (int step = 0; step < 500; ++step) {
      loop_.Advance(Latest().open() ? 0s : 30s);
      const auto roll = step < 300 ? random() % 10 : 9;
      if (roll < 4) server.Change(std::string(1, "abcd"[random() % 4]), roll == 0);
      if (roll == 4) Latest().Answer(410);
      if ((roll == 5 || roll == 6) && !server.replies.empty()) {
        Record(server.replies.front());
        server.replies.pop_front();
      }
      if (roll > 6) server.Progress(Latest());
    }
    EXPECT_EQ(mirror, server.pods());
    watcher_.reset();
  }
}

TEST(SplitPage, IsNotMisledByStringsOrOrder) {
  api::JsonParser parser;
  const auto page = SplitPage(R"({"kind":"items", "other":[{"items":[{}]}], "items" : [ {"a":"\\"}, {"b":["\"}]"]} ],
                                  "metadata":{"resourceVersion":"7"}})",
                              parser);
  ASSERT_TRUE(page);
  EXPECT_EQ(page->version, "7");
  EXPECT_THAT(page->items, ElementsAre(R"({"a":"\\"})", R"({"b":["\"}]"]})"));
  EXPECT_TRUE(SplitPage(R"({"metadata":{"resourceVersion":"7"},"items":null})", parser));
  for (const char* bad : {"", "[]", "{}", "}}\"\\", R"({"metadata":{"resourceVersion":"7"},"items":[{})"}) {
    EXPECT_FALSE(SplitPage(bad, parser)) << bad;
  }
}

TEST(Discovery, TellsNotServedFromNotKnown) {
  FakeLoop loop;
  FakeTransport transport(loop);
  std::vector<std::string> told;
  const auto note = [&](const Result<std::vector<std::string>>& names) {
    told.push_back(names ? fmt::format("{}", fmt::join(*names, " ")) : names.error().message);
  };
  for (const int code : {200, 404, 503}) {
    const Handle pending = DiscoverResources(transport, "g/v1", note);
    transport.calls().back().Answer(code, code == 200 ? R"({"resources":[{"name":"as"},{"name":"bs"}]})" : "down");
  }
  EXPECT_THAT(told, ElementsAre("as bs", "", "cannot read /apis/g/v1: 503: down"));
}

}  // namespace
}  // namespace berth::kube
