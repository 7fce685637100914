#include "model/machine/machine.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "base/text.h"

namespace berth::machine {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class RealTopology : public testing::Test {
 protected:
  void SetUp() override {
    if (!std::getenv("BERTH_TEST_DATA")) GTEST_SKIP() << "BERTH_TEST_DATA is not set";
  }
  static std::string PathOf(const std::string& name) {
    return std::string(std::getenv("BERTH_TEST_DATA")) + "/node/topology/hwloc-" + name + ".xml";
  }
};

Result<Machine> ReadXmlText(const std::string& text) {
  const std::string path = testing::TempDir() + "berth-" + std::to_string(getpid()) + ".xml";
  std::ofstream(path) << text;
  Result<Machine> machine = ReadXml(path);
  (void)std::remove(path.c_str());
  return machine;
}

TEST_F(RealTopology, HasCoresNicsAndGpusInTheirPlaces) {
  const Machine machine = ReadXml(PathOf("24em64t-2n6c2t-pci")).value();
  EXPECT_EQ(machine.architecture, "x86_64");
  EXPECT_EQ(machine.Cpus().size(), 24);
  ASSERT_EQ(machine.cores.size(), 12);
  EXPECT_THAT(machine.cores[1].cpus, ElementsAre(1, 13));
  EXPECT_EQ(machine.cores[1].numa_node, 1);
  ASSERT_EQ(machine.nics.size(), 3);
  EXPECT_THAT(machine.nics[2].interfaces, ElementsAre("eth2", "ib0"));
  EXPECT_THAT(machine.nics[2].rdma_devices, ElementsAre("mlx4_0"));
  ASSERT_EQ(machine.gpus.size(), 3);
  EXPECT_EQ(machine.FindGpu("0000:14:00.0")->numa_node, 1);
  EXPECT_EQ(machine.FindGpu("0000:14:00.0")->root, "pci0000:10");
}

TEST_F(RealTopology, TellsGpusFromSwitchesAndOtherDisplays) {
  const Machine dgx = ReadXml(PathOf("nvidiaDGX2")).value();
  EXPECT_EQ(dgx.gpus.size(), 16);
  EXPECT_EQ(dgx.nvswitches.size(), 12);
  EXPECT_EQ(ReadXml(PathOf("32em64t-2n8c2t-pci-normalio")).value().gpus.size(), 3);
  EXPECT_EQ(ReadXml(PathOf("power8gpudistances")).value().gpus.size(), 4);
}

TEST_F(RealTopology, SurvivesAnEditorButNotACut) {
  const std::string text = ReadWholeFile(PathOf("24em64t-2n6c2t-pci")).value();
  std::string windows = "\xef\xbb\xbf";
  for (const char each : text) windows += each == '\n' ? "\r\n" : std::string(1, each);
  EXPECT_EQ(ReadXmlText(windows).value().gpus.size(), 3);
  std::string noted = text;
  for (const char* before : {"<topology", "<object"}) noted.insert(noted.find(before), "<!-- rack 7 -->\n");
  std::ranges::replace(noted, '\n', '\r');
  EXPECT_EQ(ReadXmlText(noted).value().gpus.size(), 3);
  EXPECT_FALSE(ReadXmlText(text.substr(0, text.size() / 2)));
}

TEST(Machine, RefusesWhatIsNoTopology) {
  for (const char* text : {"", "hello", "<system></system>", "<topology version=\"2.0\"></topology>"}) {
    const Result<Machine> machine = ReadXmlText(text);
    ASSERT_FALSE(machine) << text;
    EXPECT_THAT(machine.error().message, HasSubstr(".xml: not a whole hwloc topology"));
  }
  EXPECT_THAT(Discover("/no/such/root").error().message, HasSubstr("not the root of a host"));
}

}  // namespace
}  // namespace berth::machine
