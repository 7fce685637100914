#pragma once

#include "base/result.h"
#include "jobs/accessories.h"
#include "kube/loop.h"
#include "live/task.h"

namespace berth::jobs {

// A fresh RSA pair of 2048 bits. That takes a tenth of a second or more, so it is made on a thread of its own.
live::Task<Result<SshKeys>> MakeSshKeys(kube::Loop* loop);

}  // namespace berth::jobs
