// LoRA's two matrices for each expert, in the order that grouped GEMMs take.

#ifndef SPCC_LIB_CONVERSION_GRAPHTOPLAN_EXPERTADAPTER_H
#define SPCC_LIB_CONVERSION_GRAPHTOPLAN_EXPERTADAPTER_H

#include "Lowering.h"

namespace spcc::lowering {

/// PEFT stores B with the experts as its last dimension. The GEMMs need them
/// first, so B and its gradient each go through a reordered copy.
class ExpertAdapter {
public:
  /// `upDims` spells the dimensions of B, as graph.experts does.
  ExpertAdapter(Lowering &l, mlir::Value down, mlir::Value up,
                llvm::StringRef upDims, double scale);

  /// Sets `downGrad` and `upGrad`, for those of the results that are used.
  void beginGradients(mlir::Value downResult, mlir::Value upResult);
  void finishGradients();

  /// A is [experts, rank, in]. B is [experts, rank, out], and has the scale.
  View down, up;
  View downGrad, upGrad;

private:
  /// A view like B, as [experts, rank, out...].
  View reorder(const View &stored) const;
  void applyScale(const View &view);

  Lowering &l;
  llvm::StringRef upDims;
  double scale;
  mlir::Value upResult;
};

} // namespace spcc::lowering

#endif // SPCC_LIB_CONVERSION_GRAPHTOPLAN_EXPERTADAPTER_H
