#include "k8s/runtime/waiting.h"

namespace berth::live {
namespace {

struct Gathering {
  kube::Loop* loop = nullptr;
  std::vector<Result<>> results;
  size_t running = 0;
  Signal finished;
  kube::Handle finishing;
};

Task<> Gather(Attempt attempt, Gathering* gathering, size_t index) {
  Result<> result = co_await attempt;
  gathering->results[index] = std::move(result);
  // From the loop, because the task that waits destroys this one.
  if (--gathering->running == 0) {
    gathering->finishing = gathering->loop->Post([gathering] { gathering->finished.Fire(); });
  }
}

}  // namespace

Task<> Sleep(kube::Loop* loop, Duration span) {
  Signal due;
  const kube::Handle timer = loop->After(span, [&due] { due.Fire(); });
  co_await due.Wait();
}

Task<std::vector<Result<>>> All(kube::Loop* loop, std::vector<Attempt> attempts) {
  Gathering gathering;
  gathering.loop = loop;
  gathering.results.resize(attempts.size());
  gathering.running = attempts.size();
  TaskSet tasks;
  for (size_t i = 0; i < attempts.size(); ++i) tasks.Start(Gather(std::move(attempts[i]), &gathering, i));
  if (!tasks.empty()) co_await gathering.finished.Wait();
  co_return std::move(gathering.results);
}

Attempt AllOrError(kube::Loop* loop, std::vector<Attempt> attempts) {
  const std::vector<Result<>> results = co_await All(loop, std::move(attempts));
  for (const Result<>& result : results) {
    if (!result) co_return result;
  }
  co_return Result<>();
}

Attempt Turns::Take(std::string key, Attempt attempt) {
  Ticket ticket;
  std::list<Ticket*>& line = lines_[key];
  line.push_back(&ticket);
  if (line.front() != &ticket) co_await ticket.called.Wait();

  Result<> result = co_await attempt;

  line.pop_front();
  if (line.empty()) {
    lines_.erase(key);
  } else {
    Ticket* next = line.front();
    next->calling = loop_.Post([next] { next->called.Fire(); });
  }
  co_return result;
}

}  // namespace berth::live
