// Attention sinks, as generated kernels around FlashMask's own. A sink only
// enlarges a softmax's denominator. So FlashMask's backward kernel, given the
// output and the log-sum-exp that include it, needs no change.

#ifndef SPCC_LIB_CONVERSION_GRAPHTOPLAN_ATTENTIONSINKS_H
#define SPCC_LIB_CONVERSION_GRAPHTOPLAN_ATTENTIONSINKS_H

#include "Lowering.h"

namespace spcc::lowering {

struct Sinks {
  View all;
  /// The sink of each of a launch's heads, or -1 for a padding head.
  View indices;
};

/// Corrects the results of `call` in place.
void applySinks(Lowering &l, const Sinks &sinks,
                const kernels::FlashMask<View> &call);

/// `sum` has an element for each of all the sinks.
void addSinksGradient(Lowering &l, const Sinks &sinks,
                      const kernels::FlashMaskGrad<View> &call,
                      const View &sum);

} // namespace spcc::lowering

#endif // SPCC_LIB_CONVERSION_GRAPHTOPLAN_ATTENTIONSINKS_H
