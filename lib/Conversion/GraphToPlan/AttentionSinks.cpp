#include "AttentionSinks.h"

using namespace mlir;
using namespace spcc::graph;

namespace spcc::lowering {
namespace {

Scalar sumAlongHead(Scalar term) {
  Value value = term.getValue();
  OpBuilder builder(value.getContext());
  builder.setInsertionPointToEnd(value.getParentBlock());
  return Scalar(AcrossOp::create(builder, value.getLoc(), value.getType(),
                                 Reduction::Sum, value));
}

View asHeads(const View &vector) {
  return vector.unflatten(0, {1, vector.size(), 1});
}

/// [1, heads, 1].
View gatherSinks(Lowering &l, const Sinks &sinks) {
  View own = asHeads(l.temporary(l.f32(), sinks.indices.size()));
  l.launch<kernels::Gather>(
      {.from = asHeads(sinks.all), .indices = sinks.indices, .to = own});
  return own;
}

/// From [rows, heads, seq] to [tokens, heads, 1].
View orderByToken(Lowering &l, const View &lse) {
  View copy = l.temporary(l.f32(), {lse.shape[0], lse.shape[2], lse.shape[1]});
  l.copy(lse.moveToFront(2).moveToFront(1), copy);
  return copy.flatten(0, tokenDims).flatten(2, 2);
}

} // namespace

void applySinks(Lowering &l, const Sinks &sinks,
                const kernels::FlashMask<View> &call) {
  View own = gatherSinks(l, sinks), out = call.out.flatten(0, tokenDims);
  l.launchMap({out, orderByToken(l, call.lse), own, out},
              [](ArrayRef<Scalar> x) {
                Scalar value = x[0], lse = x[1], sink = x[2];
                return value * sigmoid(lse - sink);
              });
  // The +∞ of a query that sees no key stays.
  l.launchMap({call.lse, own, call.lse}, [](ArrayRef<Scalar> x) {
    Scalar lse = x[0], sink = x[1];
    Scalar rest = log1p(exp(-abs(lse - sink)));
    return max(lse, sink) + rest;
  });
}

void addSinksGradient(Lowering &l, const Sinks &sinks,
                      const kernels::FlashMaskGrad<View> &call,
                      const View &sum) {
  View own = gatherSinks(l, sinks), lse = orderByToken(l, call.lse);
  View terms = l.temporary(l.f32(), lse.shape);
  l.launchMap({call.out.flatten(0, tokenDims), call.dout.flatten(0, tokenDims),
               lse, own, terms},
              [](ArrayRef<Scalar> x) {
                Scalar out = x[0], outGrad = x[1], logSum = x[2], sink = x[3];
                Scalar product = sumAlongHead(out * outGrad);
                return -exp(sink - logSum) * product;
              });
  View totals = l.temporary(l.f32(), own.size());
  l.zero(totals);
  l.launch<kernels::SumRows>({.x = terms.matrix(1), .sum = totals});
  l.launch<kernels::ScatterAdd>({.from = asHeads(totals),
                                 .indices = sinks.indices,
                                 .to = asHeads(sum),
                                 .skip = -1});
}

} // namespace spcc::lowering
