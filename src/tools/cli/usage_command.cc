#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.h"
#include "model/usage/report.h"
#include "tools/cli/commands.h"
#include "tools/cli/usage_input.h"
#include "tools/cmdline/json_output.h"
#include "tools/cmdline/report.h"
#include "tools/cmdline/table.h"

namespace berth::cli {
namespace {

using Group = usage::Row::Group;

struct UsageOptions {
  UsageInput input{.default_length = std::chrono::days(30)};
  std::string by = "queue,user";
};

struct Column {
  std::string_view name;
  std::string_view heading;
  bool usage::Query::* chosen;
  std::string Group::* value;
};

constexpr std::array kColumns = {Column{"day", "DAY", &usage::Query::by_day, &Group::day},
                                 Column{"queue", "QUEUE", &usage::Query::by_queue, &Group::queue},
                                 Column{"namespace", "NAMESPACE", &usage::Query::by_namespace, &Group::ns},
                                 Column{"user", "USER", &usage::Query::by_user, &Group::user},
                                 Column{"model", "MODEL", &usage::Query::by_model, &Group::model}};

Result<usage::Query> QueryOf(std::string_view by, const UsageInput::Period& period) {
  usage::Query query{.since = usage::DateOf(period.since), .until = usage::DateOf(period.until)};
  for (const std::string_view name : SplitAt(by, ',')) {
    const auto* column = std::ranges::find(kColumns, Trimmed(name), &Column::name);
    if (column == kColumns.end()) {
      return Fail(fmt::format("--by: \"{}\" is not one of queue, user, model, namespace and day", name));
    }
    query.*column->chosen = true;
  }
  return query;
}

std::string UsageAsJson(const std::vector<usage::Row>& rows, const usage::Query& query) {
  const auto rounded = [](double hours) { return std::round(hours * 1e6) / 1e6; };
  nlohmann::ordered_json list = nlohmann::ordered_json::array();
  for (const usage::Row& row : rows) {
    nlohmann::ordered_json json;
    for (const Column& column : kColumns) {
      if (query.*column.chosen) json[std::string(column.name)] = row.group.*column.value;
    }
    json["gpuHours"] = rounded(row.gpu_hours);
    if (row.fair_gpu_hours) json["fairGpuHours"] = rounded(*row.fair_gpu_hours);
    list.push_back(std::move(json));
  }
  return cmdline::JsonText(nlohmann::ordered_json{{"usage", list}});
}

Rows RowsOf(const std::vector<usage::Row>& rows, const usage::Query& query, bool csv) {
  Rows cells(1 + rows.size());
  for (const Column& column : kColumns) {
    if (!(query.*column.chosen)) continue;
    cells.front().emplace_back(csv ? column.name : column.heading);
    for (size_t i = 0; i < rows.size(); ++i) cells[i + 1].push_back(rows[i].group.*column.value);
  }
  const std::vector<std::string> heading = csv ? std::vector<std::string>{"gpu_hours", "fair_gpu_hours"}
                                               : std::vector<std::string>{"GPU-HOURS", "FAIR SHARE", "OF SHARE"};
  cells.front().insert(cells.front().end(), heading.begin(), heading.end());
  const auto hours = [csv](double value) { return fmt::format("{:.{}f}", value, csv ? 4 : 2); };
  for (size_t i = 0; i < rows.size(); ++i) {
    const std::optional<double> fair = rows[i].fair_gpu_hours;
    cells[i + 1].push_back(hours(rows[i].gpu_hours));
    cells[i + 1].push_back(fair ? hours(*fair) : std::string(csv ? "" : "-"));
    if (!csv) cells[i + 1].push_back(fair && *fair > 0 ? fmt::format("{:.0f}%", 100 * rows[i].gpu_hours / *fair) : "-");
  }
  return cells;
}

int RunUsage(const UsageOptions& options) {
  const Result<UsageInput::Period> period = options.input.ReadPeriod();
  const Result<usage::Query> query = period ? QueryOf(options.by, *period) : std::unexpected(period.error());
  if (!query) {
    cmdline::ReportFailure(query.error());
    return cmdline::kExitUsage;
  }
  const Result<usage::Records> records = options.input.Load();
  if (!records) return cmdline::ReportFailure(records.error());
  const std::vector<usage::Row> rows = usage::Summarize(*records, *query, period->now);
  if (options.input.output == "json") return cmdline::Print(UsageAsJson(rows, *query));
  const bool csv = options.input.output == "csv";
  return cmdline::Print(csv ? AsCsv(RowsOf(rows, *query, csv)) : AsTable(RowsOf(rows, *query, csv)));
}

}  // namespace

void AddUsage(cmdline::Command berth) {
  cmdline::Command command = berth.Add("usage", "Show GPU-hours, beside each one's fair share");
  UsageOptions& options = command.Runs(RunUsage);
  command.Option("--by", options.by, "Any of queue, user, model, namespace and day").Takes("LIST").ShowDefault();
  options.input.AddTo(command);
  command.Examples({"berth usage", "berth usage --since 2030-01 --until 2030-01 --by queue,model -o csv"});
}

}  // namespace berth::cli
