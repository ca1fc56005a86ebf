// Quantises frozen weights as they load, to the values of bitsandbytes' NF4
// with blocks of 64 and no double quantisation.

#ifndef SPRUN_MODEL_NF4WEIGHTS_H
#define SPRUN_MODEL_NF4WEIGHTS_H

#include "model/WeightSource.h"

namespace sprun {

/// Gives this rank its records of a parameter that is in NF4.
void loadQuantised(const Parameter &parameter, const WeightSource &source,
                   const Mesh &mesh, Executor &executor, int rank);

/// Like `source.read`, but a parameter in NF4 has the values that training saw.
void readAsTrained(const Parameter &parameter, const WeightSource &source,
                   int64_t start, std::span<float> values);

} // namespace sprun

#endif // SPRUN_MODEL_NF4WEIGHTS_H
