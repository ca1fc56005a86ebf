// Times FlashMask through a backend, on random data. attention.py runs it.
//
// Usage: attention-bench TARGET SECONDS [HEADS,KV_HEADS,SIZE,ROWS MASK]...
//
// MASK is a file of int32 [rows, 5, length]. Each case prints a line of JSON.
// The conformance suite's rows are short, so this also checks a sample of the
// results against plain loops, and that a second run gives the same bits.

#include "TimedDevice.h"
#include "plan/TrainingContract.h"
#include "schema/KernelLayout.h"
#include "support/Files.h"
#include "support/JsonLine.h"
#include "support/Random.h"
#include "support/Text.h"

#include <cstring>

using namespace sprun;

namespace {

class Case : TimedDevice {
public:
  Case(Target target, std::string_view sizes, const std::string &maskBytes)
      : TimedDevice(target), mask(maskBytes.size() / sizeof(int32_t)) {
    std::vector<std::string_view> parts = split(sizes, ',');
    auto number = [&](size_t i) { return parseInteger(parts.at(i)).value(); };
    s = {.rows = number(3),
         .length = std::ssize(mask) / maskPlanes / number(3),
         .heads = number(0),
         .kvHeads = number(1),
         .headSize = number(2),
         .elementBytes = sizeof(BFloat16)};
    scale = 1 / std::sqrt(s.headSize);
    std::memcpy(mask.data(), maskBytes.data(), mask.size() * sizeof(int32_t));
    std::vector<int32_t> kvHeads(s.heads);
    for (int64_t head = 0; head < s.heads; ++head)
      kvHeads[head] = static_cast<int32_t>(kvHeadOf(head));

    const Shape wide = {s.rows, s.length, s.heads, s.headSize};
    const Shape narrow = {s.rows, s.length, s.kvHeads, s.headSize};
    auto [count, fields] = maskTilesShape(target, s.length);
    q = draw(wide, 0);
    k = draw(narrow, 1);
    v = draw(narrow, 2);
    dout = draw(wide, 3);
    call = {.q = make(DType::BF16, wide, q),
            .k = make(DType::BF16, narrow, k),
            .v = make(DType::BF16, narrow, v),
            .kvHeads = make(DType::I32, {s.heads}, kvHeads),
            .mask = make(DType::I32, {s.rows, maskPlanes, s.length}, mask),
            .tiles = make(DType::I32, {s.rows, count, fields}),
            .out = make(DType::BF16, wide),
            .lse = make(DType::F32, {s.rows, s.heads, s.length}),
            .dout = make(DType::BF16, wide, dout),
            .dq = make(DType::BF16, wide),
            .dk = make(DType::BF16, narrow),
            .dv = make(DType::BF16, narrow),
            .workspace = make(DType::F32, {backwardWorkspace(target, s)}),
            .scale = scale};
    tiles = backend->prepare(
        kernels::MaskTiles<Tensor>{.mask = call.mask, .tiles = call.tiles},
        Stream::Compute);
    forward = backend->prepare(call.forward(), Stream::Compute);
    backward = backend->prepare(call, Stream::Compute);
  }

  void report(double seconds) {
    double tilesTime = time(tiles, 0), forwardTime = time(forward, seconds);
    backward();
    auto results = [&] {
      return std::array{read<uint16_t>(call.dq), read<uint16_t>(call.dk),
                        read<uint16_t>(call.dv)};
    };
    auto first = results();
    double backwardTime = time(backward, seconds);
    fmt::print(R"({{"mask_seconds": {:.4g}, "forward_seconds": {:.4g}, )"
               R"("backward_seconds": {:.4g}, "repeatable": {}, )"
               R"("sampled_error": {}}})"
               "\n",
               tilesTime, forwardTime, backwardTime, first == results(),
               jsonNumber(sampleError()).dump());
    std::fflush(stdout);
  }

private:
  int64_t kvHeadOf(int64_t head) const { return head * s.kvHeads / s.heads; }

  bool sees(int64_t row, int64_t query, int64_t key) const {
    auto bound = [&](MaskPlane plane) {
      return mask[(row * maskPlanes + plane) * s.length + key];
    };
    return (!bound(Causal) || query >= key) &&
           (query < bound(FirstStart) || query >= bound(FirstEnd)) &&
           (query < bound(SecondStart) || query >= bound(SecondEnd));
  }

  double dot(const BFloat16 *a, const BFloat16 *b) const {
    double sum = 0;
    for (int64_t d = 0; d < s.headSize; ++d)
      sum += static_cast<float>(a[d]) * static_cast<float>(b[d]);
    return sum;
  }

  void addTo(std::vector<double> &sum, double factor, const BFloat16 *x) const {
    for (int64_t d = 0; d < s.headSize; ++d)
      sum[d] += factor * static_cast<float>(x[d]);
  }

  /// The largest of the four results' errors. The loops use the device's
  /// log-sum-exps, and a wrong one would show in its output.
  double sampleError() {
    Vectors out = read<BFloat16>(call.out), dq = read<BFloat16>(call.dq);
    Vectors dk = read<BFloat16>(call.dk), dv = read<BFloat16>(call.dv);
    std::vector<float> lse = read<float>(call.lse);
    std::array<RelativeError, 4> errors;
    for (uint64_t sample = 0; sample < 8; ++sample) {
      auto pick = [&](uint64_t which, int64_t count) {
        return static_cast<int64_t>(Random(sample).bits(which) % count);
      };
      int64_t row = pick(0, s.rows), token = pick(1, s.length);
      int64_t ownHead = pick(2, s.heads), kvHead = kvHeadOf(ownHead);
      auto wide = [&](int64_t query, int64_t head) {
        return ((row * s.length + query) * s.heads + head) * s.headSize;
      };
      auto narrow = [&](int64_t key) {
        return ((row * s.length + key) * s.kvHeads + kvHead) * s.headSize;
      };
      auto weigh = [&](int64_t query, int64_t head, int64_t key) {
        int64_t i = wide(query, head), j = narrow(key);
        double p = std::exp(scale * dot(&q[i], &k[j]) -
                            lse[(row * s.heads + head) * s.length + query]);
        return std::pair(
            p, scale * p * (dot(&dout[i], &v[j]) - dot(&dout[i], &out[i])));
      };
      std::vector sums(errors.size(), std::vector<double>(s.headSize));
      for (int64_t other = 0; other < s.length; ++other) {
        if (sees(row, token, other)) {
          auto [p, ds] = weigh(token, ownHead, other);
          addTo(sums[0], p, &v[narrow(other)]);
          addTo(sums[1], ds, &k[narrow(other)]);
        }
        for (int64_t head = 0; head < s.heads; ++head) {
          if (kvHeadOf(head) != kvHead || !sees(row, other, token))
            continue;
          auto [p, ds] = weigh(other, head, token);
          addTo(sums[2], ds, &q[wide(other, head)]);
          addTo(sums[3], p, &dout[wide(other, head)]);
        }
      }
      errors[0].add(&out[wide(token, ownHead)], sums[0]);
      errors[1].add(&dq[wide(token, ownHead)], sums[1]);
      errors[2].add(&dk[narrow(token)], sums[2]);
      errors[3].add(&dv[narrow(token)], sums[3]);
    }
    double largest = 0;
    for (const RelativeError &error : errors)
      if (std::isnan(error.value()) || error.value() > largest)
        largest = error.value();
    return largest;
  }

  AttentionShape s{};
  double scale = 0;
  std::vector<int32_t> mask;
  Vectors q, k, v, dout;
  kernels::FlashMaskGrad<Tensor> call{};
  Task tiles, forward, backward;
};

} // namespace

int main(int argc, char **argv) {
  return runMain("attention-bench", [&] {
    if (argc < 3 || argc % 2 == 0 || !findTarget(argv[1]) ||
        !parseReal(argv[2]))
      throw badInput("usage: attention-bench TARGET SECONDS "
                     "[HEADS,KV_HEADS,SIZE,ROWS MASK]...");
    for (int next = 3; next < argc; next += 2)
      Case(*findTarget(argv[1]), argv[next], readFile(argv[next + 1]))
          .report(*parseReal(argv[2]));
    return ExitStatus::Done;
  });
}
