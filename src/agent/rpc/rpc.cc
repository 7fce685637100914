// The one file that includes gRPC, whose headers are slow to compile.
#include "agent/rpc/rpc.h"

#include <fmt/format.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <chrono>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "agent/rpc/mailbox.h"

namespace berth::rpc {
namespace {

constexpr auto kTimeToFlush = std::chrono::milliseconds(200);

grpc::ByteBuffer ToBuffer(const std::string& bytes) {
  const grpc::Slice slice(bytes);
  return {&slice, 1};
}

std::string ToBytes(const grpc::ByteBuffer& buffer) {
  std::vector<grpc::Slice> slices;
  std::string bytes;
  if (!buffer.Dump(&slices).ok()) return bytes;
  for (const grpc::Slice& slice : slices) bytes.append(slice.begin(), slice.end());
  return bytes;
}

// Without this, gRPC starts and ends its threads with each call that nothing else overlaps.
void KeepLibraryRunning() {
  static std::once_flag once;
  std::call_once(once, grpc_init);
}

Result<std::string> AskAndWait(grpc::ClientContext& context, const std::string& socket, const std::string& method,
                               const std::string& request) {
  grpc::ChannelArguments arguments;
  // A shared connection would remember that the socket was missing, and refuse calls for a while.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetMaxReceiveMessageSize(-1);
  grpc::GenericStub stub(grpc::CreateCustomChannel("unix:" + socket, grpc::InsecureChannelCredentials(), arguments));
  grpc::CompletionQueue queue;
  grpc::ByteBuffer reply;
  grpc::Status status;
  const auto reader = stub.PrepareUnaryCall(&context, method, ToBuffer(request), &queue);
  reader->StartCall();
  reader->Finish(&reply, &status, &status);
  void* tag = nullptr;
  bool ok = false;
  queue.Next(&tag, &ok);
  queue.Shutdown();
  while (queue.Next(&tag, &ok)) {
  }
  if (!status.ok()) return Fail(fmt::format("{}: {}", socket, status.error_message()));
  return ToBytes(reply);
}

struct Question {
  explicit Question(kube::EventLoop& loop) : mailbox(loop) {}
  ~Question() {
    context.TryCancel();
    thread.join();
  }

  Mailbox mailbox;
  grpc::ClientContext context;
  std::thread thread;
};

// Reads one request, then writes what it is given, a message at a time. Both gRPC's threads and the loop's call it.
class Exchange final : public grpc::ServerGenericBidiReactor, public Call {
 public:
  // It keeps itself alive until gRPC is done with it.
  static Exchange* Begin(Mailbox& mailbox, const Method* method) {
    const auto exchange = std::make_shared<Exchange>(mailbox, method);
    exchange->self_ = exchange;
    if (method == nullptr) {
      exchange->End({grpc::StatusCode::UNIMPLEMENTED, "no such method"});
    } else {
      exchange->StartRead(&exchange->request_);
    }
    return exchange.get();
  }

  Exchange(Mailbox& mailbox, const Method* method) : mailbox_(mailbox), method_(method) {}

  void Send(const std::string& message) override {
    std::unique_lock lock(mutex_);
    if (ending_) return;
    outbox_.push_back(ToBuffer(message));
    Advance(std::move(lock));
  }
  void Reply(const std::string& message) override {
    Send(message);
    End(grpc::Status::OK);
  }
  void Refuse(const std::string& why) override { End({grpc::StatusCode::UNKNOWN, why}); }
  [[nodiscard]] bool closed() const override {
    const std::lock_guard lock(mutex_);
    return ending_.has_value();
  }
  void OnClosed(kube::Loop::Task task) override {
    const std::lock_guard lock(mutex_);
    if (done_) return mailbox_.Post(std::move(task));
    on_closed_ = std::move(task);
  }

 private:
  void OnReadDone(bool ok) override {
    if (!ok) return End({grpc::StatusCode::INVALID_ARGUMENT, "no request"});
    mailbox_.Post([method = method_, request = ToBytes(request_), call = self_] { (*method)(request, call); });
  }
  void OnWriteDone(bool ok) override {
    std::unique_lock lock(mutex_);
    writing_ = false;
    outbox_.pop_front();
    if (!ok) {
      outbox_.clear();
      ending_ = grpc::Status::CANCELLED;
    }
    Advance(std::move(lock));
  }
  void OnCancel() override { End(grpc::Status::CANCELLED); }
  void OnDone() override {
    const auto last_use = std::move(self_);
    const std::lock_guard lock(mutex_);
    done_ = true;
    if (on_closed_) mailbox_.Post(std::move(on_closed_));
  }

  void End(const grpc::Status& status) {
    std::unique_lock lock(mutex_);
    if (!ending_) ending_ = status;
    Advance(std::move(lock));
  }

  // gRPC may call back from within, so it is called without the lock.
  void Advance(std::unique_lock<std::mutex> lock) {
    if (writing_ || finished_) return;
    if (!outbox_.empty()) {
      writing_ = true;
      const grpc::ByteBuffer* next = &outbox_.front();
      lock.unlock();
      StartWrite(next);
    } else if (ending_) {
      finished_ = true;
      const grpc::Status status = *ending_;
      lock.unlock();
      Finish(status);
    }
  }

  Mailbox& mailbox_;
  const Method* method_;
  std::shared_ptr<Exchange> self_;
  grpc::ByteBuffer request_;

  mutable std::mutex mutex_;
  std::deque<grpc::ByteBuffer> outbox_;
  std::optional<grpc::Status> ending_;
  bool writing_ = false;
  bool finished_ = false;
  bool done_ = false;
  kube::Loop::Task on_closed_;
};

class Listener final : public Server, grpc::CallbackGenericService {
 public:
  Listener(kube::EventLoop& loop, StringMap<Method> methods) : methods_(std::move(methods)), mailbox_(loop) {}
  ~Listener() override {
    if (server_) server_->Shutdown(std::chrono::system_clock::now() + kTimeToFlush);
  }

  bool Start(const std::string& socket) {
    grpc::ServerBuilder builder;
    builder.AddListeningPort("unix:" + socket, grpc::InsecureServerCredentials());
    builder.RegisterCallbackGenericService(this);
    server_ = builder.BuildAndStart();
    return server_ != nullptr;
  }

 private:
  grpc::ServerGenericBidiReactor* CreateReactor(grpc::GenericCallbackServerContext* context) override {
    const auto method = methods_.find(context->method());
    return Exchange::Begin(mailbox_, method == methods_.end() ? nullptr : &method->second);
  }

  const StringMap<Method> methods_;
  Mailbox mailbox_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

kube::Handle Ask(kube::EventLoop& loop, const std::filesystem::path& socket, const std::string& method,
                 const std::string& request, Duration timeout, std::function<void(Result<std::string>)> on_reply) {
  KeepLibraryRunning();
  const auto question = std::make_shared<Question>(loop);
  question->context.set_deadline(std::chrono::system_clock::now() + timeout);
  question->thread = std::thread([&asked = *question, socket, method, request, on_reply = std::move(on_reply)] {
    asked.mailbox.Post([on_reply, reply = AskAndWait(asked.context, socket, method, request)] { on_reply(reply); });
  });
  return kube::Handle([owner = question]() mutable { owner.reset(); });
}

Result<std::unique_ptr<Server>> Server::Listen(kube::EventLoop& loop, const std::filesystem::path& socket,
                                               StringMap<Method> methods) {
  if (socket.native().size() > kLongestSocketPath) {
    return Fail(fmt::format("{}: a socket's path may be at most {} bytes long", socket.native(), kLongestSocketPath));
  }
  std::error_code error;
  std::filesystem::create_directories(socket.parent_path(), error);
  if (error) return Fail(fmt::format("{}: {}", socket.parent_path().native(), error.message()));
  KeepLibraryRunning();
  auto listener = std::make_unique<Listener>(loop, std::move(methods));
  if (!listener->Start(socket)) return Fail(fmt::format("{}: cannot listen there", socket.native()));
  return listener;
}

}  // namespace berth::rpc
