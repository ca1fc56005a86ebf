#include "engine/Tuner.h"

#include <gtest/gtest.h>

namespace sprun {
namespace {

TEST(Tuner, TheBestOfTheClearlyFasterCandidatesWins) {
  EXPECT_EQ(chooseWinner({{100, 100, 100}, {95, 95, 95}, {90, 90, 90}}), 2);
  EXPECT_EQ(chooseWinner({{100, 100, 100}, {90, 90, 90}, {95, 95, 95}}), 1);
}

TEST(Tuner, NoiseChoosesNothing) {
  EXPECT_EQ(chooseWinner({{100, 100, 100}, {99, 99, 99}}), 0);
  EXPECT_EQ(chooseWinner({{100, 100, 100, 100, 100}, {80, 101, 80, 101, 80}}),
            0);
  // What a clock that is too coarse gives.
  EXPECT_EQ(chooseWinner({{0, 0, 0}, {0, 0, 0}}), 0);
}

TEST(Tuner, OneDisturbedRoundOrADriftHidesNoWinner) {
  EXPECT_EQ(chooseWinner({{100, 100, 100}, {90, 500, 90}}), 1);
  EXPECT_EQ(chooseWinner({{100, 120, 140}, {95, 114, 133}}), 1);
}

} // namespace
} // namespace sprun
