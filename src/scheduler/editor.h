#pragma once

#include <functional>
#include <type_traits>

#include "core/engine/engine.h"
#include "scheduler/inputs/sources.h"
#include "scheduler/live_names.h"

namespace berth::scheduler {

// Brings a pod, a claim or a volume to a wanted state, one urgent write at a time. The caller says what the next step
// is, given the object as last seen. After a conflict or an unknown outcome the object is read back and the caller is
// asked again, so that an edit ends only when its outcome is known, however long the API server is away. Nor does
// it fail while a write that got no answer could still be applied.
class Editor {
 public:
  Editor(kube::Loop& loop, const core::Engine& engine, Sources& sources, WriteQueue& writes)
      : loop_(loop), engine_(engine), sources_(sources), writes_(writes) {}

  // The object as last seen, or null if it is gone or replaced. A reference without a uid takes any.
  template <typename T>
  [[nodiscard]] const T* Find(const api::Ref& ref) const {
    const T* object = Lookup(ref.key(), std::type_identity<T>());
    return object != nullptr && (ref.uid.empty() || object->meta.uid == ref.uid) ? object : nullptr;
  }

  // `next` takes what Find gives and returns a Step. `flow` is as for WriteQueue::Send, and must outlive the edit.
  template <typename T, typename Next>
  Attempt Edit(const api::Ref& ref, Next next, std::string_view flow = {}) {
    return Run(KindOf(std::type_identity<T>()), ref, flow,
               [this, ref, next = std::move(next)](bool gone) -> Step { return next(gone ? nullptr : Find<T>(ref)); });
  }

  // Reads an object from the API server.
  Task<Result<api::Object>> Fetch(Kind kind, api::Ref ref);

  [[nodiscard]] const core::Engine& engine() const { return engine_; }
  [[nodiscard]] std::string_view claim_version() const { return sources_.TypeOf(Kind::kClaim).api_version; }

 private:
  template <typename T>
  using Of = std::type_identity<T>;

  static Kind KindOf(Of<api::Pod> /*type*/) { return Kind::kPod; }
  static Kind KindOf(Of<api::ResourceClaim> /*type*/) { return Kind::kClaim; }
  static Kind KindOf(Of<api::PersistentVolumeClaim> /*type*/) { return Kind::kVolumeClaim; }
  static Kind KindOf(Of<api::PersistentVolume> /*type*/) { return Kind::kVolume; }
  [[nodiscard]] const api::Pod* Lookup(std::string_view key, Of<api::Pod> /*type*/) const {
    return engine_.FindPod(key);
  }
  [[nodiscard]] const api::ResourceClaim* Lookup(std::string_view key, Of<api::ResourceClaim> /*type*/) const {
    return engine_.FindClaim(key);
  }
  [[nodiscard]] const api::PersistentVolumeClaim* Lookup(std::string_view key,
                                                         Of<api::PersistentVolumeClaim> /*type*/) const {
    return engine_.FindVolumeClaim(key);
  }
  [[nodiscard]] const api::PersistentVolume* Lookup(std::string_view key, Of<api::PersistentVolume> /*type*/) const {
    return engine_.FindVolume(key);
  }

  Attempt Run(Kind kind, api::Ref ref, std::string_view flow, std::function<Step(bool gone)> next);
  Task<kube::Reply> Send(Kind kind, api::Ref ref, const Write* write, int failures, std::string_view flow);
  Task<kube::Reply> Read(Kind kind, api::Ref ref);
  // Gives the engine the object as it now is. True if it is gone.
  Task<bool> ReadBack(Kind kind, api::Ref ref);

  kube::Loop& loop_;
  const core::Engine& engine_;
  Sources& sources_;
  WriteQueue& writes_;
};

}  // namespace berth::scheduler
