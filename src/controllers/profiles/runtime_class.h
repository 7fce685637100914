#pragma once

#include <optional>
#include <string>

#include "k8s/api/json.h"
#include "k8s/api/meta.h"
#include "k8s/runtime/write.h"
#include "model/tuning/catalogue.h"

namespace berth::profiles {

struct RuntimeClass {
  api::Ref ref;
  // The uid of the profile that it was made for, or empty if it is someone else's.
  std::string profile_uid;
  std::string handler;
  api::Labels selector;
};

// Throws FieldError.
RuntimeClass DecodeRuntimeClass(api::Json object);

// The next write that brings a profile's RuntimeClass, `existing`, into line. Either may be null.
std::optional<live::Write> NextClassWrite(const tuning::StoredProfile* stored, const std::string& handler,
                                          const RuntimeClass* existing);

}  // namespace berth::profiles
