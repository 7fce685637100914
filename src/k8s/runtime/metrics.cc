#include "k8s/runtime/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include "k8s/runtime/series.h"

namespace berth::live {
namespace {

prometheus::Registry& ProcessRegistry() {
  static prometheus::Registry registry;
  return registry;
}

// A registry hands back the family that it already has under that name.
template <typename Builder>
auto& FamilyOf(Builder builder, const Metric& metric, prometheus::Registry& registry) {
  return builder.Name(std::string(metric.name)).Help(std::string(metric.help)).Register(registry);
}

}  // namespace

Counter::Counter(const Metric& metric, const MetricLabels& labels)
    : counter_(&FamilyOf(prometheus::BuildCounter(), metric, ProcessRegistry()).Add(labels)) {}

void Counter::Add(double amount) const { counter_->Increment(amount); }

Histogram::Histogram(const Metric& metric, const std::vector<double>& bounds, const MetricLabels& labels)
    : histogram_(&FamilyOf(prometheus::BuildHistogram(), metric, ProcessRegistry()).Add(labels, bounds)) {}

void Histogram::Add(double value) const { histogram_->Observe(value); }

void Count(const Metric& metric, const MetricLabels& labels, double amount) { Counter(metric, labels).Add(amount); }

void Observe(const Metric& metric, const std::vector<double>& bounds, const MetricLabels& labels, double value) {
  Histogram(metric, bounds, labels).Add(value);
}

std::string CountedText() { return prometheus::TextSerializer().Serialize(ProcessRegistry().Collect()); }

struct Gauges::State {
  prometheus::Registry registry;
};

Gauges::Gauges() : state_(std::make_unique<State>()) {}

Gauges::~Gauges() = default;

void Gauges::Set(const Metric& metric, const MetricLabels& labels, double value) {
  FamilyOf(prometheus::BuildGauge(), metric, state_->registry).Add(labels).Set(value);
}

void Gauges::SetTotal(const Metric& metric, const MetricLabels& labels, double total) {
  prometheus::Counter& counter = FamilyOf(prometheus::BuildCounter(), metric, state_->registry).Add(labels);
  counter.Increment(total - counter.Value());
}

std::string Gauges::Text() const { return prometheus::TextSerializer().Serialize(state_->registry.Collect()); }

}  // namespace berth::live
