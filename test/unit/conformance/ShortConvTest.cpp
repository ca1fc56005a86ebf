#include "Recurrent.h"

namespace sprun {
namespace {

struct ConvSetting {
  int64_t size, taps;
  bool silu, unitLength;
};

/// Three heads, one of them padding, that use two of a weight's four.
struct ConvProblem {
  ConvProblem(Device &device, DType dtype, const DocumentLengths &rows,
              ConvSetting setting)
      : setting(setting), starts(markStarts(device, rows)),
        shape{starts.shape[0], starts.shape[1], 3, setting.size},
        x(makeTokens(device, dtype, shape, drawNormals(shape, 1), 8)),
        dy(makeTokens(device, dtype, shape, drawNormals(shape, 2), 0)),
        weight(device.random(DType::F32, {4, setting.size, setting.taps})),
        filters(device.ints({3, -1, 1})) {}

  struct Results {
    Array y, dx;
  };

  Results launch(Device &device, const Tensor &dweight = {}) const {
    Results results{makeTokens(device, x.dtype, shape, {}, 16),
                    makeTokens(device, x.dtype, shape, {}, 8)};
    device.launch(kernels::ShortConv<Tensor>{x, weight, filters, starts,
                                             results.y, setting.silu,
                                             setting.unitLength});
    int64_t words = shortConvGradWorkspace(device.target, shape[0], shape[1],
                                           shape[2], shape[3], setting.taps);
    device.launch(kernels::ShortConvGrad<Tensor>{
        x, weight, filters, starts, dy, results.dx, dweight,
        device.nans(DType::F32, {words}), setting.silu, setting.unitLength});
    return results;
  }

  /// Calls body(channel, index in x, index in weight) for each term of a head.
  template <typename Body>
  void forEachTap(int64_t token, int64_t head, Body body) const {
    auto filter = static_cast<int64_t>(filters[head]);
    for (int64_t back = 0; filter >= 0 && back < setting.taps; ++back) {
      for (int64_t channel = 0; channel < setting.size; ++channel)
        body(channel, ((token - back) * 3 + head) * setting.size + channel,
             (filter * setting.size + channel + 1) * setting.taps - 1 - back);
      if (isStart(starts, token - back))
        break;
    }
  }

  void addExpected(int64_t token, int64_t head, Values &y, Values &dx,
                   Values &dweight) const {
    int64_t size = setting.size, first = (token * 3 + head) * size;
    Values sums(size), slopes(size, 1);
    forEachTap(token, head, [&](int64_t channel, int64_t input, int64_t tap) {
      sums[channel] += x[input] * weight[tap];
    });
    double squares = 1e-6, along = 0;
    for (int64_t i = 0; i < size; ++i) {
      if (setting.silu) {
        double gate = 1 / (1 + std::exp(-sums[i]));
        slopes[i] = gate * (1 + sums[i] * (1 - gate));
        sums[i] *= gate;
      }
      squares += sums[i] * sums[i];
      along += sums[i] * dy[first + i];
    }
    double length = setting.unitLength ? std::sqrt(squares) : 1;
    double radial = setting.unitLength ? along / squares : 0;
    for (int64_t i = 0; i < size; ++i)
      y[first + i] = sums[i] / length;
    forEachTap(token, head, [&](int64_t i, int64_t input, int64_t tap) {
      double grad = (dy[first + i] - radial * sums[i]) / length * slopes[i];
      dx[input] += grad * weight[tap];
      dweight[tap] += grad * x[input];
    });
  }

  ConvSetting setting;
  Array starts;
  Shape shape;
  Array x, dy, weight, filters;
};

void checkConv(Device &device, DType dtype, const DocumentLengths &rows,
               ConvSetting setting) {
  SCOPED_TRACE(testing::Message()
               << "size " << setting.size << ", taps " << setting.taps);
  ConvProblem problem(device, dtype, rows, setting);
  Array dweight = device.random(DType::F32, problem.weight.shape);
  auto results = problem.launch(device, dweight);

  Values y(problem.x.values.size()), dx = y, sums = dweight.values;
  for (int64_t token = 0; token < std::ssize(problem.starts.values); ++token)
    for (int64_t head = 0; head < 3; ++head)
      problem.addExpected(token, head, y, dx, sums);
  bool isBf16 = dtype == DType::BF16;
  expectEachNear(device, results.y, 2, y, isBf16 ? 6e-3 : 2e-6, "y");
  expectEachNear(device, results.dx, 2, dx, isBf16 ? 6e-3 : 2e-6, "dx");
  // For a result in bf16, SiLU may use a quicker exponential.
  expectEachNear(device, dweight, 0, sums, isBf16 ? 5e-5 : 2e-6, "dweight");
}

TEST_P(Conformance, ShortConvInPackedRows) {
  for (ConvSetting setting : {ConvSetting{128, 4, true, true},
                              {24, 4, true, true},
                              {40, 3, false, false},
                              {16, 2, false, true},
                              {8, 1, true, false}})
    checkConv(device, dtype, packedRows(), setting);
}

TEST_P(Conformance, ShortConvAtEdgeSizes) {
  for (int64_t length : {1, 2, 64, 65})
    checkConv(device, dtype, {{length}}, {8, 4, true, true});
  checkConv(device, dtype, {{30, 40}}, {328, 3, true, false});
  if (!isGpu(device.target))
    checkConv(device, dtype, {{30, 40}}, {21, 4, true, true});
}

TEST_P(Conformance, ShortConvKeepsDocumentsApart) {
  ConvProblem problem(device, dtype, {{62, 3, 64, 9}}, {16, 4, true, true});
  auto before = problem.launch(device);
  for (TokenRange document : {TokenRange{62, 65}, {65, 129}}) {
    ConvProblem changed = problem;
    changed.x = document.halve(device, problem.x);
    changed.dy = document.halve(device, problem.dy);
    auto after = changed.launch(device);
    document.expectOnlyTheseDiffer(device, before.y, after.y);
    document.expectOnlyTheseDiffer(device, before.dx, after.dx);
  }
}

} // namespace
} // namespace sprun
