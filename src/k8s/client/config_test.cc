#include "k8s/client/config.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "base/text.h"
#include "k8s/client/credentials.h"
#include "k8s/client/fake.h"
#include "k8s/client/url.h"

namespace berth::kube {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

class ConfigTest : public testing::Test {
 protected:
  ConfigTest() {
    EXPECT_NE(mkdtemp(folder_.data()), nullptr);
    source_.environment = {{"HOME", folder_}};
    source_.service_account_folder = folder_ + "/account";
  }
  ~ConfigTest() override { std::filesystem::remove_all(folder_); }

  std::string Write(std::string_view name, std::string_view text) {
    const std::filesystem::path path = std::filesystem::path(folder_) / name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text;
    return path;
  }
  static std::string Simple(std::string_view cluster, std::string_view user = "") {
    return fmt::format(
        "current-context: c\ncontexts: [{{name: c, context: {{cluster: k, user: u}}}}]\n"
        "clusters: [{{name: k, cluster: {{{}}}}}]\nusers: [{{name: u, user: {{{}}}}}]\n",
        cluster, user);
  }
  Config Load() {
    const Result<Config> config = LoadConfig(source_);
    EXPECT_TRUE(config) << config.error().message;
    return config.value_or(Config{});
  }
  std::string Failure() {
    const Result<Config> config = LoadConfig(source_);
    return config ? "loaded" : config.error().message;
  }

  std::string folder_ = testing::TempDir() + "berth-XXXXXX";
  ConfigSource source_;
};

TEST_F(ConfigTest, SourcesGoInKubectlsOrder) {
  EXPECT_THAT(Failure(), HasSubstr("no cluster is configured"));
  source_.environment.insert({{"KUBERNETES_SERVICE_HOST", "fd00::1"}, {"KUBERNETES_SERVICE_PORT", "443"}});
  EXPECT_THAT(Failure(), HasSubstr("no service account token"));
  Write("account/token", "t");
  Write("account/namespace", "team\n");
  EXPECT_EQ(Load().server, "https://[fd00::1]:443");
  EXPECT_EQ(Load().ns, "team");
  Write(".kube/config", Simple("server: home.test"));
  EXPECT_EQ(Load().server, "https://home.test:443");
  source_.environment["KUBECONFIG"] = Write("listed", Simple("server: 'https://listed.test:1/prefix/'"));
  EXPECT_EQ(Load().server, "https://listed.test:1/prefix");
  source_.kubeconfig = Write("flag", "");
  EXPECT_THAT(Failure(), HasSubstr("flag: current-context is not set"));
  source_.kubeconfig = folder_ + "/absent";
  EXPECT_THAT(Failure(), HasSubstr("absent: No such file"));
}

TEST_F(ConfigTest, AMisspeltFieldIsNamedAndPassedOver) {
  source_.kubeconfig = Write("flag", Simple("server: a.test, extensions: []", "tokn: t"));
  testing::internal::CaptureStderr();
  EXPECT_EQ(Load().token, "");
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              testing::EndsWith("flag:4: users[0].user.tokn: unknown field; did you mean \"token\"?\n"));
}

TEST_F(ConfigTest, TheFirstFileWinsAndPathsAreRelativeToTheirOwn) {
  const std::string first = Write("a/config", R"(
current-context: mine
contexts: [{name: mine, context: {cluster: k, user: u, namespace: team}}]
users:
- {name: u, user: {tokenFile: token, client-certificate-data: Y2VydA==, client-key: /key, as: bob, as-groups: [dev]}}
- {name: unused, user: {auth-provider: {name: gcp}}}
)");
  const std::string second = Write("b/config", Simple("server: b.test, certificate-authority: ca", "token: shadowed"));
  source_.environment["KUBECONFIG"] = fmt::format(":{}:{}/absent:{}", first, folder_, second);
  const Config config = Load();
  EXPECT_EQ(config.ns, "team");
  EXPECT_EQ(config.token, "");
  EXPECT_EQ(config.token_file, folder_ + "/a/token");
  EXPECT_EQ(config.authority.file, folder_ + "/b/ca");
  EXPECT_EQ(config.certificate.data, "cert");
  EXPECT_EQ(config.key.file, "/key");
  EXPECT_THAT(config.impersonate.groups, ElementsAre("dev"));

  source_.context = "c";
  source_.impersonate.user = "eve";
  EXPECT_EQ(Load().ns, "default");
  EXPECT_EQ(Load().impersonate.user, "eve");
  source_.context = "other";
  EXPECT_THAT(Failure(), HasSubstr("there is no context \"other\""));
}

TEST_F(ConfigTest, MistakesNameTheirLineAndField) {
  const std::string server = "server: a.test";
  for (const auto& [text, expected] : std::vector<std::pair<std::string, std::string>>{
           {"users: [", "invalid YAML"},
           {"kind: Pod", "config:1: kind: must be Config"},
           {"current-context: c\ncontexts: [{name: c, context: {cluster: x}}]", "there is no cluster \"x\""},
           {Simple(""), "config:3: clusters[0].cluster.server: must have the form"},
           {Simple("server: 'file:///etc'"), "server: must have the form"},
           {Simple("server: 'a.test:99999'"), "server: must have the form"},
           {Simple(server + ", certificate-authority-data: '*'"), "is not base64"},
           {Simple(server + ", certificate-authority-data: eA==, certificate-authority: f"),
            "cannot be given together"},
           {Simple(server + ", certificate-authority: f, insecure-skip-tls-verify: true"), "cannot be set together"},
           {Simple(server + ", proxy-url: 'ftp://p.test'"), "proxy-url: must start with"},
           {Simple(server, "auth-provider: {name: oidc}"), "config:4: users[0].user.auth-provider: the \"oidc\""},
           {Simple(server, "client-certificate: c"), "client-key: is required"},
           {Simple(server, R"(token: "a\nb")"), "token: has a control character"},
           {Simple(server, "token: t, username: bob"), "username: cannot be given together"},
           {Simple(server, "as-groups: [g]"), "needs a user"},
           {Simple(server, "exec: {command: c, apiVersion: client.authentication.k8s.io/v1alpha1}"),
            "apiVersion: must"},
       }) {
    source_.kubeconfig = Write("config", text);
    EXPECT_THAT(Failure(), HasSubstr(expected));
  }
}

TEST_F(ConfigTest, CredentialsAreNotSentInTheClear) {
  source_.kubeconfig = Write("config", Simple("server: 'http://a.test'", "token: secret"));
  EXPECT_EQ(Load().token, "");
}

TEST_F(ConfigTest, ATokenFileIsReadAgainAndOutlivesItsLoss) {
  FakeLoop loop;
  Credentials credentials(loop, {.token_file = Write("token", "one\n")}, nullptr, nullptr);
  ASSERT_TRUE(credentials.ReadFiles());
  const auto first = *credentials.Current();
  Write("token", "two");
  loop.Advance(49s);
  EXPECT_EQ((*credentials.Current())->authorization, "Bearer one");
  loop.Advance(1s);
  const auto second = *credentials.Current();
  EXPECT_EQ(second->authorization, "Bearer two");
  Write("token", "");
  credentials.Rejected(second.get());
  EXPECT_EQ(*credentials.Current(), second);
  Write("token", "three");
  credentials.Rejected(first.get());
  EXPECT_EQ(*credentials.Current(), second);
  credentials.Rejected(second.get());
  EXPECT_EQ((*credentials.Current())->authorization, "Bearer three");
}

TEST(Credentials, APluginRunsOnceUntilExpiryOrRejection) {
  FakeLoop loop;
  int runs = 0;
  bool works = true;
  const auto run = [&](const ExecPlugin&, const std::function<void(Result<ExecCredential>)>& done) {
    return loop.After(3s, [&, done, token = std::to_string(++runs)] {
      done(works ? Result<ExecCredential>({.token = token, .expires = loop.Now() + 1h}) : Fail("broken"));
    });
  };
  Credentials credentials(loop, {.exec = ExecPlugin{}}, run, [] {});
  ASSERT_TRUE(credentials.ReadFiles());
  const auto after = [&](Duration delay) -> std::string {
    loop.Advance(delay);
    const auto secrets = credentials.Current();
    if (!secrets) return secrets.error().message;
    return *secrets ? (*secrets)->authorization : "running";
  };
  EXPECT_EQ(after(0s), "running");
  EXPECT_EQ(after(1s), "running");
  EXPECT_EQ(after(59min), "Bearer 1");
  EXPECT_EQ(after(2min), "running");
  EXPECT_EQ(after(3s), "Bearer 2");
  works = false;
  credentials.Rejected(credentials.Current()->get());
  EXPECT_EQ(after(0s), "running");
  EXPECT_EQ(after(3s), "broken");
  works = true;
  EXPECT_EQ(after(1s), "running");
  EXPECT_EQ(after(3s), "Bearer 4");
}

TEST(Proxy, ExemptionsFollowKubectl) {
  struct Case {
    const char* server;
    const char* no_proxy;
    bool direct;
  };
  for (const Case& each : std::vector<Case>{{"a.test", "", false},
                                            {"a.test", "*", true},
                                            {"a.test", "x, A.TEST", true},
                                            {"b.a.test", "a.test", true},
                                            {"ba.test", "a.test", false},
                                            {"a.test", ".a.test", false},
                                            {"b.a.test", "*.a.test", true},
                                            {"a.test:1", "a.test:1", true},
                                            {"a.test:1", "a.test:2", false},
                                            {"10.96.0.1", "10.96.0.0/12", true},
                                            {"10.112.0.1", "10.96.0.0/12", false},
                                            {"10.0.0.1", "0.0.1,10.0.0.1/99", false},
                                            {"[fd00::1]:1", "fd00::/8", true},
                                            {"[fd00::1]:1", "[fd00:0::1]:1", true},
                                            {"localhost", "", true},
                                            {"127.0.0.2", "", true}}) {
    const StringMap<std::string> environment = {{"https_proxy", "p"}, {"HTTP_PROXY", "q"}, {"NO_PROXY", each.no_proxy}};
    EXPECT_EQ(ProxyFromEnvironment(*Url::Parse(each.server), environment), each.direct ? "" : "p")
        << each.server << " with " << each.no_proxy;
  }
}

TEST(Base64, GoesBothWays) {
  for (const auto& [bytes, text] :
       StringMap<std::string>{{"", ""}, {"f", "Zg=="}, {"fo", "Zm8="}, {"\xff\xfe\xfd", "//79"}}) {
    EXPECT_EQ(ToBase64(bytes), text);
    EXPECT_EQ(FromBase64(" " + text + "\n"), bytes);
  }
}

}  // namespace
}  // namespace berth::kube
