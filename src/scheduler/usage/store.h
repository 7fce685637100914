#pragma once

#include <functional>
#include <set>
#include <string>

#include "k8s/runtime/waiting.h"
#include "k8s/runtime/watches.h"
#include "k8s/runtime/write_queue.h"
#include "model/usage/retention.h"

namespace berth::usage {

// The stored records. Each write applies only to the version that it was made from, and goes first to the copy that
// tenants read, so that a crash between the two leaves nothing that the next leader does not write again.
class Store {
 public:
  // `listed` is called when `known` may have changed.
  Store(kube::Loop& loop, live::Watches& watches, live::WriteQueue& writes, std::function<void()> listed);
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;

  [[nodiscard]] bool known() const { return feed_.synced() || feed_.forbidden(); }
  [[nodiscard]] bool absent() const { return feed_.forbidden() || (feed_.synced() && !feed_.served()); }
  [[nodiscard]] bool current() const { return feed_.served() && feed_.current(); }
  // Writes are spaced by their size.
  [[nodiscard]] bool resting() const { return loop_.Elapsed() < rest_until_; }
  // False if the namespace has a record that cannot be read, such as a later berth's.
  [[nodiscard]] bool MayWrite(const std::string& ns) const;

  [[nodiscard]] const Records& records() const { return records_; }
  // With the number 0 if there is none.
  [[nodiscard]] Record Last(const std::string& ns) const;
  // The resourceVersion of the record, or empty if it is new.
  [[nodiscard]] std::string VersionOf(const Record& record) const;

  live::Attempt Write(Record record, std::string version);
  live::Attempt Remove(Record record, std::string version);

 private:
  void Put(api::Json object);
  void Erase(const std::string& name);
  live::Task<> WriteCopy(std::string ns, std::string name, std::string body);

  kube::Loop& loop_;
  live::WriteQueue& writes_;
  Records records_;
  // By name.
  StringTable<std::string> versions_;
  std::set<std::string> unreadable_;
  Duration rest_until_{};
  live::Feed& feed_;
};

}  // namespace berth::usage
