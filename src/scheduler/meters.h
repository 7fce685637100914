#pragma once

#include <chrono>
#include <string_view>

#include "base/time.h"
#include "core/engine/effects.h"

// The counters and histograms of scheduling.
namespace berth::scheduler {

// Makes every series exist, so that the first of anything shows as an increase.
void StartMeters();

void MeterDecision(std::chrono::duration<double, std::milli> took);
// `age` is the time since the pod was created.
void MeterBound(Duration age);
void MeterBindingFailed();
void MeterEvictionPlan(const core::EvictionPlan& plan);
void MeterEvicted(std::string_view reason);
void MeterEvictionRefused();
void MeterCollision(const core::Collision& collision);

}  // namespace berth::scheduler
