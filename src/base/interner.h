#pragma once

#include <functional>
#include <map>
#include <memory>

namespace berth {

// Gives equal keys the same value for as long as anyone holds it. Values may outlive the interner.
template <typename Key, typename Value>
class Interner {
 public:
  // A new value is constructed from the stored key, which it may go on referring to, and from `arguments`.
  template <typename Probe, typename... Arguments>
  std::shared_ptr<Value> Get(const Probe& key, Arguments&... arguments) {
    if (const auto found = table_->find(key); found != table_->end()) return found->second.lock();
    const auto entry = table_->try_emplace(Key(key)).first;
    std::shared_ptr<Value> value(new Value(entry->first, arguments...), [table = table_, entry](const Value* unused) {
      delete unused;
      table->erase(entry);
    });
    entry->second = value;
    return value;
  }

  template <typename Visit>
  void ForEach(Visit visit) const {
    for (const auto& [key, value] : *table_) visit(*value.lock());
  }

 private:
  using Table = std::map<Key, std::weak_ptr<Value>, std::less<>>;
  std::shared_ptr<Table> table_ = std::make_shared<Table>();
};

}  // namespace berth
