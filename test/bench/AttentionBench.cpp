// Times FlashMask through a backend, on random data. attention.py runs it.
//
// Usage: attention-bench TARGET SECONDS [HEADS,KV_HEADS,SIZE,ROWS MASK]...
//
// MASK is a file of int32 [rows, 5, length]. Each case prints a line of JSON.
// Its `other_algorithms` have the same keys, for the passes that have them. The
// conformance suite's rows are short, so this also checks a sample of the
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

/// Random operands of one shape, under one mask after another.
class Bench : TimedDevice {
public:
  Bench(Target target, std::string_view sizes, size_t maskBytes)
      : TimedDevice(target), mask(maskBytes / sizeof(int32_t)) {
    std::vector<std::string_view> parts = split(sizes, ',');
    auto number = [&](size_t i) { return parseInteger(parts.at(i)).value(); };
    s = {.rows = number(3),
         .length = std::ssize(mask) / maskPlanes / number(3),
         .heads = number(0),
         .kvHeads = number(1),
         .headSize = number(2),
         .elementBytes = sizeof(BFloat16),
         // It has the largest workspace.
         .algorithm = cuda::fiveProducts};
    scale = 1 / std::sqrt(s.headSize);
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
            .mask = make(DType::I32, {s.rows, maskPlanes, s.length}),
            .tiles = make(DType::I32, {s.rows, count, fields}),
            .out = make(DType::BF16, wide),
            .lse = make(DType::F32, {s.rows, s.heads, s.length}),
            .dout = make(DType::BF16, wide, dout),
            .dq = make(DType::BF16, wide),
            .dk = make(DType::BF16, narrow),
            .dv = make(DType::BF16, narrow),
            .workspace = make(DType::F32, {backwardWorkspace(target, s)}),
            .scale = scale};
  }

  Json measure(std::string_view maskBytes, double seconds) {
    std::memcpy(mask.data(), maskBytes.data(), mask.size() * sizeof(int32_t));
    backend->upload(call.mask.data, std::as_bytes(std::span(mask)),
                    Stream::Compute);
    kernels::MaskTiles<Tensor> tiles{.mask = call.mask, .tiles = call.tiles};
    double maskSeconds = time(backend->prepare(tiles, Stream::Compute), 0);
    int64_t forwards = backend->countAlgorithms(call.forward());
    int64_t backwards = backend->countAlgorithms(call);
    std::vector<Json> results;
    for (int64_t number = 0; number < std::max(forwards, backwards); ++number) {
      Json &result = results.emplace_back();
      if (number < forwards)
        timeForward(number, seconds, result);
      if (number < backwards)
        timeBackward(number, seconds, result);
      result["sampled_error"] = jsonNumber(sampleError());
    }
    Json first = results.front();
    first["mask_seconds"] = maskSeconds;
    first["other_algorithms"] = std::vector(results.begin() + 1, results.end());
    return first;
  }

private:
  /// Otherwise an earlier launch's results could pass for the next one's.
  void clear(std::initializer_list<Tensor> tensors) {
    for (Tensor to : tensors) {
      to.strides = {to.strides[0], 1};
      to.shape = {to.shape[0], to.strides[0]};
      backend->prepare(kernels::Zero<Tensor>{to}, Stream::Compute)();
    }
  }

  void timeForward(int64_t algorithm, double seconds, Json &result) {
    kernels::FlashMask<Tensor> forward = call.forward();
    forward.algorithm = algorithm;
    clear({call.out, call.lse});
    result["forward_seconds"] =
        time(backend->prepare(forward, Stream::Compute), seconds);
    out = read<BFloat16>(call.out);
    lse = read<float>(call.lse);
  }

  void timeBackward(int64_t algorithm, double seconds, Json &result) {
    call.algorithm = algorithm;
    clear({call.dq, call.dk, call.dv});
    Task backward = backend->prepare(call, Stream::Compute);
    backward();
    dq = read<BFloat16>(call.dq);
    dk = read<BFloat16>(call.dk);
    dv = read<BFloat16>(call.dv);
    result["backward_seconds"] = time(backward, seconds);
    auto repeats = [&](const Tensor &tensor, const Vectors &first) {
      return std::memcmp(read<uint16_t>(tensor).data(), first.data(),
                         std::span(first).size_bytes()) == 0;
    };
    result["repeatable"] =
        repeats(call.dq, dq) && repeats(call.dk, dk) && repeats(call.dv, dv);
  }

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
  double sampleError() const {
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
  /// The latest results.
  Vectors out, dq, dk, dv;
  std::vector<float> lse;
  kernels::FlashMaskGrad<Tensor> call{};
};

} // namespace

int main(int argc, char **argv) {
  return runMain("attention-bench", [&] {
    if (argc < 3 || argc % 2 == 0 || !findTarget(argv[1]) ||
        !parseReal(argv[2]))
      throw badInput("usage: attention-bench TARGET SECONDS "
                     "[HEADS,KV_HEADS,SIZE,ROWS MASK]...");
    // Drawing the operands takes longer than timing them.
    std::optional<Bench> bench;
    std::pair<std::string_view, size_t> drawn;
    for (int next = 3; next < argc; next += 2) {
      std::string mask = readFile(argv[next + 1]);
      if (decltype(drawn) sizes{argv[next], mask.size()}; sizes != drawn) {
        bench.emplace(*findTarget(argv[1]), sizes.first, sizes.second);
        drawn = sizes;
      }
      fmt::print("{}\n", bench->measure(mask, *parseReal(argv[2])).dump());
      std::fflush(stdout);
    }
    return ExitStatus::Done;
  });
}
