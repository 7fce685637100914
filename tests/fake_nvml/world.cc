#include "world.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <mutex>
#include <stdexcept>
#include <tuple>

namespace berth::agent::nvml::abi {
namespace {

Json ReadFile(const std::string& name) {
  Json json = Json::parse(std::ifstream(FileOf(name)), nullptr, false);
  return json.is_object() ? json : Json::object();
}

const Json& Machine() {
  static Json machine = Json::object();
  static std::tuple<ino_t, time_t, long> version;
  struct stat file{};
  stat(FileOf("machine.json").c_str(), &file);
  const std::tuple now(file.st_ino, file.st_mtim.tv_sec, file.st_mtim.tv_nsec);
  if (std::exchange(version, now) != now) machine = ReadFile("machine.json");
  return machine;
}

class FileLock {
 public:
  FileLock() : fd_(open(FileOf("lock").c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0600)) { flock(fd_, LOCK_EX); }
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock() { close(fd_); }

 private:
  int fd_;
};

}  // namespace

std::string FileOf(const std::string& name) {
  const char* folder = std::getenv("BERTH_FAKE_NVML");
  return std::string(folder ? folder : "/nonexistent") + "/" + name;
}

void CopyText(const std::string& text, char* buffer, size_t size) { buffer[text.copy(buffer, size - 1)] = 0; }

Status VisitMachine(const std::function<Status(const Json&)>& visit) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  try {
    return visit(Machine());
  } catch (const Json::out_of_range&) {
    return kNotSupported;
  } catch (const std::invalid_argument&) {
    return kInvalidArgument;
  }
}

Status VisitGpu(const Place* place, const std::function<Status(const Json&)>& visit) {
  const auto hung = [&](const Json& machine) {
    return machine.at("gpus").at(place->gpu).value("hung", false) ? kTimeout : kSuccess;
  };
  while (VisitMachine(hung) == kTimeout) usleep(50'000);
  return VisitMachine([&](const Json& machine) {
    const Json& gpu = machine.at("gpus").at(place->gpu);
    return gpu.value("lost", false) ? kGpuIsLost : visit(gpu);
  });
}

Status VisitState(const Place* place, const std::function<Status(const Json&, Json&)>& visit) {
  return VisitGpu(place, [&](const Json& gpu) {
    const FileLock lock;
    Json all = ReadFile("state.json");
    Json& state = all[gpu.at("uuid").get<std::string>()];
    if (!state.contains("instances")) state["instances"] = Json::array();
    const Json before = state;
    const Status status = visit(gpu, state);
    if (state != before) {
      std::ofstream(FileOf("state.new")) << all;
      (void)std::rename(FileOf("state.new").c_str(), FileOf("state.json").c_str());
    }
    return status;
  });
}

Status VisitInstance(const Place* place, const std::function<Status(const Json&, Json&)>& visit) {
  return VisitState(place, [&](const Json& gpu, Json& state) {
    for (Json& instance : state["instances"]) {
      if (instance["id"] == place->instance) return visit(gpu, instance);
    }
    return kNotFound;
  });
}

bool InMigMode(const Json& gpu) {
  return ReadFile("state.json")
      .value(gpu.at("uuid").get<std::string>(), Json::object())
      .value("mig", gpu.value("mig", false));
}

const Json& ProfileOf(const Json& gpu, U32 id) {
  for (const Json& profile : gpu.at("migProfiles")) {
    if (profile.at("id") == id) return profile;
  }
  throw std::invalid_argument("no such profile");
}

}  // namespace berth::agent::nvml::abi
