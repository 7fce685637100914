#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "model/jobs/job.h"

// What the files that make JSON share. For this folder alone.
namespace berth::jobs {

using Tree = nlohmann::json;

std::string TextOf(const Tree& tree);

// All of `to`, and a null for each field that only `from` has.
Tree MergePatch(const Tree& from, Tree to);

// Sets a field that is missing or empty.
void FillIn(Tree& object, const char* field, const std::string& value);

// An object with only its type and metadata, which `job` controls.
Tree OwnedBy(const Job& job, api::Type type, const std::string& name);
Tree OwnedBy(api::Type owner_type, const api::Meta& owner, api::Type type, const std::string& name);

// Copies the annotations under berth.dev/, such as the user, to the metadata of a Job that `maker` makes.
void PassOnSettings(const api::Meta& maker, Tree& metadata);

}  // namespace berth::jobs
