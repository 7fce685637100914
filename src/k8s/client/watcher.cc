#include "k8s/client/watcher.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "base/log.h"
#include "k8s/client/backoff.h"
#include "k8s/client/listing.h"
#include "k8s/client/versions.h"

namespace berth::kube {
namespace {

// Watches are short because their punctual end is the only proof that the path to the server still works. Renewing
// one costs a request on an open connection.
constexpr Duration kShortestWatch = std::chrono::seconds(30);
constexpr Duration kWatchSpread = std::chrono::seconds(10);
// A watch that ends sooner, with nothing to show, has failed.
constexpr Duration kHealthyWatch = std::chrono::seconds(1);
// One that breaks later had worked, as when a proxy cuts idle connections, and the next need not wait long.
constexpr Duration kSteadyWatch = std::chrono::seconds(10);

constexpr Duration kFirstRetry = std::chrono::milliseconds(200);
constexpr Duration kSlowestRetry = std::chrono::seconds(30);
// For tries that cost the server next to nothing: it is unreachable, or does not offer the resource.
constexpr Duration kSlowestProbe = std::chrono::seconds(2);

// Far above the largest object that the server stores.
constexpr size_t kLongestEvent = size_t{64} << 20U;

}  // namespace

class Watcher::Machine {
 public:
  Machine(Loop& loop, Transport& transport, Resource resource, Selection selection, WatchCallbacks callbacks)
      : loop_(loop),
        transport_(transport),
        resource_(std::move(resource)),
        selection_(std::move(selection)),
        callbacks_(std::move(callbacks)) {
    List();
  }

  [[nodiscard]] bool synced() const { return synced_; }
  [[nodiscard]] bool current() const { return synced_ && !cut_off_; }
  [[nodiscard]] size_t size() const { return versions_.size(); }

  bool Record(api::Json object) {
    bool news = false;
    Tolerate(object, [&] { news = versions_.Record(object); });
    return news;
  }

 private:
  using Step = void (Machine::*)();

  void List() {
    versions_.BeginList();
    AskForPage({});
  }

  void AskForPage(const Paging& paging) {
    pending_ = transport_.Send(ListRequest(resource_, selection_, paging),
                               [this, later_page = !paging.token.empty()](const Reply& reply) {
                                 if (reply.ok()) {
                                   OnPage(reply.body);
                                 } else if (reply.code == 410 && later_page) {
                                   // Paging is slower than the server forgets, so it would fail again.
                                   versions_.BeginList();
                                   AskForPage({.limit = 0});
                                 } else {
                                   OnListFailure(reply);
                                 }
                               });
  }

  void OnPage(std::string_view text) {
    const Result<Page> page = SplitPage(text, parser_);
    if (!page) {
      OnListFailure(Reply::Lost(page.error().message));
      return;
    }
    for (const std::string_view item : page->items) {
      if (const auto object = Parse(item)) Tolerate(*object, [&] { versions_.Listed(*object); });
    }
    if (!page->next_token.empty()) {
      AskForPage({.token = page->next_token});
      return;
    }
    versions_.EndList(page->version);
    unavailable_.reset();
    synced_ = true;
    Watch();
    if (callbacks_.synced) callbacks_.synced();
  }

  void OnListFailure(const Reply& reply) {
    if (reply.code != 403 && reply.code != 404) {
      Complain("list", reply);
      TryAfter(DelayAfter(reply), &Machine::List);
      return;
    }
    const Unavailable why = reply.code == 404 ? Unavailable::kNotServed : Unavailable::kForbidden;
    synced_ = false;
    TryAfter(DelayAfter(reply), &Machine::List);
    if (why == Unavailable::kNotServed) versions_.Clear();
    if (std::exchange(unavailable_, why) == why) return;
    if (callbacks_.unavailable) {
      callbacks_.unavailable(why, reply.message);
    } else {
      Complain("list", reply);
    }
  }

  // A store that was restored from a backup has lower versions than before. The server accepts a watch from a version
  // that it has yet to reach, and says nothing until it does.
  void CheckPosition() {
    pending_ = transport_.Send(ListRequest(resource_, selection_, {.limit = 1}), [this](const Reply& reply) {
      if (reply.transient()) return EndWatch(reply, &Machine::CheckPosition);
      const Result<Page> page = reply.ok() ? SplitPage(reply.body, parser_) : Fail(reply.Describe());
      page && !IsOlder(page->version, versions_.position()) ? Resume() : List();
    });
  }

  void Resume() {
    Watch();
    if (callbacks_.resumed) callbacks_.resumed();
  }

  void Watch() {
    cut_off_ = false;
    partial_.clear();
    watch_began_ = loop_.Elapsed();
    watch_began_at_version_ = versions_.position();
    const auto length = std::chrono::floor<std::chrono::seconds>(kShortestWatch + loop_.Jitter(kWatchSpread));
    watch_length_ = length;
    pending_ = transport_.Stream(
        WatchRequest(resource_, selection_, versions_.position(), length),
        [this](std::string_view data) { OnData(data); }, [this](const Reply& reply) { OnWatchEnd(reply); });
  }

  // The server ends each event with a newline, and puts none inside one.
  void OnData(std::string_view data) {
    for (size_t end = data.find('\n'); end != std::string_view::npos; end = data.find('\n')) {
      const std::string_view line = data.substr(0, end);
      data.remove_prefix(end + 1);
      const std::optional<Reply> failure = OnEvent(partial_.empty() ? line : std::string_view(partial_.append(line)));
      partial_.clear();
      if (failure) {
        // An error within the stream means that the server lost its place, unless it is merely busy.
        EndWatch(*failure, failure->code == 429 ? &Machine::Resume : &Machine::List);
        return;
      }
    }
    partial_ += data;
    if (partial_.size() > kLongestEvent) EndWatch(Reply::Lost("an event has no end"), &Machine::List);
  }

  // The failure that the event reports, if it does.
  std::optional<Reply> OnEvent(std::string_view line) {
    if (line.find_first_not_of(" \r") == std::string_view::npos) return std::nullopt;
    const std::optional<api::Json> event = Parse(line);
    if (!event) return std::nullopt;
    std::optional<Reply> failure;
    const api::Json object = event->is_object() ? (*event)["object"] : api::Json();
    Tolerate(object, [&] {
      const std::string_view type = (*event)["type"].View();
      if (type == "ADDED" || type == "MODIFIED") {
        versions_.Changed(object);
      } else if (type == "DELETED") {
        versions_.Deleted(object);
      } else if (type == "BOOKMARK") {
        versions_.Bookmark(object);
      } else if (type == "ERROR") {
        failure = Reply::FromHttp(static_cast<int>(std::clamp<int64_t>(object["code"].Int(500), 400, 599)),
                                  object ? object.Dump() : "");
      } else {
        (*event)["type"].Reject("is not a type of event");
      }
    });
    return failure;
  }

  void OnWatchEnd(const Reply& reply) {
    const Duration lasted = loop_.Elapsed() - watch_began_;
    if (!reply.ok()) {
      if (lasted >= kSteadyWatch) backoff_.Reset();
      EndWatch(reply, StepAfter(reply));
    } else if (versions_.position() != watch_began_at_version_ || lasted >= kHealthyWatch) {
      NoteHealth();
      lasted < watch_length_ ? Resume() : Watch();
    } else {
      EndWatch(Reply::Lost("the server ended the watch at once"), &Machine::Resume);
    }
  }

  static Step StepAfter(const Reply& failure) {
    if (!failure.transient() || failure.message.contains("Too large resource version")) return &Machine::List;
    return failure.code == 429 ? &Machine::Resume : &Machine::CheckPosition;
  }

  void EndWatch(const Reply& failure, Step next) {
    cut_off_ = true;
    if (std::exchange(watch_began_at_version_, versions_.position()) != versions_.position()) NoteHealth();
    if (failure.code != 410) Complain("watch", failure);
    TryAfter(DelayAfter(failure), next);
  }

  void NoteHealth() {
    backoff_.Reset();
    probes_.Reset();
    complained_of_.reset();
  }

  Duration DelayAfter(const Reply& failure) {
    const bool unreachable = failure.code == 0 && failure.outcome == Outcome::kRefused;
    const bool cheap = unreachable || failure.code == 404 || (failure.code == 403 && !synced_);
    return std::max((cheap ? probes_ : backoff_).Next(loop_), failure.retry_after.value_or(Duration::zero()));
  }

  void TryAfter(Duration delay, Step step) {
    pending_ = loop_.After(delay, [this, step] { (this->*step)(); });
  }

  // Once for a run of like failures.
  void Complain(std::string_view verb, const Reply& failure) {
    if (std::exchange(complained_of_, failure.code) == failure.code) return;
    if (callbacks_.worth_logging && !callbacks_.worth_logging(failure)) return;
    LogWarning(fmt::format("cannot {} {}, and will keep trying: {}", verb, resource_.Name(), failure.Describe()));
  }

  std::optional<api::Json> Parse(std::string_view text) {
    const Result<api::Json> value = parser_.Parse(text);
    if (value) return *value;
    LogWarning(fmt::format("skipping one of {}: {}, in {:.200}", resource_.Name(), value.error().message, text));
    return std::nullopt;
  }

  template <typename Work>
  void Tolerate(api::Json object, const Work& work) {
    try {
      work();
    } catch (const api::FieldError& error) {
      LogWarning(fmt::format("skipping {} {}: {}", resource_.Name(), NameForLog(object), error.what()));
    }
  }

  static std::string NameForLog(api::Json object) {
    try {
      return api::KeyOf(object["metadata"]["namespace"].View(), object["metadata"]["name"].View("(unnamed)"));
    } catch (const api::FieldError&) {
      return "(unnamed)";
    }
  }

  Loop& loop_;
  Transport& transport_;
  Resource resource_;
  Selection selection_;
  WatchCallbacks callbacks_;
  Versions versions_{callbacks_};
  api::JsonParser parser_;
  Backoff backoff_{kFirstRetry, kSlowestRetry};
  Backoff probes_{kFirstRetry, kSlowestProbe};

  bool synced_ = false;
  bool cut_off_ = false;
  std::optional<Unavailable> unavailable_;
  std::optional<int> complained_of_;
  Duration watch_began_{};
  Duration watch_length_{};
  std::string watch_began_at_version_;
  // The beginning of an event whose end has not arrived.
  std::string partial_;
  // The one thing under way: a page, a watch, or the wait for the next try.
  Handle pending_;
};

Watcher::Watcher(Loop& loop, Transport& transport, Resource resource, Selection selection, WatchCallbacks callbacks)
    : machine_(std::make_unique<Machine>(loop, transport, std::move(resource), std::move(selection),
                                         std::move(callbacks))) {}
Watcher::Watcher(Watcher&&) noexcept = default;
Watcher& Watcher::operator=(Watcher&&) noexcept = default;
Watcher::~Watcher() = default;

bool Watcher::synced() const { return machine_->synced(); }
bool Watcher::current() const { return machine_->current(); }
size_t Watcher::size() const { return machine_->size(); }
bool Watcher::Record(api::Json object) { return machine_->Record(object); }

}  // namespace berth::kube
