#include "agent/imex/part.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <utility>

#include "agent/dra/plugin.h"
#include "agent/imex/imex_daemon.h"
#include "agent/node/collections.h"
#include "k8s/api/settings.h"
#include "k8s/runtime/collections.h"
#include "model/domains/domain.h"

namespace berth::agent::imex {
namespace {

constexpr std::string_view kChannelDevice = "channel-0";
constexpr uint32_t kAllChannels = 2048;

struct ChannelConfig {
  std::string domain_uid;
  bool all_channels = false;
};

Result<ChannelConfig> ConfigOf(const dra::Grant& grant) try {
  if (grant.parameters.empty())
    return Fail("a channel is claimed through the ResourceClaimTemplate of a ComputeDomain");
  api::JsonParser parser;
  const Result<api::Json> json = parser.Parse(grant.parameters.back());
  if (!json) return std::unexpected(json.error());
  if ((*json)["kind"].View() != domains::kChannelConfig) {
    (*json)["kind"].Reject(fmt::format("must be {}", domains::kChannelConfig));
  }
  api::RejectUnknownKeys(*json, {"apiVersion", "kind", "domainID", "allocationMode"});
  return ChannelConfig{(*json)["domainID"].String(), (*json)["allocationMode"].View() == "All"};
} catch (const api::FieldError& error) {
  return Fail(fmt::format("the parameters of request {}: {}", grant.request, error.what()));
}

std::string ChannelPath(uint32_t channel) { return fmt::format("/dev/nvidia-caps-imex-channels/channel{}", channel); }

class Channels final : public Part, public dra::Driver {
 public:
  explicit Channels(const Context& context) : context_(context), plugin_(context, *this) {
    live::Watches& watches = context.services.watches;
    const auto changed = [this] { Changed(); };
    domains_feed_ =
        &watches.Subscribe(live::ComputeDomains(), {.put = [this](api::Json object) { PutDomain(object); },
                                                    .erase = [this](const api::Ref& ref) { EraseDomain(ref); },
                                                    .listed = changed,
                                                    .without = "offering no IMEX channel"});
    live::Collection marker =
        Where(live::MetadataOf(live::DeviceClasses()), fmt::format("metadata.name={}", domains::kNvidiaDaemonClass));
    marker_feed_ = &watches.Subscribe(std::move(marker), {.put = [this](api::Json) { NoteNvidia(true); },
                                                          .erase = [this](const api::Ref&) { NoteNvidia(false); },
                                                          .listed = changed,
                                                          .without = "offering no IMEX channel"});
  }

  // A node without a fabric has a channel too while there are domains, so that their pods run anywhere.
  void Changed() override {
    if (!context_.state.validated() || !domains_feed_->synced() || !marker_feed_->synced()) return;
    plugin_.Offer(!nvidia_installed_ && domains_feed_->served() && (HasFabric() || !domains_.empty()));
  }
  void Stop() override { plugin_.Stop(); }
  [[nodiscard]] bool idle() const override { return plugin_.idle(); }

  [[nodiscard]] std::string_view name() const override { return domains::kDriver; }
  [[nodiscard]] std::string_view nickname() const override { return "imex"; }

  [[nodiscard]] dra::Pool Describe(const dra::Features& /*features*/) const override {
    api::Device channel{.name = std::string(kChannelDevice)};
    channel.attributes["type"] = std::string("channel");
    channel.attributes["id"] = int64_t{0};
    return {.devices = {std::move(channel)}};
  }

  live::Task<Result<std::string>> Admit(dra::Claim& claim, const dra::Claims& others) override {
    const dra::Grant& grant = claim.grants.front();
    if (claim.grants.size() > 1 || grant.device != kChannelDevice || grant.admin_access) {
      co_return Fail(fmt::format("only {} can be claimed, once, and without admin access", kChannelDevice));
    }
    if (const Result<ChannelConfig> config = ConfigOf(grant); !config) co_return std::unexpected(config.error());
    if (others.empty()) co_return std::string();
    co_return "the channel is still held by the claim " + others.begin()->second.ref.key();
  }

  live::Task<Result<dra::Setup>> SetUp(const dra::Claim& claim) override {
    const Result<ChannelConfig> config = ConfigOf(claim.grants.front());
    if (!config) co_return std::unexpected(config.error());
    dra::Setup setup;
    dra::Setup::Device& device = setup.devices.emplace_back();
    if (HasFabric()) {
      Result<ContainerEdits> edits = ChannelEdits(config->all_channels ? kAllChannels : 1);
      if (!edits) co_return std::unexpected(edits.error());
      device.edits = *std::move(edits);
    }
    const domains::Domain* domain = Find(domains_, config->domain_uid);
    if (domain == nullptr || domain->ref.ns != claim.ref.ns) {
      setup.pending = fmt::format("the namespace has no ComputeDomain with the UID {}", config->domain_uid);
      co_return setup;
    }
    if (!HasFabric()) co_return setup;
    setup.pending = ReasonToWait(*domain);
    if (!setup.pending.empty()) co_return setup;
    std::vector<domains::Member> peers = domains::PeersOf(*domain, context_.host.node_name);
    const Result<std::string> pending = co_await EnsureDaemon(context_, std::move(peers));
    if (!pending) co_return std::unexpected(pending.error());
    setup.pending = *pending;
    co_return setup;
  }

  live::Attempt TearDown(const dra::Claim& /*claim*/) override { return RemoveDaemon(context_); }

 private:
  void PutDomain(api::Json object) {
    domains::Domain domain = domains::ReadDomain(object);
    const std::string uid = domain.ref.uid;
    const bool member = !domains::PeersOf(domain, context_.host.node_name).empty();
    const bool first = domains_.insert_or_assign(uid, std::move(domain)).second && domains_.size() == 1;
    if (first) Changed();
    if (member) plugin_.Tend();
  }
  void EraseDomain(const api::Ref& ref) {
    domains_.erase(ref.uid);
    if (domains_.empty()) Changed();
  }
  void NoteNvidia(bool installed) {
    nvidia_installed_ = installed;
    Changed();
  }

  [[nodiscard]] bool HasFabric() const {
    return std::ranges::any_of(context_.state.gpus, [](const NodeGpu& gpu) { return !gpu.clique.empty(); });
  }

  // A daemon that has begun goes on when the domain shrinks below its size, as it does at the end of a job.
  [[nodiscard]] std::string ReasonToWait(const domains::Domain& domain) const {
    if (domains::PeersOf(domain, context_.host.node_name).empty()) {
      return fmt::format("waiting for the ComputeDomain {} to list this node", domain.ref.name);
    }
    if (HasBegun(context_) || std::cmp_greater_equal(domain.status.members.size(), domain.node_count)) return "";
    return fmt::format("the ComputeDomain {} has {} of its {} nodes", domain.ref.name, domain.status.members.size(),
                       domain.node_count);
  }

  // The runtime makes a container's nodes from their numbers, so only the first need exist on the host.
  [[nodiscard]] Result<ContainerEdits> ChannelEdits(uint32_t count) const {
    const Result<DeviceNode> first =
        EnsureDeviceNode(context_.host, context_.state.driver, ChannelPath(0), "nvidia-caps-imex-channels", 0);
    if (!first) return std::unexpected(first.error());
    ContainerEdits edits{.nodes = {*first}};
    for (uint32_t channel = 1; channel < count; ++channel) {
      edits.nodes.push_back({.path = ChannelPath(channel), .major = first->major, .minor = channel});
    }
    return edits;
  }

  const Context& context_;
  const live::Feed* domains_feed_ = nullptr;
  const live::Feed* marker_feed_ = nullptr;
  // By UID.
  StringMap<domains::Domain> domains_;
  bool nvidia_installed_ = false;
  dra::Plugin plugin_;
};

}  // namespace

std::unique_ptr<Part> MakePart(const Context& context) { return std::make_unique<Channels>(context); }

}  // namespace berth::agent::imex
