#pragma once

#include "k8s/runtime/events.h"
#include "k8s/runtime/waiting.h"
#include "k8s/runtime/write.h"
#include "k8s/runtime/write_queue.h"

// The vocabulary of nearly every file here.
namespace berth::scheduler {

using live::All;
using live::AllOrError;
using live::Annotate;
using live::Attempt;
using live::Event;
using live::Events;
using live::Guard;
using live::IsHopeless;
using live::Lane;
using live::Sleep;
using live::Step;
using live::Task;
using live::TaskSet;
using live::Turns;
using live::Write;
using live::WriteQueue;

}  // namespace berth::scheduler
