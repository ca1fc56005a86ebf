// Times a grouped layer and its two gradients through a backend, in bf16, on
// random data. grouped_gemm.py runs it.
//
// Usage: grouped-bench TARGET SECONDS IN OUT CAPACITY ROWS_OF_AN_EXPERT...
//
// It prints a line of JSON. The conformance suite's matrices are small, so this
// also checks a sample of the results against plain loops.

#include "TimedDevice.h"
#include "support/Error.h"
#include "support/JsonLine.h"
#include "support/Text.h"

using namespace sprun;

namespace {

class GroupedCase : TimedDevice {
public:
  GroupedCase(Target target, int64_t in, int64_t out, int64_t capacity,
              std::vector<int32_t> starts)
      : TimedDevice(target), in(in), out(out), experts(std::ssize(starts) - 1),
        starts(std::move(starts)), x(draw({capacity, in}, 0)),
        weights(draw({experts, out, in}, 1)), dy(draw({capacity, out}, 2)) {
    Tensor offsets = make(DType::I32, {experts + 1}, this->starts);
    backward = {.a = make(DType::BF16, {capacity, out}, dy),
                .b = make(DType::BF16, {experts, out, in}, weights),
                .offsets = offsets,
                .c = make(DType::BF16, {capacity, in})};
    forward = {.a = make(DType::BF16, {capacity, in}, x),
               .b = {backward.b.data,
                     DType::BF16,
                     {experts, in, out},
                     {in * out, 1, in}},
               .offsets = offsets,
               .c = make(DType::BF16, {capacity, out})};
    gradient = {.a = backward.a,
                .b = forward.a,
                .offsets = offsets,
                .c = make(DType::F32, backward.b.shape,
                          std::vector<float>(weights.size()))};
  }

  void report(double seconds) {
    std::array tasks = {backend->prepare(forward, Stream::Compute),
                        backend->prepare(backward, Stream::Compute),
                        backend->prepare(gradient, Stream::Compute)};
    for (const Task &task : tasks)
      task();
    double error = sampleError();
    fmt::print(R"({{"forward": {:.4g}, "input_grad": {:.4g}, )"
               R"("weight_grad": {:.4g}, "sampled_error": {}}})"
               "\n",
               time(tasks[0], seconds), time(tasks[1], seconds),
               time(tasks[2], seconds), jsonNumber(error).dump());
  }

private:
  static double dot(const BFloat16 *a, int64_t aStride, const BFloat16 *b,
                    int64_t bStride, int64_t count) {
    double sum = 0;
    for (int64_t index = 0; index < count; ++index)
      sum += static_cast<float>(a[index * aStride]) *
             static_cast<float>(b[index * bStride]);
    return sum;
  }

  /// The sum of the three results' errors.
  double sampleError() {
    Vectors y = read<BFloat16>(forward.c), dx = read<BFloat16>(backward.c);
    std::vector<float> sums = read<float>(gradient.c);
    std::array<RelativeError, 3> errors;
    for (uint64_t sample = 0; sample < 1000; ++sample) {
      auto pick = [&](uint64_t which, int64_t count) {
        return static_cast<int64_t>(Random(sample).bits(which) % count);
      };
      int64_t row = pick(0, starts.back()), i = pick(1, in), o = pick(2, out);
      int64_t expert =
          std::ranges::upper_bound(starts, row) - starts.begin() - 1;
      int64_t first = starts[expert], matrix = expert * out * in;
      errors[0].add(&y[row * out + o],
                    {dot(&x[row * in], 1, &weights[matrix + o * in], 1, in)});
      errors[1].add(&dx[row * in + i],
                    {dot(&dy[row * out], 1, &weights[matrix + i], in, out)});
      BFloat16 sum(sums[matrix + o * in + i]);
      errors[2].add(&sum, {dot(&dy[first * out + o], out, &x[first * in + i],
                               in, starts[expert + 1] - first)});
    }
    return errors[0].value() + errors[1].value() + errors[2].value();
  }

  int64_t in, out, experts;
  std::vector<int32_t> starts;
  Vectors x, weights, dy;
  kernels::GroupedMatmul<Tensor> forward{}, backward{};
  kernels::GroupedWeightGrad<Tensor> gradient{};
};

} // namespace

int main(int argc, char **argv) {
  return runMain("grouped-bench", [&] {
    std::vector<int64_t> numbers;
    for (int next = 3; next < argc; ++next)
      numbers.push_back(parseInteger(argv[next]).value_or(-1));
    std::vector<int32_t> starts = {0};
    for (size_t index = 3; index < numbers.size(); ++index)
      starts.push_back(starts.back() + static_cast<int32_t>(numbers[index]));
    if (argc < 7 || !findTarget(argv[1]) || !parseReal(argv[2]) ||
        std::ranges::min(numbers) < 0 || numbers[0] * numbers[1] == 0 ||
        starts.back() < 1 || starts.back() > numbers[2])
      throw badInput("usage: grouped-bench TARGET SECONDS IN OUT CAPACITY "
                     "ROWS_OF_AN_EXPERT...");
    GroupedCase(*findTarget(argv[1]), numbers[0], numbers[1], numbers[2],
                starts)
        .report(*parseReal(argv[2]));
    return ExitStatus::Done;
  });
}
