#include "model/tuning/yaml_output.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "k8s/api/encode.h"
#include "k8s/api/spelling.h"
#include "model/tuning/safety.h"

namespace berth::tuning {
namespace {

std::string YamlWord(const std::string& text) {
  constexpr std::array<std::string_view, 9> kSpecial = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"};
  std::string lower = text;
  std::ranges::transform(lower, lower.begin(), [](unsigned char c) { return std::tolower(c); });
  const bool plain = !text.empty() && (std::islower(static_cast<unsigned char>(lower[0])) != 0 || text[0] == '/') &&
                     IsMadeOf(text, "_.,=/*-") && std::ranges::count(kSpecial, lower) == 0;
  return plain ? text : api::Quote(text);
}

// Whether a literal block keeps it exactly.
bool SuitsABlock(const std::string& text) {
  return text.ends_with('\n') && text[0] != ' ' && text[0] != '\n' &&
         std::ranges::all_of(SplitAt(text, '\n'), api::IsPrintableAscii);
}

// Appends what follows a key's colon or an item's dash. Its further lines begin with `indent`.
void AppendYaml(const nlohmann::json& value, const std::string& indent, bool after_dash, std::string& out) {
  if (value.is_structured() && !value.empty()) {
    std::string lead = after_dash ? " " : "\n" + indent;
    for (auto item = value.begin(); item != value.end(); ++item, lead = "\n" + indent) {
      out += lead + (value.is_array() ? "-" : YamlWord(item.key()) + ":");
      AppendYaml(*item, indent + "  ", value.is_array(), out);
    }
  } else if (!value.is_string()) {
    out += " " + value.dump();
  } else if (const auto& text = value.get_ref<const std::string&>(); SuitsABlock(text)) {
    out += text.ends_with("\n\n") ? " |+" : " |";
    for (size_t start = 0, end = 0; (end = text.find('\n', start)) != std::string::npos; start = end + 1) {
      out += "\n" + (end == start ? "" : indent + text.substr(start, end - start));
    }
  } else {
    out += " " + YamlWord(text);
  }
}

}  // namespace

std::string ToYaml(const nlohmann::json& value) {
  std::string out;
  AppendYaml(value, "", false, out);
  return out.substr(1) + "\n";
}

}  // namespace berth::tuning
