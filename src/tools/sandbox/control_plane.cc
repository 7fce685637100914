#include "tools/sandbox/control_plane.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <cstdlib>
#include <memory>
#include <nlohmann/json.hpp>
#include <sstream>

#include "k8s/api/encode.h"
#include "tools/sandbox/contents.h"

namespace berth::sandbox {
namespace {

constexpr std::string_view kKubernetesVersion = "1.34.3";
constexpr int kOldestMinor = 32;

// Names in the state folder, in which every program runs.
constexpr std::string_view kSigningKey = "service-accounts.key";
constexpr std::string_view kTokens = "tokens.csv";
constexpr std::string_view kSchedulerConfig = "scheduler.yaml";
// etcd asks nobody for credentials, so it gets sockets that other users cannot reach. It wants HOST:PORT as their
// names.
constexpr std::string_view kEtcdClients = "unix://etcd-clients:0";
constexpr std::string_view kEtcdPeers = "unix://etcd-peers:0";

std::filesystem::path InstallPrefix() {
  return UserFolder("XDG_CACHE_HOME", ".cache") / fmt::format("berth/kubernetes-{}", kKubernetesVersion);
}

// From what it prints for --version: "Kubernetes v1.33.4".
Result<int> MinorVersionOf(const std::filesystem::path& program) {
  Result<Pipe> pipe = MakePipe();
  if (!pipe) return std::unexpected(pipe.error());
  const Result<Process> process = Process::Start({.words = {program, "--version"}, .output = pipe->writer.get()});
  if (!process) return Fail(fmt::format("cannot run {}: {}", program.string(), process.error().message));
  pipe->writer.Close();
  const std::string text = pipe->reader.ReadAll();
  constexpr std::string_view kMajor = "v1.";
  // A build that does not say is taken to be recent.
  int minor = kDraStableSince;
  if (const size_t at = text.find(kMajor); at != std::string::npos) {
    std::from_chars(text.data() + at + kMajor.size(), text.data() + text.size(), minor);
  }
  if (minor >= kOldestMinor) return minor;
  return Fail(fmt::format("{} is of Kubernetes 1.{}, and the sandbox needs 1.{} or later", program.string(), minor,
                          kOldestMinor));
}

// An unknown gate stops a program from starting.
std::string FeatureGatesFlag(int minor) {
  if (minor >= kDraStableSince) {
    return "--feature-gates=DRAConsumableCapacity=true,DRADeviceTaints=true,DRAExtendedResource=true,"
           "DRAPartitionableDevices=true";
  }
  return fmt::format(
      "--feature-gates=DynamicResourceAllocation=true,DRAAdminAccess=true{}",
      minor == kOldestMinor ? "" : ",DRADeviceTaints=true,DRAPartitionableDevices=true,DRAPrioritizedList=true");
}

std::string RuntimeConfigFlag(int minor) {
  std::string flag = "--runtime-config=resource.k8s.io/v1alpha3=true";
  if (minor < kDraStableSince) flag += ",resource.k8s.io/v1beta1=true";
  if (minor < kDraStableSince && minor > kOldestMinor) flag += ",resource.k8s.io/v1beta2=true";
  return flag;
}

Result<int> FreeLoopbackPort() {
  const Descriptor listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {.s_addr = htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (!listener || bind(listener.get(), generic, size) != 0 || getsockname(listener.get(), generic, &size) != 0) {
    return SystemFailure("cannot listen on 127.0.0.1");
  }
  return ntohs(address.sin_port);
}

Result<std::string> NewToken() {
  std::array<unsigned char, 24> bytes{};
  if (RAND_bytes(bytes.data(), bytes.size()) != 1) return Fail("cannot make a random token");
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

Result<std::string> NewSigningKey() {
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"),
                                                                EVP_PKEY_free);
  const std::unique_ptr<BIO, decltype(&BIO_free)> pem(BIO_new(BIO_s_mem()), BIO_free);
  if (!key || !pem ||
      PEM_write_bio_PrivateKey_traditional(pem.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr) != 1) {
    return Fail("cannot make a key for service accounts");
  }
  char* text = nullptr;
  const auto size = static_cast<size_t>(BIO_get_mem_data(pem.get(), &text));
  return std::string(text, size);
}

std::string KubeconfigText(const kube::Config& access) {
  return fmt::format(R"(apiVersion: v1
kind: Config
current-context: berth-sandbox
contexts:
  - name: berth-sandbox
    context:
      cluster: berth-sandbox
      user: berth-sandbox
      namespace: "{}"
clusters:
  - name: berth-sandbox
    cluster:
      server: {}
      certificate-authority: {}
users:
  - name: berth-sandbox
    user:
      token: "{}"
)",
                     access.ns, access.server, api::Quote(access.authority.file), access.token);
}

std::string SchedulerConfigText(const Settings& settings) {
  nlohmann::json config = nlohmann::json::parse(settings.config, nullptr, false);
  if (!config.is_object()) config = nlohmann::json::object();
  // There is no kube-scheduler, so berth takes its pods too.
  if (config["schedulerNames"].is_null()) config["schedulerNames"] = {"berth", "volcano", "default-scheduler"};
  return config.dump(2) + "\n";
}

std::vector<std::string> EtcdWords(const Programs& programs) {
  return {programs.etcd,
          "--data-dir=etcd",
          fmt::format("--listen-client-urls={}", kEtcdClients),
          fmt::format("--advertise-client-urls={}", kEtcdClients),
          fmt::format("--listen-peer-urls={}", kEtcdPeers),
          fmt::format("--initial-advertise-peer-urls={}", kEtcdPeers),
          fmt::format("--initial-cluster=default={}", kEtcdPeers),
          "--unsafe-no-fsync",
          "--log-level=warn"};
}

std::vector<std::string> ApiServerWords(const Programs& programs, int port) {
  return {programs.api_server, fmt::format("--etcd-servers={}", kEtcdClients), "--bind-address=127.0.0.1",
          fmt::format("--secure-port={}", port), "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
          "--cert-dir=certs", "--authorization-mode=RBAC", fmt::format("--token-auth-file={}", kTokens),
          "--service-account-issuer=https://kubernetes.default.svc",
          fmt::format("--service-account-key-file={}", kSigningKey),
          fmt::format("--service-account-signing-key-file={}", kSigningKey), "--service-cluster-ip-range=10.96.0.0/16",
          // Pods that run nothing need no token, and no controller would lift the not-ready taint from a new node.
          "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition", RuntimeConfigFlag(programs.minor),
          FeatureGatesFlag(programs.minor)};
}

std::vector<std::string> ControllerManagerWords(const Programs& programs) {
  return {programs.controller_manager, "--kubeconfig=kubeconfig", "--secure-port=0", "--leader-elect=false",
          // Without that controller, nodes stay Ready with no heartbeats.
          "--controllers=*,-node-lifecycle-controller", "--kube-api-qps=500", "--kube-api-burst=1000",
          fmt::format("--service-account-private-key-file={}", kSigningKey),
          // It would otherwise make this folder under /usr.
          "--flex-volume-plugin-dir=volume-plugins", FeatureGatesFlag(programs.minor)};
}

std::vector<std::string> SchedulerWords(const Programs& programs, int port) {
  return {programs.berth, "scheduler", "--kubeconfig=kubeconfig", fmt::format("--listen=127.0.0.1:{}", port),
          fmt::format("--config={}", kSchedulerConfig)};
}

}  // namespace

std::filesystem::path FindProgram(std::string_view name) {
  std::vector<std::filesystem::path> folders;
  for (const char* variable : {"KUBEBUILDER_ASSETS", "PATH"}) {
    const char* value = std::getenv(variable);
    std::istringstream list(value == nullptr ? "" : value);
    for (std::string folder; std::getline(list, folder, ':');) folders.emplace_back(folder);
  }
  if (InstallPrefix().is_absolute()) folders.push_back(InstallPrefix() / "bin");

  for (const std::filesystem::path& folder : folders) {
    const std::filesystem::path file = folder / name;
    if (!folder.empty() && access(file.c_str(), X_OK) == 0 && is_regular_file(file)) return absolute(file);
  }
  return {};
}

Result<Programs> FindPrograms() {
  std::vector<std::string_view> missing;
  const auto find = [&](std::string_view name) {
    std::filesystem::path file = FindProgram(name);
    if (file.empty()) missing.push_back(name);
    return file;
  };
  Programs programs{.etcd = find("etcd"),
                    .api_server = find("kube-apiserver"),
                    .controller_manager = find("kube-controller-manager"),
                    .berth = std::filesystem::read_symlink("/proc/self/exe")};
  if (missing.empty()) {
    const Result<int> minor = MinorVersionOf(programs.api_server);
    if (!minor) return std::unexpected(minor.error());
    programs.minor = *minor;
    return programs;
  }
  return Fail(
      fmt::format("cannot find {0} in KUBEBUILDER_ASSETS or on PATH. To install them: micromamba create -p {1} "
                  "-c conda-forge etcd kubernetes-server={2} kubernetes-client={2}",
                  fmt::join(missing, ", "), InstallPrefix().string(), kKubernetesVersion));
}

Result<ControlPlane> ConfigureControlPlane(const Settings& settings, const Programs& programs, const Folder& folder) {
  const Result<int> port = FreeLoopbackPort();
  if (!port) return std::unexpected(port.error());
  Result<int> web_port = FreeLoopbackPort();
  while (web_port && *web_port == *port) web_port = FreeLoopbackPort();
  if (!web_port) return std::unexpected(web_port.error());
  const Result<std::string> token = NewToken();
  if (!token) return std::unexpected(token.error());
  const Result<std::string> key = NewSigningKey();
  if (!key) return std::unexpected(key.error());

  const auto command = [&](std::string_view name, std::vector<std::string> words) {
    return Command{.words = std::move(words), .working_folder = folder.state(), .log = folder.log(name)};
  };
  ControlPlane plane{.etcd = command("etcd", EtcdWords(programs)),
                     .api_server = command("kube-apiserver", ApiServerWords(programs, *port)),
                     .controller_manager = command("kube-controller-manager", ControllerManagerWords(programs)),
                     .scheduler = command("scheduler", SchedulerWords(programs, *web_port)),
                     .kubeconfig = folder.state() / "kubeconfig",
                     .dashboard = fmt::format("http://127.0.0.1:{}", *web_port)};
  plane.access.server = fmt::format("https://127.0.0.1:{}", *port);
  plane.access.authority.file = folder.state() / "certs/apiserver.crt";
  plane.access.token = *token;

  std::vector<std::pair<std::filesystem::path, std::string>> files = {
      {folder.state() / kSigningKey, *key},
      {folder.state() / kSchedulerConfig, SchedulerConfigText(settings)},
      {plane.kubeconfig, KubeconfigText(plane.access)}};
  std::string tokens = *token + ",admin,admin,system:masters\n";
  for (const Tenant& tenant : settings.tenants) {
    const Result<std::string> own = NewToken();
    if (!own) return std::unexpected(own.error());
    tokens += fmt::format("{0},{1},tenant-{1}\n", *own, tenant.user);
    kube::Config access = plane.access;
    access.token = *own;
    access.ns = tenant.ns;
    files.emplace_back(folder.tenants() / tenant.user, KubeconfigText(access));
  }
  files.emplace_back(folder.state() / kTokens, tokens);
  for (const auto& [path, text] : files) {
    if (auto written = WritePrivateFile(path, text); !written) return std::unexpected(written.error());
  }
  return plane;
}

}  // namespace berth::sandbox
