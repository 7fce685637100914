#include "model/tuning/tuned_conf.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"
#include "k8s/api/encode.h"
#include "model/tuning/safety.h"

namespace berth::tuning {
namespace {

using ConfOption = TunedConf::Option;

Result<> NoSuchOption(const ConfOption& option, std::string_view known) {
  return Fail(fmt::format("the option {} is not supported; berth reads {}", api::Quote(option.key), known));
}

Result<> AddFile(CustomTuning& custom, std::string path, std::string_view value, Need need) {
  if (Result<> allowed = CheckSettingValue(value); !allowed) return allowed;
  custom.files.push_back({std::move(path), std::string(value), need});
  return {};
}

Result<> ReadSysctl(const ConfOption& option, CustomTuning& custom) {
  Result<> allowed = CheckSysctlName(option.key);
  if (allowed) allowed = CheckSettingValue(option.value);
  if (allowed) SetSysctl(custom.sysctls, option.key, option.value);
  return allowed;
}

Result<> ReadSysfs(const ConfOption& option, CustomTuning& custom) {
  if (Result<> allowed = CheckSysfsPath(option.key); !allowed) return allowed;
  return AddFile(custom, option.key, option.value, Need::kRequired);
}

Result<> ReadVm(const ConfOption& option, CustomTuning& custom) {
  const auto& [key, value] = option;
  if (key == "transparent_hugepages" || key == "transparent_hugepage") {
    if (value != "always" && value != "madvise" && value != "never")
      return Fail(key + " must be always, madvise or never");
    return AddFile(custom, "/sys/kernel/mm/transparent_hugepage/enabled", value, Need::kIfPresent);
  }
  if (key == "transparent_hugepage.defrag")
    return AddFile(custom, "/sys/kernel/mm/transparent_hugepage/defrag", value, Need::kIfPresent);
  for (const std::string limit : {"dirty_", "dirty_background_"}) {
    if (key != limit + "ratio" && key != limit + "bytes") continue;
    const bool percent = value.ends_with('%');
    const std::string amount = value.substr(0, value.size() - (percent ? 1 : 0));
    if (!ParseWholeNumber(amount)) return Fail(key + " must be a whole number or a percentage");
    return ReadSysctl({"vm." + (percent ? limit + "ratio" : key), amount}, custom);
  }
  return NoSuchOption(option, "transparent_hugepages, transparent_hugepage.defrag and the limits dirty_*");
}

// TuneD tries "a|b" in turn.
std::vector<std::string> AlternativesIn(std::string_view value) {
  std::vector<std::string> words;
  for (const std::string_view word : SplitAt(value, '|')) words.emplace_back(Trimmed(word));
  if (words.empty()) words.emplace_back();
  return words;
}

Result<> ReadLatency(const ConfOption& option, CustomTuning& custom) {
  for (const std::string& word : AlternativesIn(option.value)) {
    if (word == "None" || word == "none") return {};
    const std::optional<int64_t> microseconds = ParseWholeNumber(word);
    if (!microseconds && word != "n/a") continue;
    // In this file, zero means no limit and "n/a" allows no latency.
    const bool none_allowed = option.key == "force_latency" && microseconds == 0;
    custom.files.push_back(
        {"/sys/devices/system/cpu/cpu*/power/pm_qos_resume_latency_us", none_allowed ? "n/a" : word});
    return {};
  }
  return Fail(option.key + " must have a number of microseconds among its alternatives, as in cstate.id:1|3");
}

Result<> ReadEnergyBias(const ConfOption& option, CustomTuning& custom) {
  static constexpr auto kBiases =
      std::to_array<std::pair<std::string_view, std::string_view>>({{"performance", "0"},
                                                                    {"balance-performance", "4"},
                                                                    {"normal", "6"},
                                                                    {"balance-power", "8"},
                                                                    {"power", "15"},
                                                                    {"powersave", "15"}});
  std::string bias = AlternativesIn(option.value).front();
  for (const auto& [word, number] : kBiases) {
    if (bias == word) bias = number;
  }
  if (ParseWholeNumber(bias).value_or(16) > 15)
    return Fail("energy_perf_bias must be from 0 to 15, or a name such as performance or normal");
  return AddFile(custom, "/sys/devices/system/cpu/cpu*/power/energy_perf_bias", bias, Need::kIfAccepted);
}

Result<> ReadCpu(const ConfOption& option, CustomTuning& custom) {
  static constexpr auto kCpuFiles = std::to_array<std::pair<std::string_view, std::string_view>>(
      {{"min_perf_pct", "intel_pstate/min_perf_pct"},
       {"max_perf_pct", "intel_pstate/max_perf_pct"},
       {"no_turbo", "intel_pstate/no_turbo"},
       {"boost", "cpufreq/policy*/boost"},
       {"energy_performance_preference", "cpufreq/policy*/energy_performance_preference"}});
  if (option.key == "force_latency" || option.key == "pm_qos_resume_latency_us") return ReadLatency(option, custom);
  if (option.key == "energy_perf_bias") return ReadEnergyBias(option, custom);
  if (option.key == "governor") {
    custom.governors = AlternativesIn(option.value);
    const auto is_name = [](const std::string& word) { return !word.empty() && IsMadeOf(word, "_-"); };
    if (std::ranges::all_of(custom.governors, is_name)) return {};
    return Fail("governor must be a name, or several with | between them");
  }
  for (const auto& [key, file] : kCpuFiles) {
    if (option.key != key) continue;
    return AddFile(custom, fmt::format("/sys/devices/system/cpu/{}", file), AlternativesIn(option.value).front(),
                   Need::kIfAccepted);
  }
  return NoSuchOption(option,
                      "governor, energy_perf_bias, energy_performance_preference, force_latency, "
                      "pm_qos_resume_latency_us, min_perf_pct, max_perf_pct, no_turbo and boost");
}

Result<> ReadBootloader(const ConfOption& option, CustomTuning& custom) {
  // An empty value only cancels what an included profile has set.
  if (option.value.empty()) return {};
  if (!option.key.starts_with("cmdline")) return NoSuchOption(option, "cmdline and cmdline_NAME");
  const bool removes = option.value.starts_with('-');
  const std::string_view words =
      std::string_view(option.value).substr(removes || option.value.starts_with('+') ? 1 : 0);
  for (const std::string_view arg : WordsIn(words)) {
    if (Result<> allowed = CheckKernelArg(arg); !allowed) return allowed;
    if (removes) std::erase(custom.args, arg);
    (removes ? custom.removed_args : custom.args).emplace_back(arg);
  }
  return {};
}

struct SectionReader {
  std::string_view name;
  Result<> (*read)(const ConfOption& option, CustomTuning& custom);
};

// Of two that set one thing, the later counts.
constexpr auto kSectionReaders = std::to_array<SectionReader>(
    {{"vm", ReadVm}, {"cpu", ReadCpu}, {"sysctl", ReadSysctl}, {"sysfs", ReadSysfs}, {"bootloader", ReadBootloader}});

void SetOption(TunedConf::Section& section, const ConfOption& option) {
  const auto known = std::ranges::find(section.options, option.key, &ConfOption::key);
  if (known == section.options.end()) return section.options.push_back(option);
  known->value = option.value;
}

std::vector<std::string> NamesIn(std::string list) {
  std::ranges::replace_if(list, [](char c) { return c == ',' || c == ';'; }, ' ');
  const std::vector<std::string_view> names = WordsIn(list);
  return {names.begin(), names.end()};
}

Result<bool> SwitchIn(const ConfOption& option) {
  const std::string& word = option.value;
  if (word == "true" || word == "True" || word == "1") return true;
  if (word == "false" || word == "False" || word == "0") return false;
  return Fail(option.key + " must be true or false");
}

Result<> AddOption(const std::string& name, const ConfOption& option, TunedConf& conf) {
  if (name == "main" && (option.key == "summary" || option.key == "description")) return {};
  if (option.key.contains("${") || option.value.contains("${"))
    return Fail("TuneD's variables and functions, written ${...}, are not supported");
  if (name == "main") {
    if (option.key != "include") return NoSuchOption(option, "summary, description and include");
    conf.includes = NamesIn(option.value);
    return {};
  }
  TunedConf::Section& section = conf.sections[name];
  if (option.key == "type" && option.value == name) return {};
  if (option.key == "drop") {
    section.drops = NamesIn(option.value);
  } else if (option.key == "replace" || option.key == "enabled") {
    const Result<bool> on = SwitchIn(option);
    if (!on) return std::unexpected(on.error());
    if (option.key == "replace") section.replaces = *on;
    if (option.key == "enabled") SetOption(section, {option.key, *on ? "true" : "false"});
  } else {
    CustomTuning trial;
    if (Result<> read = std::ranges::find(kSectionReaders, name, &SectionReader::name)->read(option, trial); !read)
      return read;
    SetOption(section, option);
  }
  return {};
}

struct ConfLine {
  int number = 0;
  std::string text;
};

// Without comments. A line that is indented more than an option's goes on with that option's value.
std::vector<ConfLine> ConfLinesOf(std::string_view text) {
  std::vector<ConfLine> lines;
  size_t option_indent = std::string_view::npos;
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view whole = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(whole.size() + 1, text.size()));
    const std::string_view line = Trimmed(whole.substr(0, std::min(whole.find(" #"), whole.find("\t#"))));
    if (line.empty() || line.starts_with('#') || line.starts_with(';')) continue;
    const size_t indent = whole.find_first_not_of(" \t");
    if (option_indent != std::string_view::npos && indent > option_indent) {
      // TuneD would take it for a part of the value, which its author can hardly have meant.
      const bool stray =
          line.starts_with('[') || (line.contains('=') && !Trimmed(lines.back().text).starts_with("cmdline"));
      if (!stray) {
        lines.back().text += fmt::format(" {}", line);
        continue;
      }
    }
    option_indent = line.starts_with('[') ? std::string_view::npos : indent;
    lines.push_back({number, std::string(line)});
  }
  return lines;
}

Result<> AddConfLine(std::string_view line, std::string& section, TunedConf& conf) {
  if (line.starts_with('[') && line.ends_with(']')) {
    section = Trimmed(line.substr(1, line.size() - 2));
    if (section == "main" || std::ranges::count(kSectionReaders, section, &SectionReader::name) > 0) return {};
    return Fail(fmt::format("the section {} is not supported; berth reads main, sysctl, sysfs, vm, cpu and bootloader",
                            api::Quote(section)));
  }
  const size_t equals = line.find('=');
  if (equals == std::string_view::npos)
    return Fail(fmt::format("{} is neither [SECTION] nor KEY=VALUE", api::Quote(line)));
  if (section.empty()) return Fail("an option comes before the first section");
  std::string_view value = Trimmed(line.substr(equals + 1));
  if (value.size() >= 2 && value.front() == value.back() && (value.front() == '"' || value.front() == '\''))
    value = value.substr(1, value.size() - 2);
  const Result<> added = AddOption(section, {std::string(Trimmed(line.substr(0, equals))), std::string(value)}, conf);
  if (!added) return Fail(fmt::format("[{}]: {}", section, added.error().message));
  return {};
}

}  // namespace

void TunedConf::Merge(const TunedConf& later) {
  for (const auto& [name, added] : later.sections) {
    Section& section = sections[name];
    std::erase_if(section.options, [&theirs = added](const Option& option) {
      return theirs.replaces || std::ranges::count(theirs.drops, option.key) > 0;
    });
    for (const Option& option : added.options) SetOption(section, option);
  }
}

Result<TunedConf> ParseTunedConf(std::string_view text) {
  TunedConf conf;
  std::string section;
  for (const ConfLine& line : ConfLinesOf(text)) {
    if (const Result<> added = AddConfLine(line.text, section, conf); !added)
      return Fail(fmt::format("line {}: {}", line.number, added.error().message));
  }
  return conf;
}

CustomTuning CustomTuningOf(std::string name, const TunedConf& conf) {
  CustomTuning custom{.name = std::move(name)};
  std::string all = custom.name;
  for (const SectionReader& reader : kSectionReaders) {
    const TunedConf::Section* section = Find(conf.sections, reader.name);
    if (section == nullptr || std::ranges::count(section->options, ConfOption{"enabled", "false"}) > 0) continue;
    for (const ConfOption& option : section->options) {
      if (option.key == "enabled") continue;
      (void)reader.read(option, custom);
      all += fmt::format("\n{} {}={}", reader.name, option.key, option.value);
    }
  }
  custom.revision = DigestOf(all);
  return custom;
}

}  // namespace berth::tuning
