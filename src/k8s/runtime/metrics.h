#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

// Prometheus metrics. Counters and histograms belong to the process, like its log, and any thread may use them.
namespace berth::live {

inline constexpr std::string_view kMetricsContentType = "text/plain; version=0.0.4; charset=utf-8";

struct Metric {
  std::string_view name;
  std::string_view help;
};

using MetricLabels = std::map<std::string, std::string>;

// An amount of zero makes the series exist.
void Count(const Metric& metric, const MetricLabels& labels = {}, double amount = 1);
// `bounds` must be the same in every call for one series.
void Observe(const Metric& metric, const std::vector<double>& bounds, const MetricLabels& labels, double value);
// Every counter and histogram, in the text format.
std::string CountedText();

// The values of one moment. Made afresh for each, so that a series ends with the thing that it describes.
class Gauges {
 public:
  Gauges();
  ~Gauges();

  void Set(const Metric& metric, const MetricLabels& labels, double value);
  // For a counter that is kept elsewhere, as in a device.
  void SetTotal(const Metric& metric, const MetricLabels& labels, double total);
  [[nodiscard]] std::string Text() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace berth::live
