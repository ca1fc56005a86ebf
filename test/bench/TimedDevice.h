// What the programs that time a backend's kernels share.

#ifndef SPCC_TEST_BENCH_TIMEDDEVICE_H
#define SPCC_TEST_BENCH_TIMEDDEVICE_H

#include "backend/Backend.h"
#include "support/BFloat16.h"
#include "support/Random.h"
#include "support/Stopwatch.h"

namespace sprun {

using Vectors = std::vector<BFloat16>;

struct RelativeError {
  void add(const BFloat16 *actual, const std::vector<double> &expected) {
    for (double value : expected) {
      error += std::pow(static_cast<float>(*actual++) - value, 2);
      norm += value * value;
    }
  }
  double value() const { return error == 0 ? 0 : std::sqrt(error / norm); }

  double error = 0, norm = 0;
};

struct TimedDevice {
  explicit TimedDevice(Target target)
      : backend(loadBackend({target, *world, findHostShare(*world)})) {}

  /// Normal values, picked from a short list since that is much faster.
  static Vectors draw(const Shape &shape, uint64_t seed) {
    Vectors list(1 << 16), values(elementCount(shape));
    Random random(seed);
    for (size_t index = 0; index < list.size(); ++index)
      list[index] = BFloat16(static_cast<float>(random.normal(index)));
    for (size_t index = 0; index < values.size(); ++index)
      values[index] = list[random.bits(index) % list.size()];
    return values;
  }

  template <typename T = float>
  Tensor make(DType dtype, const Shape &shape,
              const std::vector<T> &values = {}) {
    Tensor tensor{backend->allocate(elementCount(shape) * sizeOf(dtype)), dtype,
                  shape, Shape(shape.size(), 1)};
    for (size_t dim = shape.size() - 1; dim-- > 0;)
      tensor.strides[dim] = tensor.strides[dim + 1] * shape[dim + 1];
    backend->upload(tensor.data, std::as_bytes(std::span(values)),
                    Stream::Compute);
    return tensor;
  }

  template <typename T>
  std::vector<T> read(const Tensor &tensor) {
    std::vector<T> values(elementCount(tensor.shape));
    backend->download(std::as_writable_bytes(std::span(values)), tensor.data,
                      Stream::Compute);
    backend->synchronize();
    return values;
  }

  /// The mean of as many calls in a row as fill `seconds`, after a warm-up.
  double time(const Task &task, double seconds) {
    auto repeat = [&](int64_t calls) {
      Stopwatch stopwatch;
      for (int64_t done = 0; done < calls; ++done)
        task();
      backend->synchronize();
      return stopwatch.seconds() / static_cast<double>(calls);
    };
    // Beside a call this long, a warm-up makes no difference.
    if (double first = repeat(1); first > 1)
      return first;
    return repeat(1 + static_cast<int64_t>(seconds / repeat(1)));
  }

  std::unique_ptr<World> world = makeLoneWorld();
  std::unique_ptr<Backend> backend;
};

} // namespace sprun

#endif // SPCC_TEST_BENCH_TIMEDDEVICE_H
