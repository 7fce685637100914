// Runs in each container that has a GPU, just before its own command, as its user and with no more rights than it has.
// It is linked statically, uses only the C library, and never fails the container.
//
//   hook FOLDER [DRIVER]
//
// If the image has a libcuda of a later branch than DRIVER, such as 535, that one is linked into FOLDER. Then the
// loader's cache is brought up to date, where the container may write it.
#include <dirent.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

constexpr const char* kCompatFolder = "/usr/local/cuda/compat";
constexpr const char* kLdconfig = "/sbin/ldconfig";

bool HasLaterLibcuda(DIR* folder, long driver) {
  constexpr const char* kPrefix = "libcuda.so.";
  while (const dirent* entry = readdir(folder)) {
    if (std::strncmp(entry->d_name, kPrefix, std::strlen(kPrefix)) != 0) continue;
    if (std::strtol(entry->d_name + std::strlen(kPrefix), nullptr, 10) > driver) return true;
  }
  return false;
}

void LinkLibraries(DIR* folder, const char* target) {
  const int into = open(target, O_PATH | O_DIRECTORY | O_CLOEXEC);
  rewinddir(folder);
  while (const dirent* entry = readdir(folder)) {
    if (std::strncmp(entry->d_name, "lib", 3) != 0) continue;
    std::array<char, PATH_MAX> path{};
    (void)std::snprintf(path.data(), path.size(), "%s/%s", kCompatFolder, entry->d_name);
    [[maybe_unused]] const int linked = symlinkat(path.data(), into, entry->d_name);
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) return 0;
  DIR* compat = argc > 2 ? opendir(kCompatFolder) : nullptr;
  if (compat != nullptr && HasLaterLibcuda(compat, std::strtol(argv[2], nullptr, 10))) LinkLibraries(compat, argv[1]);
  if (access("/etc/ld.so.cache", W_OK) != 0) return 0;
  const pid_t child = fork();
  if (child == 0) {
    constexpr unsigned kMostSeconds = 20;
    alarm(kMostSeconds);
    // Folders that are named come first in the cache.
    execl(kLdconfig, kLdconfig, "-X", argv[1], "/usr/lib64", nullptr);
    _exit(1);
  }
  if (child > 0) waitpid(child, nullptr, 0);
  return 0;
}
