#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/simulate/replay.h"
#include "tools/simulate/report/table.h"
#include "tools/simulate/summary.h"

// Replays side by side. In each list, the first is the one that was asked for, and the rest are compared with it.
namespace berth::simulate {

struct Replayed {
  std::string name;
  Trace trace;
  History history;
  Summary summary;
};

// Each has a column for each replay.
Table OverviewTable(const std::vector<Replayed>& replays);
// By size, length, queue and, where the trace has them, user.
std::vector<Table> WaitTables(const std::vector<Replayed>& replays);
// Nothing unless the replays were asked for them.
std::optional<Table> FaultTable(const std::vector<Replayed>& replays);
std::optional<Table> EstimateTable(const std::vector<Replayed>& replays);

std::string ReplaysAsJson(const std::vector<Replayed>& replays);
// A page that fetches nothing. `source` says what was replayed.
std::string ReplaysAsHtml(const std::vector<Replayed>& replays, const std::string& source);

}  // namespace berth::simulate
