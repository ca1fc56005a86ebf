#include "train/BestStep.h"

#include "support/Json.h"
#include "support/Text.h"

#include <cmath>

namespace sprun {

BestStep findBestStep(const Path &log, World &world) {
  constexpr std::string_view purpose = "the search for the best step";
  BestStep best;
  together(world, purpose, [&] {
    std::string text = world.isRoot() && exists(log) ? readFile(log) : "";
    double least = INFINITY;
    for (std::string_view line : split(text, '\n')) {
      Json entry = Json::parse(line, nullptr, /*allow_exceptions=*/false);
      if (!entry.is_object() || !entry["loss"].is_number())
        continue;
      if (entry["loss"] < least) {
        least = entry["loss"];
        best = {entry["step"]};
      } else {
        ++best.laterEvaluations;
      }
    }
  });
  return {broadcastNumber(world, best.step, purpose),
          broadcastNumber(world, best.laterEvaluations, purpose)};
}

} // namespace sprun
