#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "api/meta.h"
#include "api/selectors.h"

namespace berth::api {

struct PersistentVolume {
  Meta meta;
};

struct PersistentVolumeClaim {
  Meta meta;
};

struct StorageClass {
  Meta meta;
};

struct CsiNode {
  Meta meta;
};

struct CsiDriver {
  Meta meta;
};

struct CsiStorageCapacity {
  Meta meta;
};

struct VolumeAttachment {
  Meta meta;
};

}  // namespace berth::api
