#pragma once

#include <vector>

#include "k8s/runtime/metrics.h"

namespace prometheus {
class Counter;
class Histogram;
}  // namespace prometheus

// Count and Observe for hot paths: the series is looked up once, and exists from then on.
namespace berth::live {

class Counter {
 public:
  explicit Counter(const Metric& metric, const MetricLabels& labels = {});
  void Add(double amount = 1) const;

 private:
  prometheus::Counter* counter_;
};

class Histogram {
 public:
  Histogram(const Metric& metric, const std::vector<double>& bounds, const MetricLabels& labels = {});
  void Add(double value) const;

 private:
  prometheus::Histogram* histogram_;
};

}  // namespace berth::live
