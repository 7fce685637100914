#pragma once

#include <string_view>

// Each gives any bytes to one parser, and aborts if the result breaks a rule that must hold for all input.
namespace berth::fuzz {

void FuzzCel(std::string_view input);
void FuzzCpuSet(std::string_view input);
void FuzzCsv(std::string_view input);
void FuzzManifest(std::string_view input);
void FuzzProtobuf(std::string_view input);
void FuzzQuantity(std::string_view input);
void FuzzWatch(std::string_view input);

}  // namespace berth::fuzz
