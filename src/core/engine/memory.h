#pragma once

#include <string_view>
#include <vector>

#include "core/engine/entrant.h"

// Keeps a gang's Memory in annotations.
namespace berth::core {

bool IsMarkKey(std::string_view annotation);

// Takes note of the annotations that the object carries, if any. They are believed only if `trusted`, which is while
// the engine starts: on an object that appears later, they were copied or made up.
void ReadMarks(Entrant& gang, Anchor::Kind kind, const api::Meta& meta, bool trusted);

// The write that says that room was freed for the gang.
Mark MarkRoomFreed(Entrant& gang);

// Appends the writes that bring the annotations up to date.
void WriteMarks(Entrant& gang, std::vector<Mark>& marks);

}  // namespace berth::core
