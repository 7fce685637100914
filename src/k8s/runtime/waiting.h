#pragma once

#include <list>
#include <string>
#include <vector>

#include "base/result.h"
#include "base/string_map.h"
#include "k8s/client/loop.h"
#include "k8s/runtime/task.h"

// Ways for a task to wait for time, or for other tasks.
namespace berth::live {

// Work that succeeds or says why not.
using Attempt = Task<Result<>>;

Task<> Sleep(kube::Loop* loop, Duration span);

// Runs the attempts side by side, each to its end. The results are in their order.
Task<std::vector<Result<>>> All(kube::Loop* loop, std::vector<Attempt> attempts);

// As above, and gives the first failure.
Attempt AllOrError(kube::Loop* loop, std::vector<Attempt> attempts);

// Lets the attempts on one key run one at a time, in the order of their arrival.
class Turns {
 public:
  explicit Turns(kube::Loop& loop) : loop_(loop) {}

  Attempt Take(std::string key, Attempt attempt);

 private:
  struct Ticket {
    Signal called;
    kube::Handle calling;
  };

  kube::Loop& loop_;
  // The first of each line is running.
  StringTable<std::list<Ticket*>> lines_;
};

}  // namespace berth::live
