#include "core/packing/appraiser.h"

#include <gtest/gtest.h>

#include <vector>

namespace berth::core::packing {
namespace {

Ask ShareAsk(int32_t share, int32_t count = 1) { return {.bites = {{.count = count, .share = share}}, .cpu = 1}; }

TEST(Mix, StaysBoundedAndKeepsWhatIsCommon) {
  Mix mix;
  for (int i = 0; i < 3000; ++i) {
    mix.Add(ShareAsk(500));
    mix.Add({.bites = {{.count = 1}}, .memory = static_cast<double>(i)});
  }
  const std::vector<Trend> trends = mix.Trends();
  EXPECT_LE(trends.size(), 512);
  EXPECT_EQ(trends.front().ask, ShareAsk(500));
}

TEST(Mix, FollowsAChangeOfDemand) {
  Mix mix;
  for (int i = 0; i < 40'000; ++i) mix.Add(ShareAsk(i < 25'000 ? 600 : 500));
  EXPECT_EQ(mix.Trends().front().ask, ShareAsk(500));
}

TEST(Appraiser, AShareGoesWhereItLeavesAHoleThatOthersFill) {
  Appraiser appraiser;
  for (int i = 0; i < 400; ++i) appraiser.Observe(ShareAsk(i % 2 == 0 ? 400 : 600));
  const std::vector<int32_t> holes = {500, 800};
  const std::vector<Room> rooms = {{.cpu = 64, .whole = 4, .holes = holes}};
  appraiser.Update(rooms, {});
  EXPECT_EQ(appraiser.Appraise(ShareAsk(200), rooms[0]).value_or(Appraisal()).hole, 800);
  EXPECT_FALSE(appraiser.Appraise(ShareAsk(900), {.cpu = 64, .holes = holes}));
}

TEST(Appraiser, AFewPodsAreNoReasonToBeginAnotherDevice) {
  for (int32_t first = 50; first < kWholeDevice; first += 25) {
    for (int32_t second = 50; first + second <= kWholeDevice; second += 25) {
      Appraiser appraiser;
      appraiser.Observe(ShareAsk(first));
      appraiser.Observe(ShareAsk(second));
      const std::vector<int32_t> holes = {kWholeDevice - first};
      const std::vector<Room> rooms = {{.cpu = 64, .whole = 1, .holes = holes}};
      appraiser.Update(rooms, {});
      ASSERT_EQ(appraiser.Appraise(ShareAsk(second), rooms[0]).value_or(Appraisal()).hole, holes[0]) << second;
    }
  }
}

TEST(HolePrices, SharesThatFillADeviceTogetherAreNotRoundedOutOfIt) {
  Mix mix;
  for (const int32_t share : {375, 625}) mix.Add(ShareAsk(share));
  HolePrices prices;
  prices.Update(mix.Trends(), std::vector<Room>{{.whole = 1}}, 50);
  EXPECT_NEAR(prices.Worth(0, kWholeDevice), 1, 0.02);
}

TEST(Appraiser, SlotsForLargePodsCostOnlyOnceTheyAreScarce) {
  const auto extra_loss = [](int32_t empty_nodes) {
    Appraiser appraiser;
    for (int i = 0; i < 200; ++i) appraiser.Observe(ShareAsk(kWholeDevice, i == 0 ? 8 : 1));
    const std::vector<Room> rooms = {{.cpu = 64, .whole = 8, .nodes = empty_nodes},
                                     {.cpu = 64, .whole = 7, .nodes = 100}};
    appraiser.Update(rooms, {});
    const auto loss = [&](const Room& room) {
      return appraiser.Appraise(ShareAsk(kWholeDevice), room).value_or(Appraisal()).loss;
    };
    return loss(rooms[0]) - loss(rooms[1]);
  };
  EXPECT_EQ(extra_loss(500), 0);
  EXPECT_GT(extra_loss(5), 0);
}

}  // namespace
}  // namespace berth::core::packing
