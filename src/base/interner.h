#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <utility>

namespace berth {

// Keeps one Value for each distinct Key, for as long as anyone holds it. A Value is an aggregate that begins with
// `const Key& key` and `uint64_t serial`; serials count up in order of creation. The interner must outlive its values.
template <typename Key, typename Value>
class Interner {
 public:
  std::shared_ptr<Value> Get(Key key) {
    const auto [entry, added] = values_.try_emplace(std::move(key));
    if (!added) return entry->second.lock();
    std::shared_ptr<Value> value(new Value{.key = entry->first, .serial = ++serial_}, [this, at = entry](Value* old) {
      delete old;
      values_.erase(at);
    });
    entry->second = value;
    return value;
  }

 private:
  std::map<Key, std::weak_ptr<Value>> values_;
  uint64_t serial_ = 0;
};

}  // namespace berth
