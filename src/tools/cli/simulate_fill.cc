#include <string>
#include <utility>
#include <vector>

#include "tools/cli/simulate_options.h"
#include "tools/cli/simulate_output.h"
#include "tools/cli/simulate_variants.h"
#include "tools/cmdline/report.h"
#include "tools/simulate/fill.h"
#include "tools/simulate/report/fills.h"

namespace berth::cli {

int RunFill(const SimulateOptions& options) {
  const Result<std::vector<Variant>> variants = VariantsOf(options);
  if (!variants) return cmdline::ReportFailure(variants.error());
  std::vector<std::vector<simulate::OpenbNode>> clusters;
  for (const Variant& variant : *variants) {
    auto nodes = simulate::ReadOpenbNodes(variant.options.nodes);
    if (!nodes) return cmdline::ReportFailure(nodes.error());
    clusters.push_back(*std::move(nodes));
  }
  const auto pods = simulate::ReadOpenbPods(options.pods);
  if (!pods) return cmdline::ReportFailure(pods.error());

  std::vector<simulate::Filled> fills;
  std::vector<OutputFile> files;
  for (size_t i = 0; i < variants->size(); ++i) {
    const Variant& variant = (*variants)[i];
    ProgressBar bar(variant.name);
    const std::vector<simulate::FillPlacement> placements =
        simulate::Fill(clusters[i], *pods, variant.PolicyOver({}), [&](double done) { bar.Show(done); });
    fills.push_back(simulate::MeasureFill(variant.name, clusters[i], *pods, placements));
    if (i == 0) files.push_back({.path = options.placements, .text = simulate::PlacementsCsv(*pods, placements)});
  }
  if (!options.report.empty())
    files.push_back({.path = options.report, .text = FillsAsHtml(fills, DescribeSource(options))});
  return WriteOutputs(files, options.output == "json" ? FillsAsJson(fills) : TableAsText(FillTable(fills)));
}

}  // namespace berth::cli
