#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "model/tuning/yaml_output.h"
#include "tools/cli/commands.h"
#include "tools/cmdline/json_output.h"
#include "tools/cmdline/kube_flags.h"
#include "tools/cmdline/report.h"
#include "tools/cmdline/table.h"
#include "tools/jobs/steer.h"
#include "tools/jobs/submission.h"
#include "tools/why/consult.h"

namespace berth::cli {
namespace {

using nlohmann::json;
using workloads::Submission;

struct SubmitOptions {
  cmdline::KubeFlags kube;
  Submission job;
  int nodes = 1;
  int gpus = 1;
  std::string cpus;
  std::string memory;
  std::string time;
  std::vector<std::string> environment;
  bool dry_run = false;
  std::string output = "text";
};

// The job's Service has its name, and its pods' host names have 63 characters at most.
Result<> CheckName(const std::string& name, int nodes) {
  const size_t longest = 63 - fmt::format("-worker-{}", std::max(nodes - 2, 0)).size();
  const bool valid = !name.empty() && name.size() <= longest && name.front() >= 'a' && name.back() != '-' &&
                     name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string::npos;
  if (valid) return {};
  return Fail(
      fmt::format("\"{}\" cannot name a job: use up to {} lower-case letters, digits and dashes, from a letter to a "
                  "letter or digit",
                  name, longest));
}

Result<Duration> ReadRunTime(std::string_view text) {
  const std::optional<int64_t> days =
      text.ends_with('d') ? ParseWholeNumber(text.substr(0, text.size() - 1)) : std::nullopt;
  Result<Duration> span = days && *days < 100'000 ? Result<Duration>(std::chrono::days(*days)) : ParseDuration(text);
  if (span && *span >= std::chrono::seconds(1)) return span;
  return Fail(fmt::format("--time: \"{}\" is not a length of time such as 90m, 4h or 2d", text));
}

Result<Submission> ReadSubmission(const SubmitOptions& options) {
  Submission job = options.job;
  job.size.pods = options.nodes;
  job.size.gpus = options.gpus;
  if (const Result<> named = CheckName(job.name, options.nodes); !named) return std::unexpected(named.error());
  if (job.size.gpus == 0 && !job.size.model.empty()) return Fail("--model needs --gpus of 1 or more");
  for (const auto& [flag, name, text] :
       {std::tuple("--cpus", "cpu", options.cpus), std::tuple("--memory", "memory", options.memory)}) {
    if (text.empty()) continue;
    const Result<Quantity> amount = Quantity::Parse(text);
    if (!amount || !amount->positive())
      return Fail(fmt::format("{}: \"{}\" is not an amount such as 8 or 64Gi", flag, text));
    job.size.requests[name] = *amount;
  }
  if (!options.time.empty()) {
    const Result<Duration> span = ReadRunTime(options.time);
    if (!span) return std::unexpected(span.error());
    job.size.run_time = *span;
  }
  for (const std::string& pair : options.environment) {
    const size_t equals = pair.find('=');
    if (equals == 0 || equals == std::string::npos) return Fail(fmt::format("--env: \"{}\" is not NAME=VALUE", pair));
    job.environment.emplace_back(pair.substr(0, equals), pair.substr(equals + 1));
  }
  return job;
}

// Empty for a service account, whose jobs count to the namespace.
std::string WhoAmI(kube::Client& client) {
  const kube::Reply reply =
      client.Call({.method = kube::Method::kPost,
                   .path = kube::Resource{"authentication.k8s.io/v1", "selfsubjectreviews"}.Path(),
                   .body = R"({"apiVersion":"authentication.k8s.io/v1","kind":"SelfSubjectReview"})"});
  api::JsonParser parser;
  const std::string name =
      reply.ok() ? parser.Parse(reply.body).value_or(api::Json())["status"]["userInfo"]["username"].String() : "";
  return name.starts_with("system:") ? "" : name;
}

Result<core::Quote> QuoteFor(kube::Client& client, const Submission& job) {
  const core::Proposal& size = job.size;
  const Result<inquiry::Reply> reply = inspect::Consult(client, {.ns = size.ns, .proposal = size});
  if (!reply && !size.model.empty()) return Fail("cannot tell which nodes have that model: " + reply.error().message);
  if (!reply) cmdline::ReportWarning("the queue and the size are not checked, since " + reply.error().message);
  core::Quote quote =
      reply && reply->quote ? *reply->quote : core::Quote{.scheduler_name = "berth", .queue = size.queue};
  if (!quote.refusal.empty()) return Fail(quote.refusal);
  if (!size.model.empty() && quote.labels.empty()) {
    return Fail(fmt::format("--model: no node has a GPU of the model {}{}{}", size.model,
                            quote.models.empty() ? "" : "; there are ", fmt::join(quote.models, ", ")));
  }
  if (quote.resource.empty() && quote.device_class.empty()) quote.resource = "nvidia.com/gpu";
  return quote;
}

std::string DescribeStart(const core::Quote& quote) {
  if (!quote.obstacle.empty()) return "never, as things are: " + quote.obstacle;
  if (quote.starts_now) return "now";
  return quote.estimated_start ? FormatTime(*quote.estimated_start) : "unknown";
}

// Returns the object as it is stored.
Result<json> Create(kube::Client& client, const json& object, const char* plural, bool dry_run) {
  const kube::Resource resource{object.at("apiVersion").get<std::string>(), plural};
  const json& meta = object.at("metadata");
  const kube::Reply reply =
      client.Call({.method = kube::Method::kPost,
                   .path = resource.Path(meta.at("namespace").get<std::string>()) + (dry_run ? "?dryRun=All" : ""),
                   .body = cmdline::JsonText(object)});
  if (reply.ok()) return json::parse(reply.body, nullptr, false);
  const std::string name = meta.at("name").get<std::string>();
  if (reply.code == 409 && object.at("kind") == "Job")
    return Fail(fmt::format("there is a job {0} already; choose another name, or run: berth cancel vcjob/{0}", name));
  return Fail(fmt::format("cannot create {} {}: {}", object.at("kind").get<std::string>(), name, reply.Describe()));
}

int PrintDryRun(json job, const json& claim_template, const core::Quote& quote, const std::string& output) {
  const std::string start = DescribeStart(quote);
  if (output != "json") {
    const std::string more = claim_template.is_null() ? "" : "---\n" + tuning::ToYaml(claim_template);
    return cmdline::Print(
        fmt::format("# Estimated start: {}\n{}{}", cmdline::Printable(start), tuning::ToYaml(job), more));
  }
  job["metadata"]["annotations"]["berth.dev/estimated-start"] =
      quote.estimated_start ? FormatTime(*quote.estimated_start) : start;
  if (claim_template.is_null()) return cmdline::Print(cmdline::JsonText(job));
  return cmdline::Print(
      cmdline::JsonText(json{{"apiVersion", "v1"}, {"kind", "List"}, {"items", json::array({job, claim_template})}}));
}

int RunSubmit(const SubmitOptions& options) {
  Result<Submission> submission = ReadSubmission(options);
  if (!submission) {
    cmdline::ReportFailure(submission.error());
    return cmdline::kExitUsage;
  }
  const Result<kube::Config> cluster = options.kube.Load();
  Result<kube::Client> client = cluster ? kube::Client::Connect(*cluster) : std::unexpected(cluster.error());
  if (!client) return cmdline::ReportFailure(client.error());
  submission->size.ns = cluster->ns;
  submission->size.user = submission->user = WhoAmI(*client);
  if (const std::string& name = submission->priority_class; !name.empty()) {
    if (const Result<> known = workloads::CheckPriorityClass(*client, cluster->ns, name); !known)
      return cmdline::ReportFailure(known.error());
  }
  const Result<core::Quote> quote = QuoteFor(*client, *submission);
  if (!quote) return cmdline::ReportFailure(quote.error());

  const json job = workloads::JobFor(*submission, *quote);
  json claim_template = quote->device_class.empty() ? json() : workloads::ClaimTemplateFor(*submission, *quote);
  const Result<json> stored = Create(*client, job, "jobs", options.dry_run);
  if (!stored) return cmdline::ReportFailure(stored.error());
  if (options.dry_run) return PrintDryRun(job, claim_template, *quote, options.output);
  if (!claim_template.is_null()) {
    const std::string uid = stored->at("metadata").at("uid").get<std::string>();
    claim_template["metadata"]["ownerReferences"].push_back(
        {{"apiVersion", job.at("apiVersion")}, {"kind", "Job"}, {"name", submission->name}, {"uid", uid}});
    if (const Result<json> made = Create(*client, claim_template, "resourceclaimtemplates", false); !made) {
      (void)client->Call(
          {.method = kube::Method::kDelete,
           .path = kube::Resource{"batch.volcano.sh/v1alpha1", "jobs"}.Path(cluster->ns, submission->name)});
      return cmdline::ReportFailure(made.error());
    }
  }
  if (options.output == "json") return cmdline::Print(cmdline::JsonText(*stored));
  const std::string queue = quote->queue.empty() ? "" : " to queue " + quote->queue;
  const std::string start = submission->held ? "on hold" : "estimated start: " + DescribeStart(*quote);
  return cmdline::Print(cmdline::Printable(fmt::format("vcjob/{} submitted{}; {}", submission->name, queue, start)) +
                        "\n");
}

}  // namespace

void AddSubmit(cmdline::Command berth) {
  cmdline::Command command = berth.Add("submit", "Run a command on one or more nodes, as a Volcano Job");
  SubmitOptions& options = command.Runs(RunSubmit);
  Submission& job = options.job;
  command.Option("name", job.name, "The job's name").Takes("NAME").Required();
  command.Option("command", job.command, "After --, what each pod runs; by default, what the image does").Takes("WORD");
  command.Option("--image", job.image, "The container image").Takes("IMAGE").Required();
  command.Option("--nodes", options.nodes, "How many nodes, with one pod on each")
      .Takes("N")
      .Within(1, 100'000)
      .ShowDefault();
  command.Option("--gpus", options.gpus, "How many GPUs on each node").Takes("N").Within(0, 1024).ShowDefault();
  command.Option("--model", job.size.model, "The model of GPU, such as h100").Takes("NAME");
  command.Option("--cpus", options.cpus, "How many CPUs on each node").Takes("N");
  command.Option("--memory", options.memory, "How much memory on each node, such as 64Gi").Takes("AMOUNT");
  command.Option("--queue", job.size.queue, "By default, the namespace's queue").Takes("NAME");
  command.Option("--priority-class", job.priority_class, "Its PriorityClass").Takes("NAME");
  command.Option("--time", options.time, "The longest that it is expected to run, such as 4h").Takes("LENGTH");
  command.Option("--env", options.environment, "A variable to set; may be repeated").Takes("NAME=VALUE").OneAtATime();
  command.Switch("--hold", job.held, "Submit it on hold");
  command.Switch("--dry-run", options.dry_run, "Print the Job and its estimated start, and create nothing");
  options.kube.AddTo(command);
  options.kube.AddNamespaceTo(command);
  command.Option("-o,--output", options.output, "The output format").OneOf({"text", "json"});
  command.Examples({"berth submit train --image example/train --nodes 2 --gpus 8 --time 4h -- python train.py",
                    "berth submit train --image example/train --model h100 --dry-run > job.yaml"});
}

}  // namespace berth::cli
