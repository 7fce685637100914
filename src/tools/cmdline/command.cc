#include "tools/cmdline/command.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <exception>
#include <iostream>
#include <iterator>

#include "tools/cmdline/completion.h"
#include "tools/cmdline/report.h"

namespace berth::cmdline {
namespace {

// What a flag takes. CLI11 keeps this as the text "PLACEHOLDER", "PLACEHOLDER:{a,b}" or "PLACEHOLDER:(1 to 9)".
struct ValueType {
  std::string placeholder;
  std::vector<std::string> choices;
  std::string range;
};

ValueType TypeOf(const CLI::Option* option) {
  const std::string text = option->get_type_name();
  const auto from = [&](size_t colon) { return text.substr(colon + 2, text.size() - colon - 3); };
  if (const size_t colon = text.find(":{"); colon != std::string::npos) {
    return {.choices = CLI::detail::split(from(colon), ',')};
  }
  if (const size_t colon = text.find(":("); colon != std::string::npos) {
    return {.placeholder = text.substr(0, colon), .range = from(colon)};
  }
  return {.placeholder = text};
}

// Puts a flag's range and default after its description. CLI11 would write "--gpus INT:0 to 128=8".
class HelpFormatter : public CLI::Formatter {
 public:
  std::string make_option_opts(const CLI::Option* option) const override {
    if (option->get_expected_min() == 0) return "";
    const ValueType type = TypeOf(option);
    return fmt::format(" {}{}{}", type.placeholder, fmt::join(type.choices, "|"),
                       option->get_expected_max() > 1 ? "..." : "");
  }

  std::string make_option_desc(const CLI::Option* option) const override {
    std::vector<std::string> notes;
    if (option->get_required()) notes.emplace_back("required");
    if (const std::string range = TypeOf(option).range; !range.empty()) notes.push_back(range);
    if (!option->get_default_str().empty()) notes.push_back("default " + option->get_default_str());
    if (notes.empty()) return option->get_description();
    return fmt::format("{} ({})", option->get_description(), fmt::join(notes, "; "));
  }
};

std::vector<std::string> CommandsIn(const CLI::App* group) {
  std::vector<std::string> names;
  for (const CLI::App* inner : group->get_subcommands({})) names.push_back(inner->get_name());
  return names;
}

const CLI::App* FindCommand(const CLI::App* group, const std::string& name) {
  const auto found = group->get_subcommands([&](const CLI::App* each) { return each->get_name() == name; });
  return found.empty() ? nullptr : found.front();
}

// The words that could take the place of `last`, where no flag awaits its value.
std::vector<std::string> WordsOf(const CLI::App* command, const std::string& last) {
  std::vector<std::string> words = CommandsIn(command);
  for (const CLI::Option* option : command->get_options()) {
    if (option->get_positional()) std::ranges::copy(TypeOf(option).choices, std::back_inserter(words));
    for (const std::string& name : option->get_lnames()) {
      if (last.starts_with('-')) words.push_back("--" + name);
      if (!last.starts_with(fmt::format("--{}=", name))) continue;
      for (const std::string& choice : TypeOf(option).choices) words.push_back(fmt::format("--{}={}", name, choice));
    }
  }
  return words;
}

// The words that could follow `typed`, whose last word is the one being completed. With none, shells offer files.
std::vector<std::string> Completions(const CLI::App* command, std::vector<std::string> typed) {
  // bash makes a word of the = in --flag=value.
  if (typed.empty() || typed.back() == "=") typed.emplace_back();
  std::erase(typed, "=");
  const CLI::Option* awaiting = nullptr;
  for (size_t i = 0; i + 1 < typed.size(); ++i) {
    const CLI::App* inner = FindCommand(command, typed[i]);
    if (awaiting == nullptr && inner != nullptr) command = inner;
    awaiting = typed[i].starts_with('-') ? command->get_option_no_throw(typed[i]) : nullptr;
    if (awaiting != nullptr && awaiting->get_expected_min() == 0) awaiting = nullptr;
  }
  std::vector<std::string> words = awaiting != nullptr ? TypeOf(awaiting).choices : WordsOf(command, typed.back());
  std::erase_if(words, [&](const std::string& word) { return !word.starts_with(typed.back()); });
  return words;
}

// Takes `help COMMAND` and `version` as kubectl does.
std::vector<std::string> WithoutAliases(std::vector<std::string> words) {
  if (words.empty() || (words.front() != "help" && words.front() != "version")) return words;
  words.push_back("--" + words.front());
  words.erase(words.begin());
  return words;
}

Result<> CheckCommandNames(const CLI::App* command, const std::vector<std::string>& words) {
  for (const std::string& word : words) {
    const std::vector<std::string> names = CommandsIn(command);
    if (names.empty() || word.starts_with('-')) break;
    command = FindCommand(command, word);
    if (command == nullptr) {
      return Fail(fmt::format("unknown command \"{}\"; the commands are {}", word, fmt::join(names, ", ")));
    }
  }
  return {};
}

// CLI11 reads "[a,b]" as a list and "{}" as nothing. The words after "--" get a mark that no argument can have, so
// that they stay as they were typed.
constexpr char kVerbatim = '\0';

std::vector<std::string> Marked(std::vector<std::string> words) {
  const auto end_of_flags = std::ranges::find(words, "--");
  for (auto word = end_of_flags; word != words.end(); ++word) {
    if (word != end_of_flags) word->insert(0, 1, kVerbatim);
  }
  return words;
}

CLI::Option* Unmarking(CLI::Option* option) {
  if (!option->get_positional()) return option;
  return option->transform([](const std::string& word) { return word.substr(word.starts_with(kVerbatim) ? 1 : 0); });
}

int ParseAndRun(const Program& program, int argc, char** argv) {
  CLI::App app(program.summary, program.name);
  app.formatter(std::make_shared<HelpFormatter>());
  app.set_version_flag("--version", program.name + " " BERTH_VERSION);
  app.require_subcommand(0, 1);
  Command::Action chosen;
  program.declare(Command(&app, &chosen));
  AddCompletion(Command(&app, &chosen), program.name);
  if (argc > 1 && argv[1] == kCompleteCommand) {
    for (const std::string& word : Completions(&app, {argv + 2, argv + argc})) std::cout << word << '\n';
    return kExitSuccess;
  }
  const std::vector<std::string> words = Marked(WithoutAliases({argv + 1, argv + argc}));
  if (const Result<> named = CheckCommandNames(&app, words); !named) {
    ReportFailure(named.error());
    return kExitUsage;
  }
  try {
    app.parse(std::vector(words.rbegin(), words.rend()));
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kExitSuccess : kExitUsage;
  }
  if (chosen) return chosen();
  // That of the last group named.
  std::cerr << app.help();
  return kExitUsage;
}

}  // namespace

Flag Flag::Takes(const std::string& placeholder) { return Flag(option_->type_name(placeholder)); }

Flag Flag::Required() { return Flag(option_->required()); }

Flag Flag::OneOf(const std::vector<std::string>& words) { return Flag(option_->check(CLI::IsMember(words))); }

Flag Flag::Within(double least, double most) {
  const auto check = [least, most](const std::string& text) {
    double value = 0;
    const bool within = CLI::detail::lexical_cast(text, value) && value >= least && value <= most;
    return within ? std::string() : fmt::format("{} is not a number from {} to {}", text, least, most);
  };
  return Flag(option_->check(check, fmt::format("({} to {})", least, most)));
}

Flag Flag::ShowDefault() { return Flag(option_->capture_default_str()); }

Flag Flag::OneAtATime() { return Flag(option_->allow_extra_args(false)); }

Command Command::Add(const std::string& name, const std::string& summary) {
  return {app_->add_subcommand(name, summary), chosen_};
}

Command Command::AddGroup(const std::string& name, const std::string& summary) {
  return {app_->add_subcommand(name, summary)->require_subcommand(0, 1), chosen_};
}

void Command::Examples(const std::vector<std::string>& lines) {
  app_->footer(fmt::format("Examples:\n  {}", fmt::join(lines, "\n  ")));
}

Flag Command::Option(const std::string& names, std::string& value, const std::string& help) {
  return Flag(Unmarking(app_->add_option(names, value, help)));
}

Flag Command::Option(const std::string& names, std::vector<std::string>& values, const std::string& help) {
  return Flag(Unmarking(app_->add_option(names, values, help)));
}

Flag Command::Option(const std::string& names, int& value, const std::string& help) {
  return Flag(app_->add_option(names, value, help));
}

Flag Command::Option(const std::string& names, double& value, const std::string& help) {
  return Flag(app_->add_option(names, value, help));
}

Flag Command::Switch(const std::string& names, bool& value, const std::string& help) {
  return Flag(app_->add_flag(names, value, help));
}

void Command::OnChosen(Action action) {
  app_->callback([chosen = chosen_, action = std::move(action)] { *chosen = action; });
}

int Main(const Program& program, int argc, char** argv) {
  try {
    return ParseAndRun(program, argc, argv);
  } catch (const std::exception& error) {
    return ReportFailure({error.what()});
  }
}

}  // namespace berth::cmdline
