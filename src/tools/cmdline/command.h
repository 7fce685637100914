#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace CLI {  // NOLINT(readability-identifier-naming): CLI11's own name.
class App;
class Option;
}  // namespace CLI

// Declares commands and their flags. It keeps CLI11, which is slow to compile, in one file.
namespace berth::cmdline {

class Flag {
 public:
  explicit Flag(CLI::Option* option) : option_(option) {}

  // What --help calls the value: "FILE".
  Flag Takes(const std::string& placeholder);
  Flag Required();
  Flag OneOf(const std::vector<std::string>& words);
  Flag Within(double least, double most);
  Flag ShowDefault();
  // Each use takes one value, so that a list flag does not swallow the arguments after it.
  Flag OneAtATime();

 private:
  CLI::Option* option_;
};

class Command {
 public:
  // Runs the command that the arguments chose, and returns its exit status.
  using Action = std::function<int()>;

  Command(CLI::App* app, Action* chosen) : app_(app), chosen_(chosen) {}

  Command Add(const std::string& name, const std::string& summary);
  // A command that only holds others.
  Command AddGroup(const std::string& name, const std::string& summary);
  // Shown at the end of --help.
  void Examples(const std::vector<std::string>& lines);

  // Returns the options for this command's flags to fill. If it is chosen, `run` gets them.
  template <typename Options>
  Options& Runs(int (*run)(const Options&)) {
    const auto options = std::make_shared<Options>();
    OnChosen([options, run] { return run(*options); });
    return *options;
  }

  // `names` is like "-f,--filename"; a name without a dash is a positional argument.
  Flag Option(const std::string& names, std::string& value, const std::string& help);
  Flag Option(const std::string& names, std::vector<std::string>& values, const std::string& help);
  Flag Option(const std::string& names, int& value, const std::string& help);
  Flag Option(const std::string& names, double& value, const std::string& help);
  // --name, or --name=false.
  Flag Switch(const std::string& names, bool& value, const std::string& help);

 private:
  void OnChosen(Action action);

  CLI::App* app_;
  Action* chosen_;
};

struct Program {
  std::string name;
  std::string summary;
  std::function<void(Command)> declare;
};

// Parses the arguments, runs the chosen command and returns the exit status.
int Main(const Program& program, int argc, char** argv);

}  // namespace berth::cmdline
