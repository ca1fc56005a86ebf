// The delta rule's launches, with the kernel that comes before the scans and
// the one that gives the result after them.

#include "backend/cuda/Kernels.h"
#include "backend/cuda/kernels/recurrent/DeltaRule.cuh"

namespace sprun::cuda {

static DeltaRuleRecord recordSizesOf(const auto &call) {
  return {Target::Sm80, kernels::recurrentShapeOf(call, sizeof(Bf16))};
}

constexpr DeltaRuleRecord oneSlice(Target::Sm80, {.valueSize = sliceColumns,
                                                  .elementBytes = 2});
static_assert(4 * oneSlice.forward ==
              offsetof(ChunkRecord, scores) + sizeof(ScanResult));
static_assert(4 * oneSlice.backward ==
              sizeof(ChunkRecord) + 2 * sizeof(ScanResult));

DeltaRule::DeltaRule(const kernels::DeltaRule<Tensor> &call)
    : q(call.q), k(call.k), v(call.v),
      out(call.out ? Heads(call.out) : Heads()), decay(call.decay),
      strength(call.strength), keyHeads(call.keyHeads.at<int32_t>()),
      starts(call.starts.at<int32_t>()), workspace(call.workspace.at<float>()),
      recordWords(recordSizesOf(call).forward),
      rows(static_cast<int>(call.v.shape[0])),
      length(static_cast<int>(call.v.shape[1])),
      chunks(static_cast<int>(chunkCount(length))),
      slices(static_cast<int>(divideUp(v.size, sliceColumns))),
      scale(static_cast<float>(call.scale)) {}

DeltaRule::DeltaRule(const kernels::DeltaRuleGrad<Tensor> &call)
    : DeltaRule(call.forward()) {
  dout = Heads(call.dout);
  dq = Heads(call.dq);
  dk = Heads(call.dk);
  dv = Heads(call.dv);
  ddecay = HeadScalars(call.ddecay);
  dstrength = HeadScalars(call.dstrength);
  recordWords = recordSizesOf(call).backward;
}

namespace {

/// Takes one warp. Sums start anew with each document, so that no bit of them
/// depends on another.
__device__ void fillGates(const DeltaRule &a, HeadChunk at, Gates &gates) {
  // Any lower log₂ is also a factor of 0 in f32, but costs the sums precision.
  constexpr float lowestLog = -150;
  int lane = laneIndex(), lastStart = -1;
  float lastLog = 0;
#pragma unroll
  for (int top = 0; top < chunkTokens; top += warpLanes) {
    int token = at.first() + top + lane;
    bool isStart = token == 0;
    float log = 0, strength = 0;
    if (token < a.length) {
      isStart |= a.starts[int64_t{at.row} * a.length + token] != 0;
      log = a.decay.at(at.row, token, at.head) * log2OfE;
      strength = a.strength.at(at.row, token, at.head);
    }
    log = isStart ? 0 : log < lowestLog ? lowestLog : log;
    unsigned starts =
        __ballot_sync(allLanes, isStart) & allLanes >> (31 - lane);
    int start = 31 - __clz(static_cast<int>(starts));
#pragma unroll
    for (int distance = 1; distance < warpLanes; distance *= 2) {
      float earlier = __shfl_up_sync(allLanes, log, distance);
      log += lane - distance >= max(start, 0) ? earlier : 0;
    }
    log += start < 0 ? lastLog : 0;
    start = start < 0 ? lastStart : top + start;
    gates.logs[top + lane] = log;
    gates.start[top + lane] = start;
    gates.strength[top + lane] = strength;
    gates.fromState[top + lane] = start < 0 ? fastExp2(log) : 0;
    lastLog = __shfl_sync(allLanes, log, warpLanes - 1);
    lastStart = __shfl_sync(allLanes, start, warpLanes - 1);
  }
  for (int token = lane; token < chunkTokens; token += warpLanes)
    gates.toEnd[token] = gates.start[token] == lastStart
                             ? fastExp2(lastLog - gates.logs[token])
                             : 0;
}

struct PrepareShared {
  KeyTile q, k;
  Gates gates;
  /// Below the diagonal, 1 minus the matrix to invert. The padding spreads a
  /// fragment's rows over the banks.
  alignas(16) float weights[chunkTokens][chunkTokens + 8];
};

/// Forward substitution in f32, for the column of T that is this thread's.
__device__ __forceinline__ void invert(const PrepareShared &shared,
                                       Packed<chunkTokens> &to) {
  auto own = static_cast<int>(threadIdx.x);
  Floats<8> column[chunkTokens / 8] = {};
#pragma unroll
  for (int row = 0; row < chunkTokens; ++row) {
    const auto *quads = reinterpret_cast<const float4 *>(shared.weights[row]);
    // Two sums halve the chain of dependent instructions.
    float sums[2] = {row == own ? 1.0F : 0.0F, 0};
#pragma unroll
    for (int first = 0; first < row; first += 4) {
      float4 quad = quads[first / 4];
      float weights[4] = {quad.x, quad.y, quad.z, quad.w};
#pragma unroll
      for (int i = 0; i < 4; ++i)
        if (first + i < row)
          sums[i % 2] += weights[i] * column[first / 8][first % 8 + i];
    }
    column[row / 8][row % 8] = sums[0] + sums[1];
  }
#pragma unroll
  for (int row = 0; row < chunkTokens; row += 8)
    store(to.at(own, row), column[row / 8]);
}

/// Fills a record's gates and T, and for the backward pass P.
__global__ void __launch_bounds__(ampereThreads)
    deltaRulePrepareKernel(const __grid_constant__ DeltaRule a) {
  auto &shared = sharedAs<PrepareShared>();
  HeadChunk at = a.ownChunk(a.v);
  int keyHead = a.keyHeadOf(at.head);
  if (keyHead < 0)
    return;
  a.load(shared.k, a.k, at, keyHead);
  if (a.isBackward())
    a.load(shared.q, a.q, at, keyHead);
  commitCopies();
  if (threadIdx.x < warpLanes)
    fillGates(a, at, shared.gates);
  awaitCopies<0>();

  ChunkRecord &record = a.recordOf(at);
  if (threadIdx.x < sizeof(Gates) / sizeof(uint4))
    reinterpret_cast<uint4 *>(&record.gates)[threadIdx.x] =
        reinterpret_cast<const uint4 *>(&shared.gates)[threadIdx.x];
  if (a.isBackward())
    record.scores.storeOwnRows(
        round(computeScores(shared.q, shared.k, shared.gates, a.scale)));

  TokenPairs weights = {};
  addProduct<keyColumns>(weights, plain(shared.k).ownRows(), plain(shared.k));
  Floats<2> factors = loadOwnRows(shared.gates.strength, -1);
  shared.gates.forEachPair(weights, [&](float &x, float decay, int, int half,
                                        int) { x *= decay * factors[half]; });
  weights.forEach([&](float x, int group, int half, int i) {
    shared
        .weights[warpTop() + ownRow() + 8 * half][8 * group + ownColumn() + i] =
        x;
  });
  __syncthreads();
  if (threadIdx.x < chunkTokens)
    invert(shared, record.inverse);
}

struct OutputShared {
  KeyTile q, k;
  SliceTile staging;
  ScanResult result;
  Gates gates;
};

__global__ void __launch_bounds__(ampereThreads)
    deltaRuleOutputKernel(const __grid_constant__ DeltaRule a) {
  auto &shared = sharedAs<OutputShared>();
  HeadChunk at = a.ownChunk(a.v);
  int keyHead = a.keyHeadOf(at.head);
  if (keyHead < 0) {
    for (int slice = 0; slice < a.slices; ++slice)
      a.store(Fragment<sliceColumns>{}, shared.staging, a.out, at, slice);
    return;
  }
  a.load(shared.q, a.q, at, keyHead);
  a.load(shared.k, a.k, at, keyHead);
  copyWhole(shared.gates, a.recordOf(at).gates);
  commitCopies();
  copyWhole(shared.result, a.resultOf(at, 0));
  commitCopies();
  awaitCopies<1>();
  auto scores =
      rounded(computeScores(shared.q, shared.k, shared.gates, a.scale));

  for (int slice = 0; slice < a.slices; ++slice) {
    awaitCopies<0>();
    Fragment<sliceColumns> out = {};
    addProduct<keyColumns>(out, plain(shared.q).ownRows(),
                           plain(shared.result.state));
    out.scaleRows(loadOwnRows(shared.gates.fromState, a.scale));
    addProduct<chunkTokens>(out, scores, plain(shared.result.written));
    if (slice + 1 < a.slices) {
      __syncthreads();
      copyWhole(shared.result, a.resultOf(at, slice + 1));
      commitCopies();
    }
    a.store(out, shared.staging, a.out, at, slice);
  }
}

template <typename Call>
void addDeltaRule(const Call &call, Launcher &launcher) {
  kernels::forEachOperand(call, [&](const kernels::OperandSpec &spec,
                                    const Tensor &operand) {
    if (operand.dtype == DType::BF16 ||
        spec.effect == kernels::Effect::Workspace)
      launcher.require(hasAlignedRows(operand), "heads aligned to 16 bytes");
  });
  DeltaRule a(call);
  launcher.add(deltaRulePrepareKernel, a.gridFor(a.v, sizeof(PrepareShared)),
               a);
  addDeltaRuleScans(a, launcher);
  if (a.isBackward())
    addDeltaRuleGradients(a, launcher);
  else
    launcher.add(deltaRuleOutputKernel, a.gridFor(a.v, sizeof(OutputShared)),
                 a);
}

} // namespace

void addKernel(const kernels::DeltaRuleKernel<Tensor> &any,
               Launcher &launcher) {
  std::visit([&](const auto &call) { addDeltaRule(call, launcher); }, any);
}

} // namespace sprun::cuda
