#pragma once

#include <string>

#include "controllers/jobs/inbox.h"
#include "k8s/runtime/events.h"

namespace berth::jobs {

// Obeys the oldest Command for the Queue: OpenQueue or CloseQueue. The pointers must outlive the task.
live::Attempt ObeyQueueCommand(Inbox* inbox, Calls* calls, live::Events* events, std::string queue);

}  // namespace berth::jobs
