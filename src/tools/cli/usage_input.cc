#include "tools/cli/usage_input.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "k8s/client/listing.h"
#include "tools/cmdline/report.h"
#include "tools/cmdline/table.h"

namespace berth::cli {
namespace {

using std::chrono::days;

// The first and the last instant that the text stands for.
Result<std::pair<Instant, Instant>> ReadSpan(std::string_view flag, std::string_view text, Instant now) {
  if (const Result<usage::Date> day = usage::ParseDate(text)) {
    return std::pair<Instant, Instant>(*day, *day + days(1) - Duration(1));
  }
  if (const Result<usage::Date> first = usage::ParseDate(fmt::format("{}-01", text))) {
    const usage::Date next = std::chrono::year_month_day(*first) + std::chrono::months(1);
    return std::pair<Instant, Instant>(*first, next - Duration(1));
  }
  if (const Result<Instant> time = ParseTime(text)) return std::pair(*time, *time - Duration(1));
  const std::optional<int64_t> count =
      text.ends_with('d') ? ParseWholeNumber(text.substr(0, text.size() - 1)) : std::nullopt;
  const Result<Duration> ago = count && *count < 100'000 ? Result<Duration>(days(*count)) : ParseDuration(text);
  if (ago) return std::pair(now - *ago, now - *ago);
  return Fail(fmt::format(
      "{}: \"{}\" is not a day (2030-01-31), a month (2030-01), a time (2030-01-31T09:00:00Z) or an age (7d, 12h)",
      flag, text));
}

// The records in `place` that are of the namespace `only`, or of any if that is empty.
Result<usage::Records> ListRecords(kube::Client& client, const kube::Resource& resource, std::string_view place,
                                   std::string_view only) {
  usage::Records records;
  const Result<> listed = client.List(resource, {.ns = std::string(place)}, [&](api::Json object) {
    if (!only.empty() && object["spec"]["namespace"].View() != only) return;
    Result<usage::Record> record = usage::Decode(object);
    if (!record) return cmdline::ReportWarning("leaving out " + record.error().message);
    usage::Record& stored = records[record->ns][record->number];
    stored = *std::move(record);
  });
  if (!listed) return std::unexpected(listed.error());
  return records;
}

std::string CsvCell(std::string_view cell) {
  const std::string_view bare = Trimmed(cell);
  const bool formula = !bare.empty() && std::string_view("=+-@").contains(bare.front());
  std::string text = formula ? "'" : "";
  char previous = 0;
  for (const char c : cmdline::Printable(cell)) {
    // Where semicolons separate, a spreadsheet begins a cell after one, quotes or not.
    if (previous == ';' && std::string_view("=+-@ \"").contains(c)) text += '\'';
    text.append(c == '"' ? 2 : 1, c);
    previous = c;
  }
  return text.find_first_of(",;\" ") == std::string::npos ? text : "\"" + text + "\"";
}

}  // namespace

void UsageInput::AddTo(cmdline::Command command) {
  command.Option("--since", since, "The first day, month or time, in UTC, or an age such as 7d").Takes("WHEN");
  command.Option("--until", until, "The last one; by default now").Takes("WHEN");
  kube.AddTo(command);
  kube.AddNamespaceTo(command);
  command.Switch("-A,--all-namespaces", all_namespaces, "Every namespace; the default for those who may read them all");
  command.Option("-o,--output", output, "The output format").OneOf({"text", "json", "csv"});
}

Result<UsageInput::Period> UsageInput::ReadPeriod() const {
  const Instant now = std::chrono::floor<Duration>(std::chrono::system_clock::now());
  Period period{.until = Instant::max(), .now = now};
  if (default_length) period.since = now - *default_length;
  if (!since.empty()) {
    const auto span = ReadSpan("--since", since, now);
    if (!span) return std::unexpected(span.error());
    period.since = span->first;
  }
  if (!until.empty()) {
    const auto span = ReadSpan("--until", until, now);
    if (!span) return std::unexpected(span.error());
    period.until = span->second;
    // A month of 31 days counts whole.
    if (since.empty() && default_length)
      period.since = std::min({period.since, span->first, span->second + Duration(1) - *default_length});
  }
  if (period.until < period.since) return Fail(fmt::format("--until {} is before --since {}", until, since));
  return period;
}

Result<usage::Records> UsageInput::Load() const {
  const Result<kube::Config> config = kube.Load();
  Result<kube::Client> client = config ? kube::Client::Connect(*config) : std::unexpected(config.error());
  if (!client) return std::unexpected(client.error());
  const kube::Resource resource{.api_version = std::string(usage::kApiVersion), .plural = std::string(usage::kPlural)};
  const int code =
      client->Call(kube::ListRequest(resource, {.ns = std::string(usage::kHome), .metadata_only = true}, {.limit = 1}))
          .code;
  if (code == 404) {
    return Fail(fmt::format("no usage is recorded, because the cluster lacks the CRD {}", resource.Name()));
  }
  if (code != 403 || all_namespaces) return ListRecords(*client, resource, usage::kHome, all_namespaces ? "" : kube.ns);
  Result<usage::Records> own = ListRecords(*client, resource, config->ns, config->ns);
  if (own && kube.ns.empty()) {
    cmdline::ReportWarning(fmt::format("showing the namespace {} alone, since you may not list {} in {}", config->ns,
                                       resource.Name(), usage::kHome));
  }
  return own;
}

std::string AsCsv(const Rows& rows) {
  std::string text;
  for (const std::vector<std::string>& row : rows) {
    for (const std::string& cell : row) text += CsvCell(cell) + (&cell == &row.back() ? "\n" : ",");
  }
  return text;
}

std::string AsTable(const Rows& rows) {
  cmdline::Table table(rows.front());
  for (size_t i = 1; i < rows.size(); ++i) table.Add({rows[i].begin(), rows[i].end()});
  return table.Text();
}

}  // namespace berth::cli
