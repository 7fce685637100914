#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "base/string_map.h"
#include "controllers/stored_pod/defaults.h"
#include "k8s/runtime/controller.h"
#include "k8s/runtime/fair_gate.h"

// What a pod will be once an API server has stored it, so that a job is admitted by that and not by its template.
namespace berth::stored_pod {

enum class Verdict : uint8_t {
  kAccepted,
  // A ResourceQuota is used up for now. The pod itself is sound, so its job may wait in line.
  kOverQuota,
  // It cannot be made until something else changes: a missing ServiceAccount or class, a policy, a webhook that is
  // down.
  kForbidden,
  // It can never be made, as with an unknown field.
  kInvalid,
};

// Of a reply to the creation of an object.
Verdict VerdictOf(const kube::Reply& reply);

struct Preview {
  Verdict verdict = Verdict::kAccepted;
  // The API server's words, unless it accepted the pod.
  std::string message;
  // The pod that was given, as JSON, with the resources, claims, classes and node rules that it would be stored with.
  // After a refusal it still has what LimitRanges and its RuntimeClass add, but nothing from webhooks. It describes a
  // pod set, and is not fit to be created.
  std::string pod;
};

// Asks by a dry run with strict field validation. It needs `create` on pods, and `list` and `watch` on limitranges and
// runtimeclasses. Namespaces take turns, and few requests are in flight. It must outlive its tasks.
class Previewer {
 public:
  // `changed` gets the namespace whose previews may be outdated, or an empty one for all: compare Revision to know.
  // `listed` is called when `synced` may have changed.
  Previewer(const live::Services& services, std::function<void(std::string_view ns)> changed,
            const std::function<void()>& listed);

  // Ask nothing before this holds.
  [[nodiscard]] bool synced() const { return defaults_.synced(); }
  // A preview stands while this stays the same. It survives a restart, so storing it saves asking again.
  [[nodiscard]] uint64_t Revision(std::string_view ns, std::string_view runtime_class) const {
    return defaults_.Revision(ns, runtime_class);
  }

  // `pod` is a pod or a pod template, as JSON; its name is not used. Pods of one namespace with equal `likeness`, or
  // else equal text, share one accepted dry run for a minute.
  live::Task<Preview> Ask(std::string ns, std::string pod, std::string likeness = "");

 private:
  void Expire();

  kube::Loop& loop_;
  live::WriteQueue& writes_;
  Defaults defaults_;
  live::FairGate gate_;
  // By namespace, revision and likeness: the fields of the stored spec that a preview takes, as JSON.
  StringTable<std::string> accepted_;
  size_t accepted_bytes_ = 0;
  Duration expiry_{};
};

}  // namespace berth::stored_pod
