// A config's quantization_config. Weights in FP8 or MXFP4 are widened as they
// load, and no other quantisation is read.

#ifndef SPRUN_SUPPORT_QUANTISATION_H
#define SPRUN_SUPPORT_QUANTISATION_H

#include "support/Json.h"

#include <optional>

namespace sprun {

/// The size of a block of a matrix that has one scale. A checkpoint may also
/// have a scale for each tensor or each row, as its scales' shapes show.
struct Fp8Blocks {
  int64_t rows = 128, columns = 128;
};

struct Quantisation {
  /// Otherwise it is FP8.
  bool isMxfp4 = false;
  Fp8Blocks fp8;
};

/// Nothing if the config is not quantised. Refuses other kinds. `path` names
/// the config in messages.
std::optional<Quantisation> readQuantisation(const Json &config,
                                             const Path &path);

/// Makes a quantised model's config describe weights in bf16. Returns false,
/// and changes nothing, if it is not quantised.
bool describeAsWidened(Json &config);

} // namespace sprun

#endif // SPRUN_SUPPORT_QUANTISATION_H
