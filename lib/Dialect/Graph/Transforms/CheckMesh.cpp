#include "Policy.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <numeric>

using namespace mlir;

namespace spcc::graph {

#define GEN_PASS_DEF_CHECKMESHPASS
#include "spcc/Dialect/Graph/Transforms/Passes.h.inc"

namespace {

/// "1, 3 or 9".
std::string listDivisors(int64_t number) {
  constexpr size_t maxListed = 24;
  SmallVector<std::string> divisors;
  for (int64_t divisor = 1; divisor <= std::min<int64_t>(number, 1 << 20) &&
                            divisors.size() < maxListed;
       ++divisor)
    if (number % divisor == 0)
      divisors.push_back(llvm::itostr(divisor));
  std::string last = divisors.pop_back_val();
  return divisors.empty() ? last : llvm::join(divisors, ", ") + " or " + last;
}

LogicalResult checkExpertDegree(ModuleOp module, int64_t ep) {
  int64_t experts = 0;
  module.walk([&](ExpertsOp op) {
    experts = std::gcd(experts, tensorType(op.getGateUp()).getDimSize(0));
  });
  MeshAttr mesh = getMesh(module);
  int64_t ranks =
      mesh.getSize(getDataAxes(mesh)) * mesh.getSize(getSequenceAxes(mesh));
  if (ep == 1 || (ep > 1 && experts > 0 && std::gcd(experts, ranks) % ep == 0))
    return success();
  InFlightDiagnostic error = emitError(UnknownLoc::get(module.getContext()));
  error << "--ep: ";
  if (experts == 0)
    return error << "this model has no experts";
  return error << ep << " must divide both the " << experts
               << " experts and dp times sp, which is " << ranks
               << (mesh.getDegree(axis_names::node) > 1
                       ? " within a node, under --zero-within-node"
                       : "")
               << ". Here, it can be " << listDivisors(std::gcd(experts, ranks))
               << ".";
}

struct CheckMesh : impl::CheckMeshPassBase<CheckMesh> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(checkExpertDegree(module, ep)))
      return signalPassFailure();
    MeshAttr mesh = getMesh(module);
    int64_t sp = mesh.getSize(getSequenceAxes(mesh));
    int64_t tp = mesh.getDegree(axis_names::tensor);

    int64_t seqLen = 0, tpLimit = 0;
    std::string problem;
    module.walk([&](InputOp input) {
      seqLen = std::max(seqLen, input.getType().getShape().back());
    });
    module.walk([&](ParameterOp parameter) {
      for (auto [name, extent] :
           llvm::zip_equal(parameter.getAxes().getAsValueRange<StringAttr>(),
                           parameter.getType().getShape())) {
        if (!mustDivideByTp(name))
          continue;
        tpLimit = std::gcd(tpLimit, extent);
        if (extent % tp != 0 && problem.empty())
          problem = llvm::formatv(
              "tp={0} does not divide the {1} {2} of {3}", tp, extent,
              name == "mlp" ? "MLP units" : "attention heads",
              parameter.getCheckpoint().getName().getValue());
      }
    });
    if (problem.empty() && seqLen % (sp * tp) == 0)
      return;

    InFlightDiagnostic error = emitError(UnknownLoc::get(&getContext()));
    error << "--mesh: ";
    if (!problem.empty())
      error << problem << ". For this model, tp can be "
            << listDivisors(tpLimit) << ".";
    else if (tp == 1)
      error << "sp=" << sp << " does not divide --seq-len " << seqLen
            << ". For this row, sp can be " << listDivisors(seqLen) << ".";
    else
      error << "sp=" << sp << " times tp=" << tp
            << " does not divide --seq-len " << seqLen
            << ". For this row, their product can be " << listDivisors(seqLen)
            << ", and tp " << listDivisors(std::gcd(tpLimit, seqLen)) << ".";
    if (problem.empty())
      error << " For this mesh, --seq-len can be "
            << llvm::alignTo(seqLen, sp * tp) << ".";
    signalPassFailure();
  }
};

} // namespace
} // namespace spcc::graph
