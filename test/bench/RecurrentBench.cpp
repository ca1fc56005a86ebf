// Times the delta rule and the short convolution of its keys through a backend,
// in bf16, on one row of random data. delta_rule.py runs it.
//
// Usage: recurrent-bench TARGET SECONDS LENGTH DOCUMENT KEY_HEADS HEADS SIZE
//
// It prints a line of JSON. The conformance suite's rows are short, so this
// also checks the last head's result against a plain loop.

#include "TimedDevice.h"
#include "support/Error.h"
#include "support/JsonLine.h"
#include "support/Text.h"

using namespace sprun;

namespace {

class RecurrentCase : TimedDevice {
public:
  RecurrentCase(Target target, RecurrentShape size, int64_t document)
      : TimedDevice(target), size(size), document(document) {
    Shape keys = {1, size.length, size.keyHeads, size.keySize};
    Shape values = {1, size.length, size.heads, size.valueSize};
    Shape gates = {1, size.length, size.heads};
    Shape taps = {size.keyHeads, size.keySize, maxConvTaps};
    Tensor starts = tabulate<int32_t>(
        {1, size.length}, [&](int64_t i) { return i % document == 0; });
    conv = {.x = make(DType::BF16, keys, draw(keys, 0)),
            .weight = tabulate<float>(
                taps, [](int64_t i) { return Random(1).normal(i) / 2; }),
            .filters =
                tabulate<int32_t>({size.keyHeads}, [](int64_t i) { return i; }),
            .starts = starts,
            .y = make(DType::BF16, keys),
            .silu = true,
            .unitLength = true};
    convGrad = {.x = conv.x,
                .weight = conv.weight,
                .filters = conv.filters,
                .starts = starts,
                .dy = make(DType::BF16, keys),
                .dx = make(DType::BF16, keys),
                .dweight = tabulate<float>(taps, [](int64_t) { return 0; }),
                .workspace =
                    make(DType::F32, {shortConvGradWorkspace(
                                         target, 1, size.length, size.keyHeads,
                                         size.keySize, maxConvTaps)}),
                .silu = true,
                .unitLength = true};
    auto fraction = [](int64_t i) {
      return static_cast<double>(Random(2).bits(i) % 1000 + 1) / 1000;
    };
    backward = {.q = make(DType::BF16, keys, draw(keys, 3)),
                .k = conv.y,
                .v = make(DType::BF16, values, draw(values, 4)),
                .keyHeads = tabulate<int32_t>(
                    {size.heads},
                    [&](int64_t i) { return i * size.keyHeads / size.heads; }),
                .decay = tabulate<float>(
                    gates, [&](int64_t i) { return -0.05 * fraction(2 * i); }),
                .strength = tabulate<float>(
                    gates, [&](int64_t i) { return fraction(2 * i + 1); }),
                .starts = starts,
                .dout = make(DType::BF16, values, draw(values, 5)),
                .dq = make(DType::BF16, keys),
                .dk = convGrad.dy,
                .dv = make(DType::BF16, values),
                .ddecay = make(DType::F32, gates),
                .dstrength = make(DType::F32, gates),
                .workspace =
                    make(DType::F32, {deltaRuleGradWorkspace(target, size)}),
                .scale = 1 / std::sqrt(size.keySize)};
    forward = backward.forward();
    forward.out = make(DType::BF16, values);
  }

  /// Each kernel reads a result of one before it.
  void report(double seconds) {
    auto measure = [&](const KernelCall &call) {
      Task task = backend->prepare(call, Stream::Compute);
      // The first call takes the page faults.
      task();
      backend->synchronize();
      return time(task, seconds);
    };
    std::array times = {measure(conv), measure(forward), measure(backward),
                        measure(convGrad)};
    fmt::print(R"({{"conv": {:.4g}, "forward": {:.4g}, "backward": {:.4g}, )"
               R"("conv_grad": {:.4g}, "sampled_error": {}}})"
               "\n",
               times[0], times[1], times[2], times[3],
               jsonNumber(sampleError()).dump());
  }

private:
  template <typename T, typename Formula>
  Tensor tabulate(const Shape &shape, Formula formula) {
    std::vector<T> values(elementCount(shape));
    for (int64_t i = 0; i < std::ssize(values); ++i)
      values[i] = static_cast<T>(formula(i));
    return make(std::is_integral_v<T> ? DType::I32 : DType::F32, shape, values);
  }

  double sampleError() {
    Vectors q = read<BFloat16>(forward.q), k = read<BFloat16>(forward.k);
    Vectors v = read<BFloat16>(forward.v), out = read<BFloat16>(forward.out);
    std::vector decay = read<float>(forward.decay);
    std::vector strength = read<float>(forward.strength);
    int64_t width = size.keySize;
    // A row for each value.
    std::vector<double> state(width * width), expected(width);
    RelativeError error;
    // Earlier tokens than these have decayed to nothing at the last ones.
    int64_t first = std::max<int64_t>(size.length - 4096, 0);
    for (int64_t token = first; token < size.length; ++token) {
      int64_t gate = (token + 1) * size.heads - 1;
      int64_t key = ((token + 1) * size.keyHeads - 1) * width;
      double kept = token % document == 0 ? 0 : std::exp(decay[gate]);
      for (int64_t j = 0; j < width; ++j) {
        double *row = &state[j * width];
        double missing = static_cast<float>(v[gate * width + j]);
        for (int64_t i = 0; i < width; ++i)
          missing -= (row[i] *= kept) * static_cast<float>(k[key + i]);
        expected[j] = 0;
        for (int64_t i = 0; i < width; ++i) {
          row[i] += strength[gate] * missing * static_cast<float>(k[key + i]);
          expected[j] +=
              forward.scale * row[i] * static_cast<float>(q[key + i]);
        }
      }
      if (token >= size.length - 2048)
        error.add(&out[gate * width], expected);
    }
    return error.value();
  }

  RecurrentShape size;
  int64_t document;
  kernels::ShortConv<Tensor> conv{};
  kernels::ShortConvGrad<Tensor> convGrad{};
  kernels::DeltaRule<Tensor> forward{};
  kernels::DeltaRuleGrad<Tensor> backward{};
};

} // namespace

int main(int argc, char **argv) {
  return runMain("recurrent-bench", [&] {
    std::vector<int64_t> numbers;
    for (int next = 3; next < argc; ++next)
      numbers.push_back(parseInteger(argv[next]).value_or(0));
    if (argc != 8 || !findTarget(argv[1]) || !parseReal(argv[2]) ||
        std::ranges::min(numbers) < 1 || numbers[2] > numbers[3] ||
        !supportsStateSize(*findTarget(argv[1]), numbers[4]))
      throw badInput("usage: recurrent-bench TARGET SECONDS LENGTH DOCUMENT "
                     "KEY_HEADS HEADS SIZE");
    RecurrentCase(*findTarget(argv[1]),
                  {.rows = 1,
                   .length = numbers[0],
                   .heads = numbers[3],
                   .keyHeads = numbers[2],
                   .keySize = numbers[4],
                   .valueSize = numbers[4],
                   .elementBytes = sizeof(BFloat16)},
                  numbers[1])
        .report(*parseReal(argv[2]));
    return ExitStatus::Done;
  });
}
