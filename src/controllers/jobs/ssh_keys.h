#pragma once

#include "base/result.h"
#include "k8s/client/loop.h"
#include "k8s/runtime/task.h"
#include "model/jobs/accessories.h"

namespace berth::jobs {

// A fresh RSA pair of 2048 bits. That takes a tenth of a second or more, so it is made on a thread of its own.
live::Task<Result<SshKeys>> MakeSshKeys(kube::Loop* loop);

}  // namespace berth::jobs
