// FlashMask against attention under a dense mask.

#include "AttentionReference.h"
#include "schema/KernelLayout.h"

namespace sprun {
namespace {

using Problem = AttentionProblem;
using Bounds = std::array<int64_t, maskPlanes>;
using MaskRule = std::function<Bounds(int64_t row, int64_t key)>;

/// Query head 2 is padding, and no query reads KV head 1.
Problem withOddHeads(int64_t headSize, double dropout = 0) {
  return {headSize, 203, 2, {0, 2, -1, 0}, 3, dropout};
}

Array makeMask(Device &device, const Problem &problem, const MaskRule &rule) {
  Values bounds;
  for (int64_t row = 0; row < problem.rows; ++row)
    for (int64_t plane = 0; plane < maskPlanes; ++plane)
      for (int64_t key = 0; key < problem.length; ++key)
        bounds.push_back(static_cast<double>(rule(row, key)[plane]));
  return device.make(DType::I32, {problem.rows, maskPlanes, problem.length},
                     bounds);
}

/// With 24 significant bits, since a device's values pass through f32.
Array drawWords(Device &device, const Shape &shape, uint64_t seed) {
  Values words(elementCount(shape));
  for (size_t index = 0; index < words.size(); ++index)
    words[index] =
        (static_cast<int32_t>(Random(seed).bits(index)) & ~0xFF) >> index % 9;
  return device.make(DType::I32, shape, words);
}

AttentionInputs makeInputs(Device &device, DType dtype, const Problem &p) {
  auto draw = [&](int64_t heads, int64_t size, int64_t gap) {
    return device.random(dtype, {p.rows, p.length, heads, size}, gap);
  };
  int64_t gap = isGpu(device.target) ? 8 : 2;
  return {draw(p.heads(), p.headSize, gap),
          draw(p.kvHeads, p.headSize, 0),
          draw(p.kvHeads, p.valueSize, 2 * gap),
          draw(p.heads(), p.valueSize, 0),
          drawWords(device, {p.rows, p.length}, 1),
          drawWords(device, {p.heads()}, 2)};
}

/// Returns the arguments of the backward pass.
kernels::FlashMaskGrad<Tensor> runBothPasses(Device &device, const Problem &p,
                                             const AttentionInputs &inputs,
                                             const Array &mask,
                                             int64_t algorithm = 0) {
  auto [count, fields] = maskTilesShape(device.target, p.length);
  Array tiles = device.nans(DType::I32, {p.rows, count, fields});
  device.launch(kernels::MaskTiles<Tensor>{.mask = mask, .tiles = tiles});

  auto like = [&](const Array &x) { return device.nans(x.dtype, x.shape); };
  AttentionShape shape{p.rows,    p.length,   p.heads(),
                       p.kvHeads, p.headSize, sizeOf(inputs.q.dtype),
                       algorithm};
  kernels::FlashMaskGrad<Tensor> call{
      .q = inputs.q,
      .k = inputs.k,
      .v = inputs.v,
      .kvHeads = device.ints(p.kvHeadOf),
      .mask = mask,
      .tiles = tiles,
      .out = like(inputs.dout),
      .lse = device.nans(DType::F32, {p.rows, p.heads(), p.length}),
      .dout = inputs.dout,
      .dq = like(inputs.q),
      .dk = like(inputs.k),
      .dv = like(inputs.v),
      .workspace =
          device.nans(DType::F32, {forwardWorkspace(device.target, shape)}),
      .scale = p.scale(),
      .softCap = p.softCap,
      .algorithm = algorithm};
  if (p.dropout > 0) {
    call.noise = inputs.noise;
    call.salts = inputs.salts;
    call.dropout = p.dropout;
  }
  kernels::FlashMask<Tensor> forward = call.forward();
  forward.algorithm = algorithm;
  device.launch(forward);
  call.workspace =
      device.nans(DType::F32, {backwardWorkspace(device.target, shape)});
  device.launch(call);
  return call;
}

void checkAttention(Device &device, DType dtype, const Problem &problem,
                    const MaskRule &rule, int64_t algorithm = 0) {
  SCOPED_TRACE(fmt::format("head sizes {} and {}, length {}", problem.headSize,
                           problem.valueSize, problem.length));
  Array mask = makeMask(device, problem, rule);
  AttentionInputs inputs = makeInputs(device, dtype, problem);
  auto call = runBothPasses(device, problem, inputs, mask, algorithm);
  AttentionReference reference(inputs, problem, mask);
  device.expectNear(call.out, reference.out);
  device.expectNear(call.dq, reference.dq);
  device.expectNear(call.dk, reference.dk);
  device.expectNear(call.dv, reference.dv);
}

/// Several tiles of every backend's, and a short last one.
constexpr int64_t longRow = 661;

/// A GPU has other kernels for each of these head sizes.
void checkLongRow(Device &device, DType dtype, const MaskRule &rule) {
  for (int64_t headSize : {16, 72})
    checkAttention(device, dtype, {headSize, longRow}, rule);
}

/// The segment that holds `key`.
std::pair<int64_t, int64_t> segmentOf(int64_t key,
                                      std::initializer_list<int64_t> ends) {
  const int64_t *end = std::ranges::upper_bound(ends, key);
  return {end == ends.begin() ? 0 : end[-1], *end};
}

TEST_P(Conformance, AttentionAtEachHeadSize) {
  for (int64_t headSize : {2, 8, 22, 64, 80, 128, 200, 256, 264, 512})
    if (supportsHeadSize(device.target, headSize))
      checkAttention(device, dtype, withOddHeads(headSize),
                     [](int64_t row, int64_t key) {
                       int64_t end = row ? segmentOf(key, {3, 150, 203}).second
                                         : segmentOf(key, {64, 65, 203}).second;
                       return Bounds{1, end, 203, 203, 203};
                     });
}

// On a GPU, 192 and 128 have kernels of their own, which smaller sizes also
// take.
TEST_P(Conformance, AttentionWithNarrowerValues) {
  for (auto [headSize, valueSize] : {std::pair{22, 6},
                                     {64, 40},
                                     {128, 56},
                                     {136, 8},
                                     {192, 128},
                                     {192, 136},
                                     {512, 72}}) {
    if (!supportsHeadSize(device.target, headSize))
      continue;
    Problem problem{headSize, 139, 1, {1, -1, 1}, 2};
    problem.valueSize = valueSize;
    checkAttention(device, dtype, problem, [](int64_t, int64_t key) {
      return Bounds{1, segmentOf(key, {5, 139}).second, 139};
    });
  }
}

// Whole, partial and skipped blocks, and queries that see nothing.
TEST_P(Conformance, AttentionWithWideHeadsInALongRow) {
  static constexpr int64_t length = 400;
  for (auto [headSize, valueSize] :
       {std::pair{192, 128}, {256, 256}, {512, 512}}) {
    Problem problem{headSize, length, 1, {0}};
    problem.valueSize = valueSize;
    checkAttention(device, dtype, problem, [](int64_t, int64_t key) {
      if (key < 130)
        return Bounds{0, 128, 384, 0, 3};
      return Bounds{1, std::min(length, key + 9), length, 256, 384};
    });
  }
}

TEST_P(Conformance, AttentionAtEdgeLengths) {
  for (int64_t length : {30, 128, 129})
    for (int64_t causal : {0, 1})
      checkAttention(device, dtype, {64, length},
                     [=](int64_t, int64_t) { return Bounds{causal}; });
}

TEST_P(Conformance, AttentionInBidirectionalDocuments) {
  checkLongRow(device, dtype, [](int64_t, int64_t key) {
    auto [start, end] = segmentOf(key, {128, 131, 600, longRow});
    return Bounds{0, end, longRow, 0, start};
  });
}

TEST_P(Conformance, AttentionInAWindowWithGlobalKeys) {
  checkLongRow(device, dtype, [](int64_t, int64_t key) {
    return Bounds{1, key < 5 ? longRow : std::min(longRow, key + 20), longRow};
  });
}

/// Where tiles of keys take turns, the last heads take their global keys in
/// another order.
void checkGlobalTokens(Device &device, DType dtype, int64_t algorithm) {
  static constexpr int64_t length = 1500, global = 140;
  auto rule = [](int64_t row, int64_t key) {
    if (key < global)
      return Bounds{};
    return Bounds{row == 0, std::min(length, key + 20), length, global,
                  std::max(global, key - 20)};
  };
  checkAttention(device, dtype, {72, length, 2, {0, 1}, 2}, rule, algorithm);
}

TEST_P(Conformance, AttentionWithGlobalTokensInManyHeads) {
  checkGlobalTokens(device, dtype, 0);
}

TEST_P(Conformance, AttentionToASharedPrompt) {
  checkLongRow(device, dtype, [](int64_t, int64_t key) {
    auto [start, end] = segmentOf(key, {100, 400, 640, longRow});
    return Bounds{1, start == 0 ? 640 : end, longRow};
  });
}

TEST_P(Conformance, AttentionInBlocksThatTheLastOneSees) {
  checkLongRow(device, dtype, [](int64_t, int64_t key) {
    int64_t end = segmentOf(key, {130, 256, 530, longRow}).second;
    return Bounds{1, std::min<int64_t>(end, 530), 530};
  });
}

TEST_P(Conformance, AttentionToAPrefix) {
  checkLongRow(device, dtype, [](int64_t, int64_t key) {
    auto [start, end] = segmentOf(key, {90, longRow});
    return Bounds{0, end, longRow, 0, key < start + 200 ? start : key};
  });
}

TEST_P(Conformance, AttentionWithQueriesThatSeeNothing) {
  checkAttention(device, dtype, withOddHeads(16), [](int64_t row, int64_t) {
    return row == 0 ? Bounds{0, 60, 130, 200, 203} : Bounds{1, 0, 203, 0, 0};
  });
}

/// Bounds that change every key make partial tiles; every 128, whole ones too.
MaskRule drawBounds(uint64_t seed, int64_t length) {
  int64_t run = seed == 0 ? 1 : 64 << seed % 2;
  return [=](int64_t row, int64_t key) {
    Bounds bounds;
    for (int64_t plane = 0; plane < maskPlanes; ++plane)
      bounds[plane] = static_cast<int64_t>(
          Random(seed).fork(row * length + key / run).bits(plane) %
          (plane == Causal ? 2 : length + 1));
    std::sort(&bounds[FirstStart], &bounds[FirstEnd] + 1);
    std::sort(&bounds[SecondStart], &bounds[SecondEnd] + 1);
    return bounds;
  };
}

TEST_P(Conformance, AttentionUnderRandomBounds) {
  for (uint64_t seed = 0; seed < 8; ++seed)
    checkAttention(device, dtype, {seed < 4 ? 8 : 72, longRow, 1, {0}},
                   drawBounds(seed, longRow));
}

// With a row for each thread, the CPU takes its largest groups of queries and
// runs of keys, whose tiles then differ in what they see.
TEST_P(Conformance, AttentionInARowForEachThread) {
  if (isGpu(device.target))
    GTEST_SKIP() << "a GPU's blocks do not depend on the number of rows";
  constexpr int64_t length = 600;
  checkAttention(device, dtype, {72, length, 5, {0, 0}, 1, 0.1},
                 drawBounds(2, length));
}

/// A warp looks at 32 tiles at a time, and this row has more.
void checkVeryLongRow(Device &device, DType dtype, int64_t algorithm) {
  static constexpr int64_t length = 4500;
  auto rule = [](int64_t, int64_t key) {
    bool isGlobal = key == 0 || key == 2100;
    return Bounds{1, isGlobal ? length : std::min(length, key + 9), length};
  };
  checkAttention(device, dtype, {8, length, 1, {0}}, rule, algorithm);
}

TEST_P(Conformance, AttentionInAVeryLongRow) {
  checkVeryLongRow(device, dtype, 0);
}

TEST_P(Conformance, AttentionWithDropoutAtEachHeadSize) {
  for (int64_t headSize : {22, 64, 128, 200, 264})
    if (supportsHeadSize(device.target, headSize))
      checkAttention(device, dtype, withOddHeads(headSize, 0.25),
                     [](int64_t row, int64_t key) {
                       return Bounds{row, key < 70 ? 150 : 203, 203};
                     });
}

TEST_P(Conformance, AttentionWithDropoutInALongRow) {
  for (int64_t headSize : {16, 72})
    checkAttention(device, dtype, {headSize, longRow, 1, {0, 0}, 1, 0.1},
                   [](int64_t, int64_t key) {
                     return Bounds{1, segmentOf(key, {70, longRow}).second,
                                   longRow};
                   });
}

TEST_P(Conformance, AttentionWithASoftCap) {
  for (int64_t headSize : {24, 128, 200, 264}) {
    Problem problem = withOddHeads(headSize);
    problem.softCap = 2.5;
    // The second row has whole tiles, and queries that see nothing.
    auto rule = [](int64_t row, int64_t key) {
      return row == 0 ? Bounds{1, key < 70 ? 150 : 203, 203}
                      : Bounds{0, 190, 203};
    };
    checkAttention(device, dtype, problem, rule);
    if (!isGpu(device.target)) {
      problem.dropout = 0.25;
      checkAttention(device, dtype, problem, rule);
    }
  }
}

TEST_P(Conformance, AttentionDropsItsShareOfWeights) {
  constexpr int64_t length = 128;
  // With these values, a query's output is its row of weights.
  Values identity(length * length);
  for (int64_t key = 0; key < length; ++key)
    identity[key * length + key] = 1;
  for (double dropout : {0.1, 0.6}) {
    Problem problem{length, length, 1, {0, 0}, 1, dropout};
    AttentionInputs inputs = makeInputs(device, dtype, problem);
    inputs.v = device.make(dtype, inputs.v.shape, identity);
    Array mask =
        makeMask(device, problem, [](int64_t, int64_t) { return Bounds{}; });
    Values weights =
        device.read(runBothPasses(device, problem, inputs, mask).out);
    // The bound is four standard deviations or more.
    EXPECT_NEAR(static_cast<double>(std::ranges::count(weights, 0)) /
                    static_cast<double>(weights.size()),
                dropout, 0.011);
  }
}

TEST_P(Conformance, AttentionGivesTheSameBitsTwice) {
  Problem problem{128, longRow};
  Array mask =
      makeMask(device, problem, [](int64_t, int64_t) { return Bounds{1}; });
  AttentionInputs inputs = makeInputs(device, dtype, problem);
  for (int64_t algorithm : {0, 1}) {
    auto first = runBothPasses(device, problem, inputs, mask, algorithm);
    auto second = runBothPasses(device, problem, inputs, mask, algorithm);
    EXPECT_TRUE(device.read(first.out) == device.read(second.out));
    EXPECT_TRUE(device.read(first.dq) == device.read(second.dq));
    EXPECT_TRUE(device.read(first.dk) == device.read(second.dk));
    EXPECT_TRUE(device.read(first.dv) == device.read(second.dv));
  }
}

// The tests of algorithm 1 below cover every algorithm while this one holds.
TEST_P(Conformance, AttentionCountsItsAlgorithms) {
  auto count = [&](const Problem &problem) {
    auto call = runBothPasses(
        device, problem, makeInputs(device, dtype, problem),
        makeMask(device, problem, [](int64_t, int64_t) { return Bounds{}; }));
    return std::pair(device.backend->countAlgorithms(call.forward()),
                     device.backend->countAlgorithms(call));
  };
  using Counts = std::pair<int64_t, int64_t>;
  EXPECT_EQ(count({64, 9}), Counts(1 + (device.target == Target::Sm90),
                                   1 + (device.target == Target::Sm80)));
  EXPECT_EQ(count({136, 9}), Counts(1, 1));
  EXPECT_EQ(count({64, 9, 1, {0}, 1, 0.1}), Counts(1, 1));
  EXPECT_EQ(count({64, 9, 1, {0}, 1, 0, 2.5}), Counts(1, 1));
}

TEST_P(Conformance, AttentionByAlgorithm1AtEachSize) {
  // Rows that see nothing, and heads that are packed though their keys differ.
  Problem narrow = withOddHeads(24), wide{128, 139, 1, {1, -1, 0, 0}, 2};
  wide.valueSize = 56;
  auto rule = [](int64_t row, int64_t key) {
    return row == 0 ? Bounds{1, key < 65 ? 65 : 203, 203}
                    : Bounds{0, 60, 130, 200, 203};
  };
  for (const Problem &problem : {narrow, wide})
    checkAttention(device, dtype, problem, rule, 1);
}

TEST_P(Conformance, AttentionByAlgorithm1UnderRandomBounds) {
  // From one to four heads share their keys.
  for (uint64_t seed = 0; seed < 4; ++seed)
    checkAttention(device, dtype,
                   {seed % 2 ? 8 : 72, longRow, 1, Values(seed + 1)},
                   drawBounds(seed, longRow), 1);
}

TEST_P(Conformance, AttentionByAlgorithm1WithGlobalTokens) {
  checkGlobalTokens(device, dtype, 1);
  checkVeryLongRow(device, dtype, 1);
}

TEST_P(Conformance, AttentionFallsBackFromAnAlgorithmThatItLacks) {
  auto causal = [](int64_t, int64_t) { return Bounds{1}; };
  checkAttention(device, dtype, {136, 70}, causal, 1);
  checkAttention(device, dtype, {64, 70, 1, {0}, 1, 0.25}, causal, 1);
  checkAttention(device, dtype, {64, 70}, causal, 7);
}

} // namespace
} // namespace sprun
