#include "tools/cmdline/completion.h"

#include <fmt/format.h>

#include "tools/cmdline/table.h"

namespace berth::cmdline {
namespace {

constexpr std::string_view kBashScript = R"script(_{0}_complete() {{
  mapfile -t COMPREPLY < <("${{COMP_WORDS[0]}}" {1} "${{COMP_WORDS[@]:1:COMP_CWORD}}" 2>/dev/null)
}}
complete -o default -F _{0}_complete {0}
)script";

constexpr std::string_view kZshScript = R"script(_{0}_complete() {{
  local -a found
  found=(${{(f)"$("${{words[1]}}" {1} "${{(@)words[2,CURRENT]}}" 2>/dev/null)"}})
  if (( ${{#found}} )); then compadd -- "${{found[@]}}"; else _files; fi
}}
compdef _{0}_complete {0}
)script";

constexpr std::string_view kFishScript =
    R"script(complete -c {0} -a '({0} {1} (commandline -opc)[2..] (commandline -ct | string collect -a))'
)script";

struct CompletionOptions {
  std::string program;
  std::string shell;
};

int RunCompletion(const CompletionOptions& options) {
  const std::string_view script = options.shell == "bash"  ? kBashScript
                                  : options.shell == "zsh" ? kZshScript
                                                           : kFishScript;
  return Print(fmt::format(fmt::runtime(script), options.program, kCompleteCommand));
}

}  // namespace

void AddCompletion(Command top, const std::string& program) {
  Command command = top.Add("completion", "Print the script that has a shell complete commands and flags");
  CompletionOptions& options = command.Runs(RunCompletion);
  options.program = program;
  command.Option("shell", options.shell, "The shell").OneOf({"bash", "zsh", "fish"}).Required();
  command.Examples(
      {fmt::format("source <({} completion bash)", program), fmt::format("{} completion fish | source", program)});
}

}  // namespace berth::cmdline
