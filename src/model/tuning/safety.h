#pragma once

#include <string_view>

#include "base/result.h"

// What a profile's free text may be. It ends up in files that root's shell, GRUB and systemd read, and in paths that
// root writes to, so each rule names what is allowed, and refuses the settings that make the kernel run a program.
namespace berth::tuning {

// Whether `text` has only ASCII letters, digits and characters of `punctuation`.
bool IsMadeOf(std::string_view text, std::string_view punctuation);

// "isolcpus" of "isolcpus=1-3".
std::string_view KeyOfArg(std::string_view arg);

// Each error is a cause, to follow the name of the field.
Result<> CheckKernelArg(std::string_view arg);
Result<> CheckSysctlName(std::string_view name);
// It may have `*` for any part of a file name.
Result<> CheckSysfsPath(std::string_view path);
Result<> CheckSettingValue(std::string_view value);
Result<> CheckKubeletKey(std::string_view key);

}  // namespace berth::tuning
