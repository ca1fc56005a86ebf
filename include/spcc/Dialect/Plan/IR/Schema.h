// The plan file's enums for the dialect's. Each switch lists every case, so a
// new one that is left out here fails to compile.

#ifndef SPCC_DIALECT_PLAN_IR_SCHEMA_H
#define SPCC_DIALECT_PLAN_IR_SCHEMA_H

#include "plan/Plan.h"
#include "spcc/Dialect/Plan/IR/PlanOps.h"

namespace spcc::plan {

inline sprun::CollectiveKind toSchema(CollectiveKind kind) {
  switch (kind) {
  case CollectiveKind::AllToAll:
    return sprun::CollectiveKind::AllToAll;
  case CollectiveKind::AllGather:
    return sprun::CollectiveKind::AllGather;
  case CollectiveKind::ReduceScatter:
    return sprun::CollectiveKind::ReduceScatter;
  case CollectiveKind::AllReduce:
    return sprun::CollectiveKind::AllReduce;
  }
  llvm_unreachable("unknown collective");
}

inline sprun::Stream toSchema(Stream stream) {
  switch (stream) {
  case Stream::Compute:
    return sprun::Stream::Compute;
  case Stream::Communication:
    return sprun::Stream::Communication;
  case Stream::Copy:
    return sprun::Stream::Copy;
  case Stream::Network:
    return sprun::Stream::Network;
  }
  llvm_unreachable("unknown stream");
}

inline sprun::schema::MicroBatches toSchema(MicroBatches which) {
  switch (which) {
  case MicroBatches::Every:
    return sprun::schema::MicroBatches::Every;
  case MicroBatches::First:
    return sprun::schema::MicroBatches::First;
  case MicroBatches::Last:
    return sprun::schema::MicroBatches::Last;
  }
  llvm_unreachable("unknown micro-batches");
}

/// Nothing for a type that a plan cannot hold, which plan.view's verifier
/// refuses.
inline std::optional<sprun::DType> toSchema(mlir::Type element) {
  if (element.isF32())
    return sprun::DType::F32;
  if (element.isBF16())
    return sprun::DType::BF16;
  if (llvm::isa<mlir::Float8E4M3FNType>(element))
    return sprun::DType::F8;
  if (element.isSignlessInteger(32))
    return sprun::DType::I32;
  return std::nullopt;
}

} // namespace spcc::plan

#endif // SPCC_DIALECT_PLAN_IR_SCHEMA_H
