#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/descriptor.h"
#include "base/process.h"
#include "base/result.h"

// Files and child processes.
namespace berth::sandbox {

struct Pipe {
  Descriptor reader;
  Descriptor writer;
};

Result<Pipe> MakePipe();

// Only the owner can read it.
Result<> WritePrivateFile(const std::filesystem::path& path, std::string_view text);

// The folder in that environment variable, else `in_home` under $HOME, else an empty path.
std::filesystem::path UserFolder(const char* variable, std::string_view in_home);

// Appends standard output and error to `log`, and ends standard input.
Result<> RedirectOutput(const std::filesystem::path& log);
// Spares standard input, output and error too.
void CloseInheritedFilesExcept(int kept);

struct Command {
  // The first is the program's path.
  std::vector<std::string> words;
  std::filesystem::path working_folder;
  std::filesystem::path log;
};

// A program that is killed when this object is destroyed, or when this process dies in any way.
class Child {
 public:
  static Result<Child> Start(const Command& command);

  // Nothing while it runs. Afterwards, how it ended and the last line of its log.
  std::optional<std::string> Ending();

 private:
  Child(Process process, std::filesystem::path log) : process_(std::move(process)), log_(std::move(log)) {}

  Process process_;
  std::filesystem::path log_;
};

}  // namespace berth::sandbox
