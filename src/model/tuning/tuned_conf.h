#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "model/tuning/node_tuning.h"

// The text of a TuneD profile. It is only ever read as names and values: TuneD's scripts, variables and functions are
// refused.
namespace berth::tuning {

struct TunedConf {
  struct Option {
    std::string key;
    std::string value;

    bool operator==(const Option&) const = default;
  };
  struct Section {
    std::vector<Option> options;
    // What becomes of the same section of the profiles before this one.
    bool replaces = false;
    std::vector<std::string> drops;

    bool operator==(const Section&) const = default;
  };

  // As written. One that begins with "-" need not exist.
  std::vector<std::string> includes;
  // Without [main].
  StringMap<Section> sections;

  // Lays a later profile over this one.
  void Merge(const TunedConf& later);
  bool operator==(const TunedConf&) const = default;
};

// An error is "line 3: cause". Every option of the result can be applied.
Result<TunedConf> ParseTunedConf(std::string_view text);

CustomTuning CustomTuningOf(std::string name, const TunedConf& conf);

}  // namespace berth::tuning
