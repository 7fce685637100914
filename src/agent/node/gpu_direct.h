#pragma once

#include <string>
#include <vector>

#include "agent/node/driver_files.h"

// GPUDirect lets NICs (RDMA), drives (Storage) and the CPU (GDRCopy) reach a GPU's memory.
namespace berth::agent {

// Loads the modules that the host's kernel has and can use. Blocks. Returns why any of them did not load.
std::vector<std::string> LoadGpuDirectModules(const Host& host);

// Adds what a container needs for the modules that are loaded. RDMA devices are left to the network's plugin.
void AddGpuDirectFiles(const Host& host, DriverFiles& driver);

}  // namespace berth::agent
