#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/result.h"
#include "k8s/client/config.h"
#include "k8s/client/exec_plugin.h"
#include "k8s/client/loop.h"

namespace berth::kube {

// Whom a connection trusts and what it presents, at one moment. Any part may be empty.
struct Secrets {
  std::string authority;
  std::string certificate;
  std::string key;
  // The value of the Authorization header.
  std::string authorization;

  bool operator==(const Secrets&) const = default;
};

// Keeps a configuration's secrets current, as files are rotated and a plugin's credentials expire.
class Credentials {
 public:
  using RunPlugin = std::function<Handle(const ExecPlugin&, std::function<void(Result<ExecCredential>)>)>;

  // `plugin_ended` is called from the loop, when Current has something new to say.
  Credentials(Loop& loop, Config config, RunPlugin run_plugin, std::function<void()> plugin_ended);
  Credentials(const Credentials&) = delete;
  Credentials& operator=(const Credentials&) = delete;

  // Must succeed once before Current is called. What cannot be read stays as it was.
  Result<> ReadFiles();

  // Null while the plugin runs, which this starts when needed. The pointer changes only when the secrets do.
  Result<std::shared_ptr<const Secrets>> Current();

  // The server did not accept `used`. If those are still current, files are read and the plugin is run again.
  void Rejected(const Secrets* used);
  // A connection could not be made, perhaps because a certificate was rotated. Files are read again.
  void Suspect();

 private:
  void Publish();
  void OnPluginEnd(Result<ExecCredential> result);

  Loop& loop_;
  Config config_;
  RunPlugin run_plugin_;
  std::function<void()> plugin_ended_;

  Secrets from_files_;
  Duration reread_at_{};
  bool unreadable_ = false;

  Result<ExecCredential> from_plugin_;
  // Instant::min() when the plugin is due to run.
  Instant plugin_valid_until_ = Instant::min();
  std::optional<Handle> running_;

  std::shared_ptr<const Secrets> current_;
};

}  // namespace berth::kube
