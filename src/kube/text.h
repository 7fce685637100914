#pragma once

#include "base/text.h"

namespace berth::kube {

using berth::FromBase64;
using berth::HasControlCharacter;
using berth::ReadWholeFile;
using berth::SplitAt;
using berth::ToBase64;
using berth::Trimmed;

}  // namespace berth::kube
