#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "agent/dra/claim_api.h"
#include "agent/dra/driver.h"
#include "agent/node/part.h"
#include "agent/runtime/files.h"
#include "k8s/runtime/reconciler.h"

namespace berth::agent::dra {

struct Prepared {
  Claim claim;
  // For each grant. Empty where the container needs nothing.
  std::vector<std::string> cdi_ids;
};

// Prepares claims, and keeps them so until they are unprepared.
//
// The checkpoint says which claims are owed their devices, never that the work is done: a claim enters it before
// anything is made, and leaves it after all is removed. So a crash, a reboot or another instance's half-done work is
// mended by doing the work again. It is read and written under a lock that all instances share.
class Preparer {
 public:
  // `changed` is called when `claims` has changed.
  Preparer(const Context& context, Driver& driver, const live::Feed& slices, std::function<void()> changed);

  static std::filesystem::path CheckpointOf(const Host& host, const Driver& driver);

  // Begins to look after the claims in the checkpoint.
  void Start();
  void TendAll();
  void Stop();

  // Waits for what is in the way, until `give_up`.
  live::Task<Result<Prepared>> Prepare(api::Ref ref, const std::function<bool()>& give_up);
  live::Attempt Unprepare(std::string uid);

  // As last read or written. Absent before that.
  [[nodiscard]] const std::optional<Claims>& claims() const { return claims_; }

 private:
  // The checkpoint, for as long as the lock is held.
  struct Session {
    FileLock lock;
    Claims claims;
  };
  // What a claim still waits for, or if that is empty, its devices.
  struct Progress {
    std::string pending;
    Prepared prepared;
  };

  live::Task<Result<Session>> Open();
  live::Task<Result<Claims>> Rebuild();
  Result<> Store(const Claims& claims);
  void Remember(const Claims& claims);

  live::Task<Result<Progress>> Advance(api::Ref ref);
  live::Task<Result<Setup>> SetUp(const Claim& claim);
  live::Attempt Release(Session& session, std::string uid);

  live::Task<live::Revisit> Tend(std::string uid);
  live::Task<live::Revisit> Reread();
  live::Task<live::Revisit> Sweep();

  const Context& context_;
  Driver& driver_;
  ClaimApi api_;
  std::function<void()> changed_;
  std::filesystem::path checkpoint_;
  std::optional<Claims> claims_;
  // The status that each claim was last given.
  StringMap<std::string> reported_;
  live::Reconciler tending_;
  live::Reconciler chores_;
};

}  // namespace berth::agent::dra
