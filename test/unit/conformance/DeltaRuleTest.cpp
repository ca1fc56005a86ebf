#include "DeltaRuleReference.h"

namespace sprun {
namespace {

struct DeltaRuleSetting {
  DocumentLengths rows;
  /// Each value head's key head, of `keyHeadCount`.
  Values keyHeads;
  int64_t keyHeadCount, keySize, valueSize;
};

/// They lean one way, as after SiLU, so that a token erases much of what the
/// ones before it wrote.
Values drawUnitVectors(const Shape &shape, uint64_t seed) {
  Values values = drawNormals(shape, seed);
  for (auto head = values.begin(); head != values.end(); head += shape[3]) {
    std::span vector(head, shape[3]);
    double squares = 0;
    for (double &value : vector)
      squares += std::pow(value += 0.5, 2);
    for (double &value : vector)
      value /= std::sqrt(squares);
  }
  return values;
}

/// Heads forget slowly, hardly at all, now and then wholly, and at once.
double drawDecay(int64_t head, double normal) {
  switch (head % 4) {
  case 0:
    return -0.02 * std::exp(normal);
  case 1:
    return -1e-7;
  case 2:
    return normal > 1 ? -100 : -1e-3;
  default:
    return -20 - std::abs(normal);
  }
}

DeltaRuleInputs drawInputs(Device &device, DType dtype,
                           const DeltaRuleSetting &setting) {
  Array starts = markStarts(device, setting.rows);
  int64_t rows = starts.shape[0], length = starts.shape[1];
  int64_t heads = std::ssize(setting.keyHeads);
  Shape keys = {rows, length, setting.keyHeadCount, setting.keySize};
  Shape values = {rows, length, heads, setting.valueSize};
  Shape gates = {rows, length, heads};
  Values decay = drawNormals(gates, 1), strength = drawNormals(gates, 2);
  for (int64_t i = 0; i < std::ssize(decay); ++i) {
    decay[i] = drawDecay(i % heads, decay[i]);
    strength[i] = 1 / (1 + std::exp(-2 * strength[i]));
  }
  return {starts,
          device.ints(setting.keyHeads),
          makeTokens(device, dtype, keys, drawUnitVectors(keys, 3), 8),
          makeTokens(device, dtype, keys, drawUnitVectors(keys, 4), 16),
          makeTokens(device, dtype, values, drawNormals(values, 5), 24),
          makeTokens(device, DType::F32, gates, decay, 1),
          makeTokens(device, DType::F32, gates, strength, 2),
          makeTokens(device, dtype, values, drawNormals(values, 6), 0),
          0.3};
}

constexpr std::array deltaRuleResults = {"out", "dq",     "dk",
                                         "dv",  "ddecay", "dstrength"};

/// In the order of `deltaRuleResults`.
std::vector<Array> launchDeltaRule(Device &device, const DeltaRuleInputs &in) {
  std::vector<Array> to;
  for (const Array *like :
       {&in.v, &in.q, &in.k, &in.v, &in.decay, &in.strength})
    to.push_back(
        makeTokens(device, like->dtype, like->shape, {}, 8 * std::ssize(to)));
  RecurrentShape shape = kernels::recurrentShapeOf(in, sizeOf(in.v.dtype));
  device.launch(kernels::DeltaRule<Tensor>{
      in.q, in.k, in.v, in.keyHeads, in.decay, in.strength, in.starts, to[0],
      device.nans(DType::F32, {deltaRuleWorkspace(device.target, shape)}),
      in.scale});
  device.launch(kernels::DeltaRuleGrad<Tensor>{
      in.q, in.k, in.v, in.keyHeads, in.decay, in.strength, in.starts, in.dout,
      to[1], to[2], to[3], to[4], to[5],
      device.nans(DType::F32, {deltaRuleGradWorkspace(device.target, shape)}),
      in.scale});
  return to;
}

void checkDeltaRule(Device &device, DType dtype,
                    const DeltaRuleSetting &setting) {
  SCOPED_TRACE(testing::Message()
               << "sizes " << setting.keySize << " and " << setting.valueSize
               << ", first document " << setting.rows[0][0]);
  DeltaRuleInputs in = drawInputs(device, dtype, setting);
  std::vector<Array> results = launchDeltaRule(device, in);
  DeltaRuleReference plain(in);
  std::array expected = {plain.out, plain.dq,     plain.dk,
                         plain.dv,  plain.ddecay, plain.dstrength};
  // A result has been through about six products, each with rounded operands.
  double tolerance = dtype == DType::BF16 ? 1.2e-2 : 4e-6;
  for (size_t i = 0; i < results.size(); ++i)
    expectEachNear(device, results[i], 2, expected[i], tolerance,
                   deltaRuleResults[i]);
}

// Key head 1 is shared, 2 is unused, and 3 has the head that forgets at once.
TEST_P(Conformance, DeltaRuleInPackedRows) {
  checkDeltaRule(device, dtype, {packedRows(), {1, 0, 1, 3, -1}, 4, 24, 40});
}

TEST_P(Conformance, DeltaRuleWithWideHeads) {
  checkDeltaRule(device, dtype, {{{150, 50}}, {0, 0}, 1, 128, 128});
  checkDeltaRule(device, dtype, {{{70}}, {0}, 1, 64, 72});
  if (!isGpu(device.target))
    checkDeltaRule(device, dtype, {{{70}}, {0}, 1, 131, 7});
}

TEST_P(Conformance, DeltaRuleAtEdgeLengths) {
  for (int64_t length : {1, 2, 63, 64, 65})
    checkDeltaRule(device, dtype, {{{length}}, {0}, 1, 16, 16});
}

// A GPU walks a long row in parts, which meet where a document starts. Here one
// part has several starts and another has none.
TEST_P(Conformance, DeltaRuleInALongRow) {
  checkDeltaRule(device, dtype, {{{300, 2000, 100, 730}}, {-1, 0}, 1, 16, 8});
}

TEST_P(Conformance, DeltaRuleKeepsDocumentsApart) {
  DeltaRuleInputs in =
      drawInputs(device, dtype, {{{70, 5, 130, 20}}, {0, 0}, 1, 16, 16});
  std::vector<Array> before = launchDeltaRule(device, in);
  for (TokenRange document : {TokenRange{0, 70}, {70, 75}, {75, 205}}) {
    DeltaRuleInputs changed = in;
    for (Array *array : {&changed.q, &changed.k, &changed.v, &changed.decay,
                         &changed.strength, &changed.dout})
      *array = document.halve(device, *array);
    std::vector<Array> after = launchDeltaRule(device, changed);
    for (size_t i = 0; i < after.size(); ++i) {
      SCOPED_TRACE(deltaRuleResults[i]);
      document.expectOnlyTheseDiffer(device, before[i], after[i]);
    }
  }
}

// Five threads cut this state into slices, and one does not.
TEST_P(Conformance, DeltaRuleGivesTheSameBitsOnOneThread) {
  DeltaRuleSetting setting{{{100, 40}}, {0}, 1, 32, 64};
  auto compute = [&] {
    std::vector<Values> results;
    for (const Array &result :
         launchDeltaRule(device, drawInputs(device, dtype, setting)))
      results.push_back(device.read(result));
    return results;
  };
  std::vector<Values> onFive = compute();
  device.backend.reset();
  device.backend = loadBackend(
      {device.target, *world, {.ranks = 1, .localRank = 0, .threads = 1}});
  EXPECT_TRUE(compute() == onFive);
}

TEST_P(Conformance, DeltaRuleReferenceHasTheGradientsOfItsResult) {
  DeltaRuleInputs in = drawInputs(device, dtype, {{{6, 5}}, {0, 0}, 1, 4, 3});
  DeltaRuleReference plain(in);
  auto expectSlopes = [&](Array &input, const Values &grads) {
    constexpr double step = 1e-5;
    for (size_t i = 0; i < grads.size(); ++i) {
      auto lossAfter = [&](double change) {
        input.values[i] += change;
        Values out = DeltaRuleReference(in).out;
        input.values[i] -= change;
        return std::inner_product(out.begin(), out.end(),
                                  in.dout.values.begin(), 0.0);
      };
      EXPECT_NEAR((lossAfter(step) - lossAfter(-step)) / (2 * step), grads[i],
                  1e-7);
    }
  };
  expectSlopes(in.q, plain.dq);
  expectSlopes(in.k, plain.dk);
  expectSlopes(in.v, plain.dv);
  expectSlopes(in.decay, plain.ddecay);
  expectSlopes(in.strength, plain.dstrength);
}

} // namespace
} // namespace sprun
