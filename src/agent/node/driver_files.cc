#include "agent/node/driver_files.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>

#include "agent/node/commands.h"
#include "base/text.h"

namespace berth::agent {
namespace {

namespace fs = std::filesystem;

#ifdef __aarch64__
constexpr std::string_view kDebianLibraries = "usr/lib/aarch64-linux-gnu";
#else
constexpr std::string_view kDebianLibraries = "usr/lib/x86_64-linux-gnu";
#endif

constexpr auto kHostLibraryFolders =
    std::to_array<std::string_view>({kDebianLibraries, "usr/lib64", "lib64", "usr/lib", "lib", "usr/local/lib"});
// Debian and Bottlerocket keep the driver apart from the other libraries.
constexpr auto kLibrarySubfolders = std::to_array<std::string_view>({"", "nvidia/current", "nvidia/tesla"});
// These belong to the driver, but have versions of their own.
constexpr auto kCompanionLibraries =
    std::to_array<std::string_view>({"libnvidia-nvvm70.so", "libnvidia-egl-", "libnvidia-api.so"});
// What tells Vulkan, EGL, OpenCL and OptiX of the driver, by the folder in which a container gets it.
constexpr auto kLoaderFiles = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"/etc", "vulkan/icd.d"},
    {"/etc", "vulkan/implicit_layer.d"},
    {"/etc", "OpenCL/vendors"},
    {"/usr/share", "glvnd/egl_vendor.d"},
    {"/usr/share", "egl/egl_external_platform.d"},
    {"/usr/share", "nvidia"},
});
constexpr auto kDataFolders = std::to_array<std::string_view>({"etc", "usr/local/share", "usr/share", "share", ""});
// Between them, what the loaders of the Debian and Red Hat families search without a cache.
constexpr auto kContainerLibraryFolders = std::to_array<std::string_view>({kDebianLibraries, "usr/lib64"});
constexpr auto kNeededLibraries = std::to_array<std::string_view>({"libcuda.so.1", "libnvidia-ml.so.1"});
constexpr auto kProgramFolders =
    std::to_array<std::string_view>({"usr/bin", "usr/sbin", "usr/local/bin", "bin", "usr/libexec/nvidia/tesla/bin"});
constexpr auto kPrograms =
    std::to_array<std::string_view>({"nvidia-smi", "nvidia-debugdump", "nvidia-persistenced", "nvidia-cuda-mps-control",
                                     "nvidia-cuda-mps-server", "nvidia-imex", "nvidia-imex-ctl"});
constexpr auto kDriverSockets =
    std::to_array<std::string_view>({"run/nvidia-persistenced/socket", "run/nvidia-fabricmanager/socket"});

bool Is32Bit(const Host& host, const fs::path& library) {
  std::array<char, 5> start{};
  std::ifstream(host.At(library)).read(start.data(), start.size());
  return std::string_view(start.data(), start.size()) == "\177ELF\1";
}

std::vector<fs::path> LibraryCandidates(const Host& host, const fs::path& root, std::string_view name) {
  if (!host.driver_libraries.empty()) return {host.driver_libraries / name};
  std::vector<fs::path> files;
  for (const std::string_view subfolder : kLibrarySubfolders) {
    for (const std::string_view folder : kHostLibraryFolders) files.push_back(root / folder / subfolder / name);
  }
  // In each of its formats, the cache holds whole paths that end in a zero byte.
  const std::string cache = host.Read(root / "etc/ld.so.cache").value_or("");
  for (const std::string_view text : SplitAt(cache, '\0')) {
    if (text.starts_with('/') && text.ends_with(name) && !text.contains("/stubs/"))
      files.push_back(root / text.substr(1));
  }
  if (const char* folders = std::getenv("LD_LIBRARY_PATH"); folders && host.root == "/" && root == "/") {
    for (const std::string_view folder : SplitAt(folders, ':')) {
      if (folder.starts_with('/') && !folder.contains("/stubs")) files.push_back(fs::path(folder) / name);
    }
  }
  return files;
}

// From each name of a library of this driver to its file. The other names are the links that ldconfig made.
std::map<std::string, fs::path> FindLibraries(const Host& host, const fs::path& folder, std::string_view version) {
  std::map<std::string, fs::path> libraries;
  for (const std::string& name : host.List(folder)) {
    if (!name.starts_with("lib") || !name.contains(".so")) continue;
    const fs::path file = host.Resolve(folder / name);
    const bool companion = std::ranges::any_of(kCompanionLibraries, [&](auto each) { return name.starts_with(each); });
    if ((!companion && !file.string().ends_with(fmt::format(".so.{}", version))) || !host.Has(file)) continue;
    libraries[name] = libraries[file.filename()] = file;
  }
  return libraries;
}

Result<> AddLibraries(const Host& host, std::string_view version, DriverFiles& driver) {
  std::map<std::string, fs::path> libraries;
  for (const std::string_view needed : kNeededLibraries) {
    const std::optional<fs::path> file =
        libraries.contains(std::string(needed)) ? std::nullopt : FindDriverLibrary(host, driver.root, needed);
    if (file) {
      libraries.merge(FindLibraries(host, file->parent_path(), version));
      const fs::path behind = host.Resolve(*file).parent_path();
      if (behind != host.Resolve(file->parent_path())) libraries.merge(FindLibraries(host, behind, version));
    }
    if (libraries.contains(std::string(needed))) continue;
    return Fail(fmt::format("{} of driver {} is in no library folder under {}", needed, version, driver.root.string()));
  }
  // For what links with -lcuda as it runs. Some hosts have this name only with their development packages.
  libraries.emplace("libcuda.so", libraries.at("libcuda.so.1"));
  for (const char* name : {"libcuda.so", "libcuda.so.1", "libnvidia-ml.so.1"}) {
    driver.mounts.push_back({fs::path(kCudaImageFolder) / name, libraries.at(name)});
  }
  for (const std::string_view folder : kContainerLibraryFolders) {
    for (const auto& [name, file] : libraries) driver.mounts.push_back({fs::path("/") / folder / name, file});
  }
  return {};
}

void AddLoaderFiles(const Host& host, DriverFiles& driver) {
  for (const auto& [base, folder] : kLoaderFiles) {
    std::map<std::string, fs::path> files;
    for (const std::string_view data : kDataFolders) {
      const fs::path source = driver.root / data / folder;
      for (const std::string& name : host.List(source)) {
        const bool wanted =
            folder == "nvidia" ? name == "nvoptix.bin" : name.contains("nvidia") && !name.contains("i686");
        if (wanted && host.Has(source / name)) files.emplace(name, host.Resolve(source / name));
      }
    }
    for (const auto& [name, file] : files) driver.mounts.push_back({fs::path(base) / folder / name, file});
  }
}

void AddOtherFiles(const Host& host, std::string_view version, DriverFiles& driver) {
  std::vector<fs::path> folders;
  folders.reserve(std::size(kProgramFolders) + 1);
  for (const std::string_view folder : kProgramFolders) folders.push_back(driver.root / folder);
  // Beside the libraries, as in /usr/local/nvidia.
  folders.push_back(fs::path(driver.mounts.front().host_path).parent_path().parent_path() / "bin");
  for (const std::string_view program : kPrograms) {
    const auto folder = std::ranges::find_if(folders, [&](const fs::path& each) { return host.Has(each / program); });
    if (folder != folders.end())
      driver.mounts.push_back({fs::path("/usr/bin") / program, host.Resolve(*folder / program)});
  }
  const fs::path firmware = fs::path("lib/firmware/nvidia") / version;
  for (const std::string& name : host.List(driver.root / firmware)) {
    if (!name.starts_with("gsp")) continue;
    driver.mounts.push_back({"/" / firmware / name, host.Resolve(driver.root / firmware / name)});
  }
  for (const std::string_view socket : kDriverSockets) {
    if (!host.Has(driver.root / socket)) continue;
    driver.mounts.push_back({.path = fs::path("/") / socket, .host_path = driver.root / socket, .socket = true});
  }
}

// The number beside `name` in a file of two columns, up to its first empty line.
std::optional<uint32_t> LookUpNumber(const Host& host, const fs::path& file, std::string_view name) {
  const std::string text = host.Read(host.proc_folder / file).value_or("");
  for (const std::string_view line : SplitAt(std::string_view(text).substr(0, text.find("\n\n")), '\n')) {
    const std::vector<std::string_view> words = WordsIn(line);
    if (words.size() != 2 || (words[0] != name && words[1] != name)) continue;
    if (const auto number = ParseWholeNumber(words[words[0] == name ? 1 : 0])) return static_cast<uint32_t>(*number);
  }
  return std::nullopt;
}

std::optional<uint32_t> MajorOf(const Host& host, std::string_view kind) {
  const std::optional<uint32_t> number = LookUpNumber(host, "devices", kind);
  // Its name before driver 550.
  return !number && kind == "nvidia" ? LookUpNumber(host, "devices", "nvidia-frontend") : number;
}

// A driver's container has its own /dev. A driver that was only unpacked, as on GKE, uses the host's.
fs::path DeviceRootOf(const Host& host, const DriverFiles& driver) {
  return host.Has(driver.root / "dev") ? driver.root : "/";
}

}  // namespace

std::optional<std::string> DriverFiles::Program(std::string_view name) const {
  const auto found = std::ranges::find(mounts, fmt::format("/usr/bin/{}", name), &Mount::path);
  return found == mounts.end() ? std::nullopt : std::optional(found->host_path);
}

std::optional<fs::path> FindDriverLibrary(const Host& host, const fs::path& root, std::string_view name) {
  for (const fs::path& file : LibraryCandidates(host, root, name)) {
    if (host.Has(file) && !Is32Bit(host, file)) return file;
  }
  return std::nullopt;
}

Result<DeviceNode> EnsureDeviceNode(const Host& host, const DriverFiles& driver, const std::string& path,
                                    std::string_view kind, uint32_t minor) {
  const std::optional<uint32_t> number = MajorOf(host, kind);
  DeviceNode node{path, DeviceRootOf(host, driver) / fs::path(path).relative_path(), number.value_or(0), minor};
  const fs::path file = host.At(node.host_path);
  if (struct stat found{}; stat(file.c_str(), &found) == 0) {
    if (!S_ISCHR(found.st_mode)) return node;
    node.major = gnu_dev_major(found.st_rdev);
    node.minor = gnu_dev_minor(found.st_rdev);
    return node;
  }
  if (!number) return Fail(fmt::format("{} is missing, and the kernel has no {} device; load its module", path, kind));
  std::error_code ignored;
  fs::create_directories(file.parent_path(), ignored);
  // On the host, a capability node grants by being readable.
  const mode_t mode = kind == "nvidia-caps" ? 0400 : 0666;
  if ((mknod(file.c_str(), S_IFCHR | mode, gnu_dev_makedev(*number, minor)) != 0 && errno != EEXIST) ||
      chmod(file.c_str(), mode) != 0) {
    return Fail(fmt::format("{} is missing, and cannot be made: {}", node.host_path, std::strerror(errno)));
  }
  return node;
}

Result<> LoadUnifiedMemoryModule(const Host& host) {
  if (MajorOf(host, "nvidia-uvm") || !MajorOf(host, "nvidia")) return {};
  const Result<std::string> loaded = RunOnHost(host, {"modprobe", "nvidia-uvm"}, std::chrono::seconds(10));
  if (!loaded) return Fail("cannot load the nvidia-uvm module: " + loaded.error().message);
  return {};
}

Result<DriverFiles> FindDriverFiles(const Host& host, const fs::path& root, std::string_view version) {
  DriverFiles driver{.root = root};
  if (const Result<> added = AddLibraries(host, version, driver); !added) return std::unexpected(added.error());
  AddOtherFiles(host, version, driver);
  AddLoaderFiles(host, driver);
  std::vector<Result<DeviceNode>> nodes = {EnsureDeviceNode(host, driver, "/dev/nvidiactl", "nvidia", 255),
                                           EnsureDeviceNode(host, driver, "/dev/nvidia-uvm", "nvidia-uvm", 0),
                                           EnsureDeviceNode(host, driver, "/dev/nvidia-uvm-tools", "nvidia-uvm", 1)};
  if (host.Has(DeviceRootOf(host, driver) / "dev/nvidia-modeset")) {
    nodes.push_back(EnsureDeviceNode(host, driver, "/dev/nvidia-modeset", "nvidia", 254));
  }
  for (const Result<DeviceNode>& node : nodes) {
    if (!node) return std::unexpected(node.error());
    driver.control_nodes.push_back(*node);
  }
  return driver;
}

Result<DeviceNode> GpuDeviceNode(const Host& host, const DriverFiles& driver, int minor) {
  return EnsureDeviceNode(host, driver, fmt::format("/dev/nvidia{}", minor), "nvidia", minor);
}

std::vector<DeviceNode> GraphicsDeviceNodes(const Host& host, const std::string& pci_address) {
  std::vector<DeviceNode> nodes;
  for (const std::string& name : host.List(fs::path("/sys/bus/pci/devices") / pci_address / "drm")) {
    const std::string path = "/dev/dri/" + name;
    struct stat found{};
    if (stat(host.At(path).c_str(), &found) != 0 || !S_ISCHR(found.st_mode)) continue;
    nodes.push_back({path, path, gnu_dev_major(found.st_rdev), gnu_dev_minor(found.st_rdev)});
  }
  return nodes;
}

Result<> EnsureImexControlNode(const Host& host) {
  const auto minor = LookUpNumber(host, "driver/nvidia/capabilities/fabric-imex-mgmt", "DeviceFileMinor:");
  if (!minor) return {};
  const std::string path = fmt::format("/dev/nvidia-caps/nvidia-cap{}", *minor);
  const Result<DeviceNode> node = EnsureDeviceNode(host, DriverFiles(), path, "nvidia-caps", *minor);
  if (!node) return std::unexpected(node.error());
  return {};
}

Result<std::vector<DeviceNode>> MigDeviceNodes(const Host& host, const DriverFiles& driver, int gpu_minor,
                                               uint32_t gpu_instance, uint32_t compute_instance) {
  constexpr std::string_view kMinors = "driver/nvidia-caps/mig-minors";
  const std::string instance = fmt::format("gpu{}/gi{}", gpu_minor, gpu_instance);
  std::vector<DeviceNode> nodes;
  for (const std::string& name : {instance + "/access", fmt::format("{}/ci{}/access", instance, compute_instance)}) {
    const std::optional<uint32_t> minor = LookUpNumber(host, kMinors, name);
    if (!minor) return Fail(fmt::format("{} does not list {}", (host.proc_folder / kMinors).string(), name));
    const Result<DeviceNode> node =
        EnsureDeviceNode(host, driver, fmt::format("/dev/nvidia-caps/nvidia-cap{}", *minor), "nvidia-caps", *minor);
    if (!node) return std::unexpected(node.error());
    nodes.push_back(*node);
  }
  return nodes;
}

}  // namespace berth::agent
