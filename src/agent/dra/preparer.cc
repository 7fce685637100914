#include "agent/dra/preparer.h"

#include <fmt/format.h>

#include <set>
#include <utility>

#include "agent/runtime/holdings.h"
#include "base/log.h"

namespace berth::agent::dra {
namespace {

constexpr std::string_view kClaimKind = "berth.dev/claim";
constexpr std::string_view kReread = "checkpoint";
constexpr std::string_view kSweep = "leftovers";

constexpr Duration kLockPoll = std::chrono::milliseconds(10);
constexpr Duration kPreparePause = std::chrono::milliseconds(200);
constexpr Duration kTendPeriod = std::chrono::seconds(5);
constexpr Duration kSweepPeriod = std::chrono::minutes(1);

// Runtimes remember CDI devices by name, so no later claim may have the same.
std::string CdiNameOf(const Claim& claim, size_t grant) {
  return fmt::format("{}-{}-{}", claim.ref.uid, grant, claim.grants[grant].device);
}

std::string CdiFileOf(const Driver& driver, const std::string& uid) {
  return fmt::format("berth-{}-{}", driver.nickname(), uid);
}

}  // namespace

Preparer::Preparer(const Context& context, Driver& driver, const live::Feed& slices, std::function<void()> changed)
    : context_(context),
      driver_(driver),
      api_(context, driver.name(), slices),
      changed_(std::move(changed)),
      checkpoint_(CheckpointOf(context.host, driver)),
      tending_(context.loop, {.subject = "claim",
                              .ready = [] { return true; },
                              .pass = [this](std::string uid) { return Tend(std::move(uid)); }}),
      chores_(context.loop,
              {.subject = driver.name(),
               .ready = [] { return true; },
               .pass = [this](const std::string& chore) { return chore == kSweep ? Sweep() : Reread(); }}) {}

std::filesystem::path Preparer::CheckpointOf(const Host& host, const Driver& driver) {
  return host.state_folder / driver.name() / "checkpoint";
}

void Preparer::Start() {
  chores_.Touch(kReread);
  chores_.Touch(kSweep);
}

void Preparer::TendAll() {
  if (!claims_) return;
  for (const auto& [uid, claim] : *claims_) tending_.Touch(uid);
}

void Preparer::Stop() {
  tending_.Stop();
  chores_.Stop();
}

live::Task<Result<Prepared>> Preparer::Prepare(api::Ref ref, const std::function<bool()>& give_up) {
  // The kubelet would try again only after a minute, so waiting here starts pods much sooner.
  while (true) {
    Result<Progress> progress = co_await Advance(ref);
    if (!progress) co_return std::unexpected(progress.error());
    if (progress->pending.empty()) {
      tending_.Touch(ref.uid);
      co_return std::move(progress->prepared);
    }
    co_await live::Sleep(&context_.loop, kPreparePause);
    if (give_up()) co_return Fail(progress->pending);
  }
}

live::Attempt Preparer::Unprepare(std::string uid) {
  Result<Session> session = co_await Open();
  if (!session) co_return std::unexpected(session.error());
  co_return co_await Release(*session, uid);
}

live::Task<Result<Preparer::Progress>> Preparer::Advance(api::Ref ref) {
  Result<Claim> fetched = co_await api_.Fetch(ref);
  Result<Session> session = co_await Open();
  if (!session) co_return Progress{.pending = session.error().message};
  Claims& claims = session->claims;

  // Without the API server, a claim in the checkpoint can still be prepared, as after a reboot.
  const Claim* recorded = Find(claims, ref.uid);
  const bool fresh = recorded == nullptr || (fetched && !HaveSameAllocation(*fetched, *recorded));
  if (fresh) {
    if (!fetched) co_return Progress{.pending = fetched.error().message};
    if (fetched->grants.empty()) co_return Fail(fmt::format("it is gone, or has no device of {} here", driver_.name()));
    const Result<> released = co_await Release(*session, ref.uid);
    if (!released) co_return std::unexpected(released.error());
    const Result<std::string> obstacle = co_await driver_.Admit(*fetched, claims);
    if (!obstacle) co_return std::unexpected(obstacle.error());
    if (!obstacle->empty()) co_return Progress{.pending = *obstacle};
    claims.emplace(ref.uid, *std::move(fetched));
    if (const Result<> stored = Store(claims); !stored) co_return std::unexpected(stored.error());
  }

  const Claim claim = claims.find(ref.uid)->second;
  const Result<Setup> setup = co_await SetUp(claim);
  if (!setup) {
    // What cannot be undone now stays in the checkpoint, for Unprepare.
    Result<> undone;
    if (fresh) undone = co_await Release(*session, ref.uid);
    if (!undone) LogWarning(fmt::format("{}: {}", ref.key(), undone.error().message));
    co_return std::unexpected(setup.error());
  }
  Progress progress{.pending = setup->pending, .prepared = {.claim = claim}};
  for (size_t i = 0; i < claim.grants.size(); ++i) {
    progress.prepared.cdi_ids.push_back(setup->devices[i].edits.empty() ? "" : CdiId(kClaimKind, CdiNameOf(claim, i)));
  }
  co_return progress;
}

live::Task<Result<Setup>> Preparer::SetUp(const Claim& claim) {
  Result<Setup> setup = co_await driver_.SetUp(claim);
  if (!setup) co_return setup;
  CdiSpec spec{.kind = kClaimKind, .common = setup->common};
  for (size_t i = 0; i < claim.grants.size(); ++i) {
    if (!setup->devices[i].edits.empty()) spec.devices.emplace(CdiNameOf(claim, i), setup->devices[i].edits);
  }
  const Result<> written = WriteCdi(context_.host, CdiFileOf(driver_, claim.ref.uid), spec);
  if (!written) co_return std::unexpected(written.error());
  co_return setup;
}

live::Attempt Preparer::Release(Session& session, std::string uid) {
  const Claim* claim = Find(session.claims, uid);
  if (claim == nullptr) co_return Result<>();
  Result<> done = WriteCdi(context_.host, CdiFileOf(driver_, uid), CdiSpec());
  if (done) done = co_await driver_.TearDown(*claim);
  if (!done) co_return done;
  session.claims.erase(uid);
  co_return Store(session.claims);
}

live::Task<Result<Preparer::Session>> Preparer::Open() {
  const Host& host = context_.host;
  std::optional<FileLock> lock;
  while (!lock) {
    auto tried = TryLock(host, checkpoint_.parent_path() / "checkpoint.lock");
    if (!tried) co_return std::unexpected(tried.error());
    if (*tried) lock.emplace(**std::move(tried));
    if (!lock) co_await live::Sleep(&context_.loop, kLockPoll);
  }

  std::string damage;
  std::string text;
  if (host.Has(checkpoint_)) {
    Result<std::string> read = host.Read(checkpoint_);
    if (!read) co_return std::unexpected(read.error());
    text = *std::move(read);
    Result<Claims> claims = DecodeCheckpoint(text);
    if (claims) {
      Remember(*claims);
      co_return Session{.lock = *std::move(lock), .claims = *std::move(claims)};
    }
    damage = fmt::format("{} cannot be read: {}", checkpoint_.native(), claims.error().message);
  }

  Result<Claims> claims = co_await Rebuild();
  if (!claims) co_return Fail(fmt::format("{}{}{}", damage, damage.empty() ? "" : "; ", claims.error().message));
  if (!damage.empty()) {
    const std::string kept = checkpoint_.string() + ".damaged";
    if (const Result<> copied = host.Replace(kept, text); !copied) co_return std::unexpected(copied.error());
    live::Event event{.type = {"v1", "Node"}, .warning = true, .reason = "CheckpointRebuilt"};
    event.about = {.name = host.node_name, .uid = context_.state.node ? context_.state.node->uid : ""};
    event.message =
        fmt::format("{}. It is kept as {}, and was rebuilt from the claims of the node's pods", damage, kept);
    LogWarning(event.message);
    context_.services.events.Add(std::move(event));
  }
  if (const Result<> stored = Store(*claims); !stored) co_return std::unexpected(stored.error());
  co_return Session{.lock = *std::move(lock), .claims = *std::move(claims)};
}

live::Task<Result<Claims>> Preparer::Rebuild() {
  const Result<Holdings> held = co_await AskHoldings(context_.loop, context_.host);
  if (!held) co_return std::unexpected(held.error());
  Claims claims;
  for (const api::Ref& ref : held->claims) {
    const Result<Claim> claim = co_await api_.Fetch(ref);
    if (!claim) co_return std::unexpected(claim.error());
    if (!claim->grants.empty()) claims.emplace(claim->ref.uid, *claim);
  }
  co_return claims;
}

Result<> Preparer::Store(const Claims& claims) {
  Result<> stored = context_.host.Replace(checkpoint_, EncodeCheckpoint(claims));
  if (stored) Remember(claims);
  return stored;
}

void Preparer::Remember(const Claims& claims) {
  if (claims_ == claims) return;
  for (const auto& [uid, claim] : claims) {
    if (!claims_ || !claims_->contains(uid)) tending_.Touch(uid);
  }
  std::erase_if(reported_, [&](const auto& entry) { return !claims.contains(entry.first); });
  claims_ = claims;
  changed_();
}

// The kubelet does not ask again for a claim that it holds to be prepared, whatever has become of its files or daemons.
live::Task<live::Revisit> Preparer::Tend(std::string uid) {
  Result<Session> session = co_await Open();
  if (!session) co_return std::unexpected(session.error());
  const Claim* claim = Find(session->claims, uid);
  if (claim == nullptr) co_return std::nullopt;
  const Result<Setup> setup = co_await SetUp(*claim);
  session->lock.Close();

  const std::string status = api_.StatusOf(*claim, setup);
  if (reported_[uid] != status) {
    const Result<> reported = co_await api_.Report(claim->ref, status);
    if (reported) reported_[uid] = status;
    if (!reported) LogWarning(reported.error().message);
  }
  if (!setup) co_return Fail(fmt::format("{}: {}", claim->ref.key(), setup.error().message));
  if (!setup->pending.empty()) co_return Fail(fmt::format("{}: {}", claim->ref.key(), setup->pending));
  co_return kTendPeriod;
}

// Finds what another instance has prepared.
live::Task<live::Revisit> Preparer::Reread() {
  const Result<Session> session = co_await Open();
  if (!session) co_return std::unexpected(session.error());
  co_return kTendPeriod;
}

// Releases the claims that neither the API server nor the kubelet knows, since nobody will ask for that.
live::Task<live::Revisit> Preparer::Sweep() {
  if (!claims_) co_return kTendPeriod;
  const Claims claims = *claims_;
  if (claims.empty()) co_return kSweepPeriod;
  const Result<Holdings> held = co_await AskHoldings(context_.loop, context_.host);
  if (!held) co_return std::unexpected(held.error());
  for (const auto& [uid, claim] : claims) {
    if (held->claims.contains({.ns = claim.ref.ns, .name = claim.ref.name})) continue;
    const Result<Claim> stored = co_await api_.Fetch(claim.ref);
    if (!stored) co_return std::unexpected(stored.error());
    if (!stored->grants.empty()) continue;
    LogInfo(fmt::format("releasing the devices of {}, which no pod holds", claim.ref.key()));
    const Result<> released = co_await Unprepare(uid);
    if (!released) co_return std::unexpected(released.error());
  }
  co_return kSweepPeriod;
}

}  // namespace berth::agent::dra
