#include "k8s/client/leader.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <optional>
#include <random>

#include "base/check.h"
#include "base/log.h"
#include "k8s/client/resource.h"

namespace berth::kube {

// A Lease as it was last seen. It is written back whole, so that fields of others survive.
struct Lease {
  nlohmann::json object;
  std::string holder;
  Duration duration{};
  int64_t transitions = 0;
};

namespace {

std::optional<Lease> ParseLease(std::string_view text) {
  try {
    nlohmann::json object = nlohmann::json::parse(text);
    if (!object.at("metadata").contains("resourceVersion")) return std::nullopt;
    if (object["spec"].is_null()) object["spec"] = nlohmann::json::object();
    const nlohmann::json spec = object["spec"];
    return Lease{.object = std::move(object),
                 .holder = spec.value("holderIdentity", ""),
                 .duration = std::chrono::seconds(spec.value("leaseDurationSeconds", 0)),
                 .transitions = spec.value("leaseTransitions", 0)};
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

std::string LeasePath(std::string_view ns, std::string_view name) {
  return Resource{.api_version = "coordination.k8s.io/v1", .plural = "leases"}.Path(ns, name);
}

}  // namespace

std::string UniqueIdentity() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  std::random_device random;
  return fmt::format("{}_{:08x}{:08x}", host.data(), random(), random());
}

class LeaderElector::Machine {
 public:
  Machine(Loop& loop, Transport& transport, LeaseOptions options, LeaderCallbacks callbacks)
      : loop_(loop), transport_(transport), options_(std::move(options)), callbacks_(std::move(callbacks)) {
    Check(!options_.identity.empty(), "a candidate has an identity");
    Check(options_.retry_period < options_.renew_deadline && options_.renew_deadline < options_.lease_duration,
          "a leader can retry before it gives up, and gives up before others take over");
    Read();
  }

  [[nodiscard]] bool leading() const { return leads_until_ && loop_.Elapsed() < *leads_until_; }

  [[nodiscard]] const std::string& trouble() const { return trouble_; }

  void Release(std::function<void()> done) {
    leads_until_.reset();
    pending_.Cancel();
    released_ = std::move(done);
    deadline_ = loop_.After(may_hold_ ? options_.retry_period : Duration::zero(), [this] { FinishRelease(); });
    if (may_hold_) HandBack();
  }

 private:
  void Send(Method method, std::string body, Transport::OnReply on_reply) {
    pending_ = transport_.Send({.method = method,
                                .path = LeasePath(options_.ns, method == Method::kPost ? "" : options_.name),
                                .body = std::move(body),
                                .priority = Priority::kHigh,
                                // Short enough that one dead connection leaves time for another try.
                                .timeout = options_.renew_deadline * 2 / 5},
                               std::move(on_reply));
  }

  void Read() {
    Send(Method::kGet, "", [this](const Reply& reply) {
      if (reply.code != 404 && !Observe(reply)) {
        RetryAfter(reply);
      } else if (leads_until_ && seen_->holder != options_.identity) {
        Lose(seen_->holder.empty() ? "its holder was cleared" : "it is now held by " + seen_->holder);
      } else if (const Duration wait = TimeUntilFree(); wait > Duration::zero()) {
        ReadAfter(std::min(wait, options_.retry_period + loop_.Jitter(options_.retry_period / 5)));
      } else {
        Claim(reply.code == 404 ? Method::kPost : Method::kPut);
      }
    });
  }

  void ReadAfter(Duration delay) {
    pending_ = loop_.After(delay, [this] { Read(); });
  }

  // False if the reply holds no lease.
  bool Observe(const Reply& reply) {
    std::optional<Lease> lease = reply.ok() ? ParseLease(reply.body) : std::nullopt;
    if (!lease) return false;
    trouble_.clear();
    if (!seen_ || seen_->object["spec"] != lease->object["spec"]) changed_at_ = loop_.Elapsed();
    if (!leads_until_ && !lease->holder.empty() && lease->holder != options_.identity &&
        (!seen_ || seen_->holder != lease->holder)) {
      LogInfo(fmt::format("waiting for lease {}/{}, which {} holds", options_.ns, options_.name, lease->holder));
    }
    seen_ = std::move(lease);
    return true;
  }

  // By this process's clock, since the lease's timestamps are by another's. A lease that was deleted still counts,
  // because its holder may not have noticed.
  [[nodiscard]] Duration TimeUntilFree() const {
    if (!seen_ || seen_->holder.empty() || seen_->holder == options_.identity) return Duration::zero();
    return changed_at_ + seen_->duration - loop_.Elapsed();
  }

  [[nodiscard]] std::string ClaimBody(Method method) const {
    const bool fresh = method == Method::kPost;
    nlohmann::json lease = fresh ? nlohmann::json{{"apiVersion", "coordination.k8s.io/v1"},
                                                  {"kind", "Lease"},
                                                  {"metadata", {{"name", options_.name}}}}
                                 : seen_->object;
    nlohmann::json& spec = lease["spec"];
    spec["renewTime"] = FormatMicroTime(loop_.Now());
    spec["leaseDurationSeconds"] = std::chrono::ceil<std::chrono::seconds>(options_.lease_duration).count();
    if (fresh || seen_->holder != options_.identity) {
      spec["holderIdentity"] = options_.identity;
      spec["acquireTime"] = FormatMicroTime(loop_.Now());
      spec["leaseTransitions"] = fresh ? 0 : seen_->transitions + 1;
    }
    return lease.dump();
  }

  void Claim(Method method) {
    if (leads_until_ && !leading()) {
      Expire();
      return;
    }
    may_hold_ = true;
    // Others count from when they see the write, which is after it was sent.
    Send(method, ClaimBody(method), [this, until = loop_.Elapsed() + options_.renew_deadline](const Reply& reply) {
      if (!Observe(reply)) {
        RetryAfter(reply);
      } else if (leads_until_ && !leading()) {
        Expire();
      } else if (loop_.Elapsed() >= until) {
        Read();
      } else {
        Lead(until);
      }
    });
  }

  void Lead(Duration until) {
    const bool began = !std::exchange(leads_until_, until);
    failure_.reset();
    deadline_ = loop_.After(until - loop_.Elapsed(), [this] { Expire(); });
    pending_ = loop_.After(options_.retry_period, [this] { Claim(Method::kPut); });
    if (began && callbacks_.started) callbacks_.started();
  }

  void RetryAfter(const Reply& reply) {
    const bool first = !failure_;
    if (reply.code != 409 && (first || failure_->code != reply.code)) {
      LogWarning(fmt::format("cannot use lease {}/{}: {}", options_.ns, options_.name, reply.Describe()));
    }
    failure_ = reply;
    if (reply.code != 409) trouble_ = reply.Describe();
    // A leader looks at once, since another may have taken over.
    const Duration delay = leads_until_ && first ? Duration::zero() : options_.retry_period;
    ReadAfter(std::max(delay, reply.retry_after.value_or(Duration::zero())));
  }

  void Expire() {
    Lose(fmt::format("it was not renewed within {}{}", FormatDuration(options_.renew_deadline),
                     failure_ ? ": " + failure_->Describe() : ""));
  }

  void Lose(std::string_view why) {
    leads_until_.reset();
    may_hold_ = false;
    pending_.Cancel();
    deadline_.Cancel();
    if (callbacks_.lost) callbacks_.lost(fmt::format("lost lease {}/{}: {}", options_.ns, options_.name, why));
  }

  // Reads first, since a claim that was under way may or may not have landed.
  void HandBack() {
    Send(Method::kGet, "", [this](const Reply& current) {
      if (!Observe(current) || seen_->holder != options_.identity) {
        FinishRelease();
        return;
      }
      nlohmann::json lease = seen_->object;
      lease["spec"]["holderIdentity"] = "";
      lease["spec"]["leaseDurationSeconds"] = 1;
      lease["spec"]["renewTime"] = FormatMicroTime(loop_.Now());
      Send(Method::kPut, lease.dump(),
           [this](const Reply& reply) { reply.code == 409 ? HandBack() : FinishRelease(); });
    });
  }

  void FinishRelease() {
    may_hold_ = false;
    pending_.Cancel();
    deadline_.Cancel();
    if (const auto released = std::exchange(released_, nullptr)) released();
  }

  Loop& loop_;
  Transport& transport_;
  LeaseOptions options_;
  LeaderCallbacks callbacks_;

  std::optional<Lease> seen_;
  Duration changed_at_{};
  // Set from `started` until `lost` or Release.
  std::optional<Duration> leads_until_;
  // Whether the lease may bear this identity.
  bool may_hold_ = false;
  // The latest since the last renewal.
  std::optional<Reply> failure_;
  std::string trouble_;
  std::function<void()> released_;
  // The one request under way, or the wait for the next.
  Handle pending_;
  Handle deadline_;
};

LeaderElector::LeaderElector(Loop& loop, Transport& transport, LeaseOptions options, LeaderCallbacks callbacks)
    : machine_(std::make_unique<Machine>(loop, transport, std::move(options), std::move(callbacks))) {}
LeaderElector::LeaderElector(LeaderElector&&) noexcept = default;
LeaderElector& LeaderElector::operator=(LeaderElector&&) noexcept = default;
LeaderElector::~LeaderElector() = default;

bool LeaderElector::leading() const { return machine_->leading(); }
const std::string& LeaderElector::trouble() const { return machine_->trouble(); }
void LeaderElector::Release(std::function<void()> done) { machine_->Release(std::move(done)); }

}  // namespace berth::kube
