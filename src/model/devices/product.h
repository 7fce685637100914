#pragma once

#include <string>
#include <string_view>

// The names of accelerator models, which each driver, label and person spells in a different way.
namespace berth::devices {

// In lower case, with one space before and after each run of letters and digits: " nvidia h100 80gb ".
std::string AsWords(std::string_view text);

// The rest take text in that form.

// Whether `product` is of that model: "NVIDIA-A100-SXM4" is an "A100", and no "A10".
inline bool IsOfModel(std::string_view product, std::string_view model) { return product.contains(model); }

// Whether a selector or a label names the model: in full, or by its first word that has both letters and digits.
bool NamesModel(std::string_view words, std::string_view model);

// False for the drivers of network cards, CPUs, memory and the like, as told by their names.
bool DrivesAccelerators(std::string_view driver);

}  // namespace berth::devices
