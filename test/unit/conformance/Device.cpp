#include "Device.h"

#include "support/BFloat16.h"
#include "support/Fp8.h"
#include "support/Text.h"

#include <cstring>

namespace sprun {
namespace {

/// The place of each element, in row-major order.
std::vector<int64_t> offsetsOf(const Tensor &tensor) {
  std::vector<int64_t> offsets(elementCount(tensor.shape));
  for (int64_t index = 0; index < std::ssize(offsets); ++index) {
    int64_t rest = index;
    for (size_t dim = tensor.shape.size(); dim-- > 0; rest /= tensor.shape[dim])
      offsets[index] += rest % tensor.shape[dim] * tensor.strides[dim];
  }
  return offsets;
}

/// Calls `body` with a value of the C++ type of `dtype`.
template <typename Body>
void withType(DType dtype, Body body) {
  if (dtype == DType::BF16)
    body(BFloat16());
  else if (dtype == DType::F32)
    body(0.0F);
  else if (dtype == DType::F8)
    body(Fp8E4M3());
  else
    body(0);
}

template <typename T>
T roundTo(float value) {
  if constexpr (std::is_same_v<T, Fp8E4M3>)
    return T::nearest(value);
  else
    return static_cast<T>(value);
}

} // namespace

Array Array::transposed() const {
  Array result{{data, dtype, {shape[1], shape[0]}, {strides[1], strides[0]}}};
  for (int64_t column = 0; column < shape[1]; ++column)
    for (int64_t row = 0; row < shape[0]; ++row)
      result.values.push_back(values[row * shape[1] + column]);
  return result;
}

// Five threads divide nothing evenly.
Device::Device(Target target, World &world, int localRank)
    : target(target),
      backend(
          loadBackend({target,
                       world,
                       {.ranks = 1, .localRank = localRank, .threads = 5}})) {}

Array Device::make(DType dtype, const Shape &shape, Values values,
                   int64_t gap) {
  Array array{{nullptr, dtype, shape, Shape(shape.size(), 1)},
              std::move(values)};
  for (size_t dim = shape.size() - 1; dim-- > 0;)
    array.strides[dim] = array.strides[dim + 1] * shape[dim + 1];
  array.strides[0] += gap;

  std::vector<std::byte> bytes(shape[0] * array.strides[0] * sizeOf(dtype),
                               std::byte{0xFF});
  std::vector<int64_t> offsets = offsetsOf(array);
  withType(dtype, [&]<typename T>(T) {
    for (size_t index = 0; index < array.values.size(); ++index) {
      auto stored = roundTo<T>(static_cast<float>(array.values[index]));
      array.values[index] = static_cast<float>(stored);
      std::memcpy(&bytes[offsets[index] * sizeof stored], &stored,
                  sizeof stored);
    }
  });
  array.data = backend->allocate(std::ssize(bytes));
  backend->upload(array.data, bytes, Stream::Compute);
  return array;
}

Array Device::random(DType dtype, const Shape &shape, int64_t gap) {
  Values values(elementCount(shape));
  for (double &value : values)
    value = Random(0).normal(drawn++);
  return make(dtype, shape, values, gap);
}

Array Device::nans(DType dtype, const Shape &shape, int64_t gap) {
  return make(dtype, shape, {}, gap);
}

Tensor Device::getScratch() {
  int64_t words = traitsOf(target).scratchWords;
  if (!scratch && words > 0)
    scratch = {backend->allocate(words * sizeOf(DType::F32)),
               DType::F32,
               {words},
               {1}};
  return scratch;
}

Values Device::read(const Tensor &tensor) {
  std::vector<int64_t> offsets = offsetsOf(tensor);
  std::vector<std::byte> bytes((offsets.back() + 1) * sizeOf(tensor.dtype));
  backend->download(bytes, tensor.data, Stream::Compute);
  backend->synchronize();
  Values values;
  withType(tensor.dtype, [&](auto stored) {
    for (int64_t offset : offsets) {
      std::memcpy(&stored, &bytes[offset * sizeof stored], sizeof stored);
      values.push_back(static_cast<float>(stored));
    }
  });
  return values;
}

void Device::expectNear(const Tensor &actual, const Values &expected) {
  Values values = read(actual);
  ASSERT_EQ(values.size(), expected.size());
  double error = 0, norm = 0;
  for (size_t index = 0; index < values.size(); ++index) {
    error += std::pow(values[index] - expected[index], 2);
    norm += std::pow(expected[index], 2);
  }
  double tolerance = actual.dtype == DType::BF16 ? 6e-3 : 2e-6;
  EXPECT_LE(std::sqrt(error), tolerance * std::sqrt(norm));
}

static std::string nameVariant(const testing::TestParamInfo<Variant> &info) {
  return fmt::format("{}_{}", nameOf(info.param.target),
                     schema::EnumNameDType(info.param.dtype));
}

static std::vector<Variant> listVariants() {
  const char *names = std::getenv("SPRUN_TEST_TARGETS");
  std::vector<Variant> variants;
  for (std::string_view name : split(names ? names : "cpu", ',')) {
    Target target = findTarget(name).value();
    if (traitsOf(target).supportsF32)
      variants.push_back({target, DType::F32});
    variants.push_back({target, DType::BF16});
  }
  return variants;
}

INSTANTIATE_TEST_SUITE_P(Backends, Conformance,
                         testing::ValuesIn(listVariants()), nameVariant);

} // namespace sprun
