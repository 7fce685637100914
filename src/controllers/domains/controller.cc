#include "controllers/domains/controller.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/log.h"
#include "k8s/api/encode.h"
#include "k8s/runtime/collections.h"
#include "k8s/runtime/reconciler.h"
#include "k8s/runtime/waiting.h"
#include "k8s/runtime/write.h"
#include "model/domains/domain.h"

namespace berth::domains {
namespace {

using api::Quote;

constexpr std::string_view kChannelClass = "compute-domain-default-channel.nvidia.com";
constexpr std::string_view kDomainLabel = "resource.nvidia.com/computeDomain";
constexpr std::string_view kCliqueLabel = "nvidia.com/gpu.clique";

// A channel that is allocated to a claim.
struct Seat {
  std::string domain_uid;
  std::string ns;
  std::string node;
  bool ready = false;

  bool operator==(const Seat&) const = default;
};

struct Place {
  std::string address;
  std::string clique;

  bool operator==(const Place&) const = default;
};

std::string KeyIn(api::Json object) {
  return api::KeyOf(object["metadata"]["namespace"].View(), object["metadata"]["name"].View());
}

bool ReportsReady(api::Json device) {
  return std::ranges::any_of(device["conditions"].Items(), [](api::Json condition) {
    return condition["type"].View() == "Ready" && condition["status"].View() == "True";
  });
}

std::optional<Seat> SeatOf(api::Json claim) {
  const api::Json devices = claim["status"]["allocation"]["devices"];
  Seat seat;
  for (const api::Json config : devices["config"].Items()) {
    const api::Json opaque = config["opaque"];
    if (opaque["driver"].View() != kDriver || opaque["parameters"]["kind"].View() != kChannelConfig) continue;
    seat.domain_uid = opaque["parameters"]["domainID"].String();
  }
  if (seat.domain_uid.empty()) return std::nullopt;
  for (const api::Json result : devices["results"].Items()) {
    if (result["driver"].View() == kDriver && !result["adminAccess"].Bool()) seat.node = result["pool"].String();
  }
  if (seat.node.empty()) return std::nullopt;
  for (const api::Json device : claim["status"]["devices"].Items()) {
    if (device["driver"].View() == kDriver) seat.ready = ReportsReady(device);
  }
  seat.ns = claim["metadata"]["namespace"].String();
  return seat;
}

Place PlaceOf(api::Json node) {
  Place place{.clique = node["metadata"]["labels"][kCliqueLabel].String()};
  for (const api::Json address : node["status"]["addresses"].Items()) {
    if (place.address.empty() && address["type"].View() == "InternalIP") place.address = address["address"].String();
  }
  return place;
}

std::string TemplateFor(const Domain& domain, std::string_view api_version) {
  api::ClaimSpec spec;
  spec.requests.push_back({.name = "channel", .alternatives = {{.device_class = std::string(kChannelClass)}}});
  // With its keys in order, as the API server leaves them after a patch.
  spec.config.push_back(
      {.requests = {"channel"},
       .opaque =
           fmt::format(R"({{"driver":"{}","parameters":{{"allocationMode":{},"apiVersion":"{}","domainID":{},)"
                       R"("kind":"{}"}}}})",
                       kDriver, Quote(domain.allocation_mode), kApiVersion, Quote(domain.ref.uid), kChannelConfig)});
  return fmt::format(
      R"({{"apiVersion":"{0}","kind":"ResourceClaimTemplate","metadata":{{"name":{1},"labels":{{"{2}":{3}}},)"
      R"("ownerReferences":[{{"apiVersion":"{4}","kind":"ComputeDomain","name":{5},"uid":{3},"controller":true}}]}},)"
      R"("spec":{{"spec":{6}}}}})",
      api_version, Quote(domain.claim_template), kDomainLabel, Quote(domain.ref.uid), kApiVersion,
      Quote(domain.ref.name), api::EncodeClaimSpec(spec, api_version));
}

live::Collection OwnTemplates() {
  live::Collection templates = live::MetadataOf(live::ClaimTemplates());
  templates.label_selector = kDomainLabel;
  return templates;
}

class DomainController final : public live::Controller {
 public:
  explicit DomainController(const live::Services& services)
      : services_(services),
        reconciler_(services.loop, {.subject = "ComputeDomain",
                                    .ready = [this] { return IsReady(); },
                                    .pass = [this](std::string key) { return Pass(std::move(key)); }}) {
    domains_feed_ = Watch(live::ComputeDomains(), &DomainController::PutDomain, &DomainController::EraseDomain);
    templates_feed_ = Watch(OwnTemplates(), &DomainController::PutTemplate, &DomainController::EraseTemplate);
    Watch(live::Claims(), &DomainController::PutClaim, &DomainController::EraseClaim);
    Watch(live::Nodes(), &DomainController::PutNode, &DomainController::EraseNode);
    Watch(live::DeviceClasses(), &DomainController::PutClass, &DomainController::EraseClass);
  }

  void Stop() override { reconciler_.Stop(); }
  [[nodiscard]] bool idle() const override { return reconciler_.idle(); }

 private:
  live::Feed* Watch(live::Collection collection, void (DomainController::*put)(api::Json),
                    void (DomainController::*erase)(const api::Ref&)) {
    live::Subscriber subscriber{.put = [this, put](api::Json object) { (this->*put)(object); },
                                .erase = [this, erase](const api::Ref& ref) { (this->*erase)(ref); },
                                .listed = [this] { reconciler_.Resume(); },
                                .without = "serving no ComputeDomains"};
    return feeds_.emplace_back(&services_.watches.Subscribe(std::move(collection), std::move(subscriber)));
  }

  [[nodiscard]] bool IsReady() const {
    return !nvidia_installed_ && templates_feed_->served() && std::ranges::all_of(feeds_, &live::Feed::synced);
  }

  void PutDomain(api::Json object) {
    Domain domain = ReadDomain(object);
    keys_[domain.ref.uid] = domain.ref.key();
    reconciler_.Touch(domain.ref.key());
    domains_.insert_or_assign(KeyIn(object), std::move(domain));
  }
  void EraseDomain(const api::Ref& ref) {
    domains_.erase(ref.key());
    keys_.erase(ref.uid);
    complaints_.erase(ref.uid);
  }

  void PutTemplate(api::Json object) {
    templates_[KeyIn(object)] = object["metadata"]["labels"][kDomainLabel].String();
  }
  void EraseTemplate(const api::Ref& ref) {
    templates_.erase(ref.key());
    for (const auto& [key, domain] : domains_) {
      if (domain.ref.ns == ref.ns && domain.claim_template == ref.name) reconciler_.Touch(key);
    }
  }

  void PutClaim(api::Json object) {
    const std::optional<Seat> seat = SeatOf(object);
    if (!seat && seats_.empty()) return;
    const std::string key = KeyIn(object);
    Unseat(key);
    if (seat) TouchDomainOf(seats_[key] = *seat);
  }
  void EraseClaim(const api::Ref& ref) { Unseat(ref.key()); }
  void Unseat(const std::string& claim) {
    if (const auto seat = seats_.extract(claim)) TouchDomainOf(seat.mapped());
  }
  void TouchDomainOf(const Seat& seat) {
    if (const std::string* key = Find(keys_, seat.domain_uid)) reconciler_.Touch(*key);
  }

  void PutNode(api::Json object) {
    const std::string name = KeyIn(object);
    const Place place = PlaceOf(object);
    if (std::exchange(places_[name], place) == place) return;
    for (const auto& [claim, seat] : seats_) {
      if (seat.node == name) TouchDomainOf(seat);
    }
  }
  void EraseNode(const api::Ref& ref) { places_.erase(ref.name); }

  void PutClass(api::Json object) {
    if (KeyIn(object) != kNvidiaDaemonClass || std::exchange(nvidia_installed_, true)) return;
    LogInfo("leaving ComputeDomains to NVIDIA's driver");
  }
  void EraseClass(const api::Ref& ref) {
    if (ref.name != kNvidiaDaemonClass) return;
    nvidia_installed_ = false;
    reconciler_.Resume();
  }

  // A claim in another namespace cannot join by naming the domain's UID.
  [[nodiscard]] std::vector<Member> MembersOf(const Domain& domain) const {
    std::vector<Member> members;
    for (const auto& [claim, seat] : seats_) {
      const Place* place = seat.domain_uid == domain.ref.uid ? Find(places_, seat.node) : nullptr;
      if (place == nullptr || seat.ns != domain.ref.ns) continue;
      if (std::ranges::find(members, seat.node, &Member::name) != members.end()) continue;
      members.push_back({.name = seat.node, .address = place->address, .clique = place->clique, .ready = seat.ready});
    }
    return members;
  }

  live::Task<live::Revisit> Pass(std::string key) {
    const Domain* known = Find(domains_, key);
    if (known == nullptr || known->deleted) co_return std::nullopt;
    const Domain domain = *known;
    const Result<> has_template = co_await EnsureTemplate(domain);
    Status status = StatusWith(domain, MembersOf(domain));
    if (!has_template) status.ready = false;
    if (status != domain.status) {
      live::Write write{.subresource = "status"};
      write.body =
          fmt::format(R"({{"metadata":{{"uid":{}}},"status":{}}})", Quote(domain.ref.uid), EncodeStatus(status));
      const kube::Request request = write.To(domains_feed_->resource(), domain.ref);
      const kube::Reply reply = co_await services_.writes.Send(live::Lane::kUrgent, request);
      if (reply.ok()) domains_feed_->Record(reply.body);
      if (!reply.ok() && reply.code != 404) co_return Fail("cannot write its status: " + reply.Describe());
    }
    if (!has_template) co_return std::unexpected(has_template.error());
    co_return std::nullopt;
  }

  live::Attempt EnsureTemplate(const Domain& domain) {
    const api::Ref ref{.ns = domain.ref.ns, .name = domain.claim_template};
    if (const std::string* owner = Find(templates_, ref.key()); owner != nullptr && *owner == domain.ref.uid) {
      co_return Result<>();
    }
    const live::Write create{.method = kube::Method::kPost,
                             .body = TemplateFor(domain, templates_feed_->type().api_version)};
    const kube::Request request = create.To(templates_feed_->resource(), ref);
    const kube::Reply reply = co_await services_.writes.Send(live::Lane::kUrgent, request);
    if (reply.ok()) {
      templates_feed_->Record(reply.body);
      co_return Result<>();
    }
    const std::string failure = fmt::format("cannot make the ResourceClaimTemplate {}: {}", ref.name, reply.Describe());
    if (!reply.transient() && std::exchange(complaints_[domain.ref.uid], failure) != failure) {
      services_.events.Add({.type = {kApiVersion, "ComputeDomain"},
                            .about = domain.ref,
                            .warning = true,
                            .reason = "NoClaimTemplate",
                            .message = failure});
    }
    co_return Fail(failure);
  }

  live::Services services_;
  std::vector<live::Feed*> feeds_;
  live::Feed* domains_feed_ = nullptr;
  live::Feed* templates_feed_ = nullptr;
  bool nvidia_installed_ = false;

  StringMap<Domain> domains_;
  // By a domain's UID: its key, and the last failure that it was told of.
  StringMap<std::string> keys_;
  StringMap<std::string> complaints_;
  // The UID of each template's domain.
  StringMap<std::string> templates_;
  // By claim.
  StringMap<Seat> seats_;
  StringMap<Place> places_;
  live::Reconciler reconciler_;
};

}  // namespace

std::unique_ptr<live::Controller> MakeController(const live::Services& services) {
  return std::make_unique<DomainController>(services);
}

}  // namespace berth::domains
