#pragma once

#include <string_view>
#include <vector>

#include "core/engine/gang/gang_info.h"

// Keeps a gang's PersistedState in annotations.
namespace berth::core {

bool IsStateKey(std::string_view annotation);

// Takes note of the annotations that the object carries, if any. They are believed only if `trusted`, which is while
// the engine starts: on an object that appears later, they were copied or made up.
void ReadPersisted(GangInfo& gang, Anchor::Kind kind, const api::Meta& meta, bool trusted);

// Appends the writes that remove such annotations from a pod that came with them, before a restart believes them.
void WipePersisted(const api::Meta& pod, std::vector<Annotation>& annotations);

// The write that says that room was freed for the gang.
Annotation AnnotateRoomFreed(GangInfo& gang);

// Appends the writes that bring the annotations up to date.
void WritePersisted(GangInfo& gang, std::vector<Annotation>& annotations);

}  // namespace berth::core
