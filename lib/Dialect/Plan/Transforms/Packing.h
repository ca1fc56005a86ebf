// Offsets for buffers whose lifetimes are known, in as little memory as a few
// passes can find.

#ifndef SPCC_LIB_DIALECT_PLAN_TRANSFORMS_PACKING_H
#define SPCC_LIB_DIALECT_PLAN_TRANSFORMS_PACKING_H

#include "llvm/ADT/ArrayRef.h"

#include <vector>

namespace spcc::plan {

/// Times count births and deaths, so no two are equal.
struct Span {
  int64_t birth, death, bytes;
};

/// No two spans that are live together overlap. The time is near linear.
std::vector<int64_t> packSpans(llvm::ArrayRef<Span> spans);

} // namespace spcc::plan

#endif // SPCC_LIB_DIALECT_PLAN_TRANSFORMS_PACKING_H
