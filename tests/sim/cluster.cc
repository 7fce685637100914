#include "sim/cluster.h"

#include <algorithm>

#include "fake_server/api_server.h"
#include "sim/manifests.h"

namespace berth::sim {
namespace {

constexpr Duration kCalmLag = std::chrono::milliseconds(20);
constexpr int kExitOnSigterm = 143;

}  // namespace

Cluster::Cluster(Scene& scene, const Plan& plan)
    : scene_(scene), lag_(plan.cluster_lag), attaches_(plan.binding_conditions) {
  scene.store.Observe(
      [this](const std::string& key, const Json& object, Change change) { Notice(key, object, change); });
}

void Cluster::Calm() {
  calm_ = true;
  lag_ = kCalmLag;
  for (const std::string& key : scene_.store.Keys("resourceclaims")) LookAgain(key);
}

void Cluster::LetPodsFinish() {
  finishing_ = true;
  for (const std::string& key : scene_.store.Keys("pods")) LookAgain(key);
}

void Cluster::Notice(const std::string& key, const Json& object, Change change) {
  const std::string_view collection = fake::CollectionIn(key);
  if (change == Change::kAdded && !OwnerOf(object).empty()) owners_[key] = OwnerOf(object);
  if (change == Change::kDeleted) {
    owners_.erase(key);
    deleted_uids_.emplace(fake::UidOf(object));
    for (const auto& [owned, owner] : owners_) {
      if (owner == fake::UidOf(object)) LookAgain(owned);
    }
  } else if (collection == "pods" || collection == "resourceclaims" || change == Change::kAdded) {
    LookAgain(key);
  }
  if (collection == "pods") {
    if (change == Change::kDeleted || fake::HasEnded(object)) {
      for (const auto& [name, claim] : scene_.census.claims) LookAgain("resourceclaims/" + name);
    }
    for (const std::string& budget : scene_.store.Keys("poddisruptionbudgets")) LookAgain(budget);
  } else if (collection == "nodes" || (collection == "resourceclaims" && change == Change::kDeleted)) {
    for (const auto& [name, pod] : scene_.census.pods) LookAgain("pods/" + name);
  }
}

void Cluster::LookAgain(const std::string& key, Duration at_least) {
  if (!due_.insert(key).second) return;
  scene_.Later(at_least + scene_.chance.UpTo(lag_), [this, key] {
    due_.erase(key);
    Look(key);
  });
}

bool Cluster::IsOrphan(const Json& object) const { return deleted_uids_.contains(OwnerOf(object)); }

void Cluster::Look(const std::string& key) {
  const Json* object = scene_.store.Find(key);
  if (object == nullptr) return;
  if (IsOrphan(*object) && !fake::IsDeleted(*object)) return scene_.store.Delete(key);
  const std::string_view collection = fake::CollectionIn(key);
  const std::string name(fake::NameIn(key));
  if (collection == "resourceclaims") return TendClaim(key, scene_.census.claims.at(name));
  if (collection == "poddisruptionbudgets") return TendBudget(key);
  if (collection != "pods") return;
  const Census::Pod& pod = scene_.census.pods.at(name);
  if (pod.node.empty()) return MakeClaimFor(key, pod);
  const Census::Node& node = scene_.census.nodes.at(pod.node);
  if (!node.exists) return CollectStrandedPod(key, pod);
  node.silent ? EvictFromSilentNode(key, pod) : RunPod(key, pod);
}

void Cluster::MakeClaimFor(const std::string& key, const Census::Pod& pod) {
  if (pod.ask.claim_template.empty() || scene_.census.claims.contains(pod.claim)) return;
  for (const auto& [name, claim] : scene_.census.claims) {
    if (claim.owner != pod.uid) continue;
    return scene_.store.Patch(
        key,
        fmt::format(R"({{"status":{{"resourceClaimStatuses":[{{"name":"gpu","resourceClaimName":"{}"}}]}}}})", name));
  }
  Json claim = ClaimManifest(pod.ask.amounts[kDevices]);
  SetOwner(claim, "v1", "Pod", scene_.store.Get(key));
  scene_.store.Create(fmt::format("resourceclaims/{}-gpu-{}", fake::NameIn(key), ++claims_made_), std::move(claim));
  LookAgain(key);
}

void Cluster::RunPod(const std::string& key, const Census::Pod& pod) {
  const Json& object = scene_.store.Get(key);
  if (pod.deleted && stubborn_ && At(object, "spec").contains("terminationGracePeriodSeconds") &&
      scene_.loop.Now() < ParseTime(TextIn(At(object, "metadata", "deletionTimestamp"))).value()) {
    return LookAgain(key, std::chrono::seconds(1));
  }
  if (pod.deleted) return pod.ended() ? scene_.store.Delete(key, 0) : EndPod(key, kExitOnSigterm);
  if (pod.phase == "Running" && finishing_) return EndPod(key, 0);
  if (pod.evict_at && !pod.checkpointed && At(object, "metadata", "annotations").contains("example.com/saves")) {
    return scene_.store.Edit(key, [this](Json& saved) {
      saved["metadata"]["annotations"]["berth.dev/checkpointed-at"] = FormatTime(scene_.loop.Now());
    });
  }
  if (pod.phase != "Pending") return;
  scene_.store.Edit(key, [this](Json& started) {
    started["status"]["phase"] = "Running";
    started["status"]["startTime"] = FormatTime(scene_.loop.Now());
  });
}

void Cluster::EndPod(const std::string& key, int exit_code) {
  scene_.store.Patch(key,
                     fmt::format(R"({{"status":{{"phase":"{}","containerStatuses":[{{"name":"c",)"
                                 R"("state":{{"terminated":{{"exitCode":{},"finishedAt":"{}"}}}}}}]}}}})",
                                 exit_code == 0 ? "Succeeded" : "Failed", exit_code, FormatTime(scene_.loop.Now())));
}

// The real collector waits 40 seconds, in which the node may come back.
void Cluster::CollectStrandedPod(const std::string& key, const Census::Pod& pod) {
  if (pod.ended()) return scene_.store.Delete(key, 0);
  if (!calm_ && !scene_.chance.OneIn(3)) return LookAgain(key, std::chrono::seconds(1));
  scene_.store.Edit(key, [](Json& stranded) {
    stranded["status"]["phase"] = "Failed";
    fake::SetCondition(stranded, fake::Parse(R"({"type":"DisruptionTarget","status":"True"})"));
  });
}

// The real controller waits five minutes. Nothing confirms the deletion, so the pod stays.
void Cluster::EvictFromSilentNode(const std::string& key, const Census::Pod& pod) {
  constexpr int kGraceSeconds = 10;
  if (pod.ended()) return;
  if (!calm_ && !scene_.chance.OneIn(3)) return LookAgain(key, std::chrono::seconds(1));
  if (!pod.deleted) {
    scene_.store.Edit(key, [](Json& evicted) {
      fake::SetCondition(evicted, fake::Parse(R"({"type":"DisruptionTarget","status":"True"})"));
    });
  }
  scene_.store.Delete(key, kGraceSeconds);
}

// As in Kubernetes, a claim is deallocated only as its last user is taken off, or once it is deleted.
void Cluster::TendClaim(const std::string& key, const Census::Claim& claim) {
  fake::Store& store = scene_.store;
  const auto is_done = [this](std::string_view uid) {
    const Census::Pod* pod = scene_.census.PodWithUid(uid);
    return pod == nullptr || pod->ended();
  };
  const bool unused = std::ranges::all_of(claim.users, is_done);
  const bool ours = !At(store.Get(key), "metadata", "finalizers").empty();
  const auto unprotect = [](Json& object) { object["metadata"].erase("finalizers"); };
  if (ours && unused && !claim.devices.empty() && (claim.deleted || !claim.users.empty())) {
    store.Edit(key, [](Json& object) { object["status"] = Json::object(); });
    scene_.Later(scene_.chance.UpTo(lag_), [&store, key, unprotect, text = store.TextOf(key)] {
      if (store.Find(key) != nullptr && store.TextOf(key) == text) store.Edit(key, unprotect);
    });
  } else if (std::ranges::any_of(claim.users, is_done)) {
    store.Edit(key, [&](Json& object) {
      std::erase_if(object["status"]["reservedFor"].get_ref<Json::array_t&>(),
                    [&](const Json& user) { return is_done(TextIn(At(user, "uid"))); });
    });
  } else if (ours && unused && claim.deleted) {
    store.Edit(key, unprotect);
  } else if (unused && !claim.owner.empty() && is_done(claim.owner)) {
    store.Delete(key);
  } else if (attaches_ && !claim.devices.empty()) {
    AttachDevices(key);
  }
}

void Cluster::AttachDevices(const std::string& key) {
  if (At(scene_.store.Get(key), "status").contains("devices")) return;
  if (!calm_ && scene_.chance.OneIn(8)) return scene_.NoteFault("a device never attaches", key);
  const bool broken = !calm_ && scene_.chance.OneIn(6);
  if (broken) scene_.NoteFault("a device fails to attach", key);
  scene_.store.Edit(key, [broken](Json& claim) {
    Json& status = claim["status"];
    for (const Json& result : At(status, "allocation", "devices", "results")) {
      status["devices"].push_back(fake::Parse(fmt::format(
          R"({{"driver":"gpu.example.com","pool":"{}","device":"{}","conditions":[{{"type":"{}","status":"True"}}]}})",
          TextIn(At(result, "pool")), TextIn(At(result, "device")), broken ? "Broken" : "Attached")));
    }
  });
}

// A budget allows one pod of its work to be unavailable, or none.
void Cluster::TendBudget(const std::string& key) {
  int allowed = IntIn(At(scene_.store.Get(key), "spec", "maxUnavailable"));
  for (const auto& [name, pod] : scene_.census.pods) {
    if (pod.work == fake::NameIn(key) && (pod.phase != "Running" || pod.deleted)) allowed = 0;
  }
  const Json status = fake::Parse(fmt::format(R"({{"observedGeneration":1,"disruptionsAllowed":{}}})", allowed));
  if (At(scene_.store.Get(key), "status") == status) return;
  scene_.store.Edit(key, [&status](Json& budget) { budget["status"] = status; });
}

}  // namespace berth::sim
