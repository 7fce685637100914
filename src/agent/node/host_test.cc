#include "agent/node/host.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include "agent/node/driver_files.h"

namespace berth::agent {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

class HostRoot : public testing::Test {
 protected:
  void TearDown() override { fs::remove_all(host_.root); }

  void Put(const fs::path& path, std::string_view text = "") { ASSERT_TRUE(host_.Replace(path, text)); }
  void Link(const fs::path& path, const fs::path& target) {
    fs::create_directories(host_.At(path.parent_path()));
    fs::create_symlink(target, host_.At(path.parent_path()) / path.filename());
  }

  Host host_{.root = fs::path(testing::TempDir()) / ("berth-host-" + std::to_string(getpid()))};
};

TEST_F(HostRoot, LinksAreFollowedWithinIt) {
  Link("/var/run", "/run");
  Link("/up", "../../..");
  Link("/loop", "loop");
  Put("/var/run/cdi/a.json", "old");
  Put("/var/run/cdi/a.json", "new");
  EXPECT_EQ(host_.At("/var/run/cdi"), host_.root / "run/cdi");
  EXPECT_EQ(host_.Read("/up/../run/cdi/a.json").value(), "new");
  EXPECT_THAT(host_.List("/run/cdi"), ElementsAre("a.json"));
  EXPECT_FALSE(host_.Has("/loop"));
  EXPECT_THAT(host_.Replace("/run/cdi/a.json/b", "").error().message, HasSubstr("a.json/b: Not a directory"));
}

TEST_F(HostRoot, ADriverIsItsOwnVersionsFilesUnderAllTheirNames) {
  const fs::path libraries = "/driver/usr/lib64";
  const auto find = [&] { return FindDriverFiles(host_, "/driver", "580.1"); };
  for (const char* name : {"libcuda.so.580.1", "libcuda.so.570.9", "libnvidia-ml.so.580.1", "libc.so.6"})
    Put(libraries / name);
  Link(libraries / "libcuda.so.1", "libcuda.so.580.1");
  Link(libraries / "libcuda.so", "libcuda.so.1");
  EXPECT_THAT(find().error().message, HasSubstr("libnvidia-ml.so.1 of driver 580.1"));

  Link(libraries / "libnvidia-ml.so.1", "libnvidia-ml.so.580.1");
  Put("/driver/dev/nvidiactl");
  EXPECT_THAT(find().error().message, HasSubstr("the kernel has no nvidia-uvm device"));

  for (const char* path : {"dev/nvidia-uvm", "dev/nvidia-uvm-tools", "usr/sbin/nvidia-imex"})
    Put(fs::path("/driver") / path);
  Put("/proc/devices", "Character devices:\n195 nvidia-frontend\n509 nvidia-uvm\n\nBlock devices:\n7 nvidia\n");
  const DriverFiles driver = find().value();
  std::vector<std::string> mounted;
  for (const Mount& mount : driver.mounts) {
    if (mount.path.starts_with("/usr/lib64/libc")) mounted.push_back(mount.path + "=" + mount.host_path);
  }
  EXPECT_THAT(mounted, ElementsAre("/usr/lib64/libcuda.so=/driver/usr/lib64/libcuda.so.580.1",
                                   "/usr/lib64/libcuda.so.1=/driver/usr/lib64/libcuda.so.580.1",
                                   "/usr/lib64/libcuda.so.580.1=/driver/usr/lib64/libcuda.so.580.1"));
  EXPECT_EQ(driver.Program("nvidia-imex"), "/driver/usr/sbin/nvidia-imex");
  EXPECT_EQ(driver.control_nodes.at(0), (DeviceNode{"/dev/nvidiactl", "/driver/dev/nvidiactl", 195, 255}));
}

TEST_F(HostRoot, AnUnpackedDriverUsesTheHostsDevicesAndGetsTheLinkersName) {
  for (const std::string name : {"libcuda.so", "libnvidia-ml.so"}) {
    Put("/driver/lib64/" + name + ".580.1");
    Link("/driver/lib64/" + name + ".1", name + ".580.1");
  }
  for (const char* path : {"/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools"}) Put(path);
  const DriverFiles driver = FindDriverFiles(host_, "/driver", "580.1").value();
  EXPECT_EQ(driver.control_nodes.at(0).host_path, "/dev/nvidiactl");
  EXPECT_THAT(driver.mounts, testing::Contains(testing::Field(&Mount::path, "/usr/lib64/libcuda.so")));
}

}  // namespace
}  // namespace berth::agent
