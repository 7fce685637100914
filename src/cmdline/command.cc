#include "cmdline/command.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <exception>
#include <iostream>

#include "cmdline/completion.h"
#include "cmdline/report.h"

namespace berth::cmdline {
namespace {

// The words that could follow `typed`, whose last word is the one being completed. With none, shells offer files.
std::vector<std::string> Completions(const CLI::App* command, const std::vector<std::string>& typed) {
  std::vector<std::string> words;
  const CLI::Option* awaiting = nullptr;
  for (size_t i = 0; i + 1 < typed.size(); ++i) {
    const auto inner = command->get_subcommands([&](const CLI::App* each) { return each->get_name() == typed[i]; });
    if (awaiting == nullptr && !inner.empty()) command = inner.front();
    awaiting = typed[i].starts_with('-') ? command->get_option_no_throw(typed[i]) : nullptr;
    if (awaiting != nullptr && awaiting->get_expected_min() == 0) awaiting = nullptr;
  }
  const std::string last = typed.empty() ? "" : typed.back();
  const auto add_choices = [&](const CLI::Option* option) {
    // CLI11 names the type of a choice "TEXT:{a,b}".
    const std::string type = option->get_type_name();
    if (const size_t brace = type.find('{'); brace != std::string::npos) {
      words = CLI::detail::split(type.substr(brace + 1, type.find('}') - brace - 1), ',');
    }
  };
  if (awaiting != nullptr) add_choices(awaiting);
  for (const CLI::Option* option : awaiting == nullptr ? command->get_options() : std::vector<const CLI::Option*>()) {
    if (option->get_positional() && !last.starts_with('-')) add_choices(option);
    for (const std::string& name : option->get_lnames()) {
      if (last.starts_with('-')) words.push_back("--" + name);
    }
  }
  for (const CLI::App* inner : command->get_subcommands([&](const CLI::App*) { return awaiting == nullptr; })) {
    words.push_back(inner->get_name());
  }
  std::erase_if(words, [&](const std::string& word) { return !word.starts_with(last); });
  return words;
}

int ParseAndRun(const Program& program, int argc, char** argv) {
  CLI::App app(program.summary, program.name);
  app.set_version_flag("--version", program.name + " " BERTH_VERSION);
  app.require_subcommand(0, 1);
  Command::Action chosen;
  program.declare(Command(&app, &chosen));
  AddCompletion(Command(&app, &chosen), program.name);
  if (argc > 1 && argv[1] == kCompleteCommand) {
    for (const std::string& word : Completions(&app, {argv + 2, argv + argc})) std::cout << word << '\n';
    return kExitSuccess;
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kExitSuccess : kExitUsage;
  }
  if (chosen) return chosen();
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
  return Flag(option_->check(check, fmt::format("{} to {}", least, most)));
}

Flag Flag::ShowDefault() { return Flag(option_->capture_default_str()); }

Flag Flag::OneAtATime() { return Flag(option_->allow_extra_args(false)); }

Command Command::Add(const std::string& name, const std::string& summary) {
  return {app_->add_subcommand(name, summary), chosen_};
}

Command Command::AddGroup(const std::string& name, const std::string& summary) {
  return {app_->add_subcommand(name, summary)->require_subcommand(1), chosen_};
}

void Command::Examples(const std::vector<std::string>& lines) {
  app_->footer(fmt::format("Examples:\n  {}", fmt::join(lines, "\n  ")));
}

Flag Command::Option(const std::string& names, std::string& value, const std::string& help) {
  return Flag(app_->add_option(names, value, help));
}

Flag Command::Option(const std::string& names, std::vector<std::string>& values, const std::string& help) {
  return Flag(app_->add_option(names, values, help));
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
