#include "backend/HopperCheck.h"

#include "plan/LaunchArguments.h"
#include "plan/TrainingContract.h"
#include "schema/KernelLayout.h"
#include "support/BFloat16.h"
#include "support/Random.h"

#include <set>

namespace sprun {
namespace {

/// Two tiles, the last one short, and two heads that share their keys.
constexpr int64_t length = cuda::maskTile + 24, heads = 2;

/// A relative L2 error. Rounding to bf16 explains under a fifth of it.
constexpr double tolerance = 0.02;

using Results = std::vector<std::vector<BFloat16>>;

class Trial {
public:
  explicit Trial(const BackendOptions &options)
      : target(options.target), backend(loadBackend(options)) {}

  /// The output and the three gradients of causal attention.
  Results attend(int64_t headSize, int64_t valueSize) {
    AttentionShape shape{1, length, heads, 1, headSize, sizeof(BFloat16)};
    Shape queries = {1, length, heads, headSize},
          keys = {1, length, 1, headSize};
    Shape outputs = {1, length, heads, valueSize},
          values = {1, length, 1, valueSize};
    auto [tileCount, fields] = maskTilesShape(target, length);
    std::vector<int32_t> mask(maskPlanes * length, length);
    std::fill_n(&mask[Causal * length], length, 1);

    kernels::FlashMaskGrad<Tensor> call{
        .q = draw(queries),
        .k = draw(keys),
        .v = draw(values),
        .kvHeads = upload(DType::I32, {heads}, std::vector<int32_t>(heads)),
        .mask = upload(DType::I32, {1, maskPlanes, length}, mask),
        .tiles = make(DType::I32, {1, tileCount, fields}),
        .out = make(DType::BF16, outputs),
        .lse = make(DType::F32, {1, heads, length}),
        .dout = draw(outputs),
        .dq = make(DType::BF16, queries),
        .dk = make(DType::BF16, keys),
        .dv = make(DType::BF16, values),
        .workspace = make(DType::F32, {backwardWorkspace(target, shape)}),
        .scale = 1 / std::sqrt(headSize)};
    launch(kernels::MaskTiles<Tensor>{.mask = call.mask, .tiles = call.tiles});
    launch(call.forward());
    launch(call);
    return download({call.out, call.dq, call.dk, call.dv});
  }

  /// A grouped layer and its two gradients. Both runs end within a tile.
  Results multiplyByExperts() {
    constexpr int32_t rows = 90, in = 72, out = 136;
    Tensor offsets = upload(DType::I32, {3}, std::vector{0, 75, rows});
    Tensor x = draw({rows, in}), weights = draw({2, out, in});
    Tensor dy = draw({rows, out}), transposed = weights;
    std::swap(transposed.shape[1], transposed.shape[2]);
    std::swap(transposed.strides[1], transposed.strides[2]);
    Tensor y = make(DType::BF16, dy.shape), dx = make(DType::BF16, x.shape);
    Tensor sums = upload(DType::F32, weights.shape,
                         std::vector<float>(elementCount(weights.shape)));
    Tensor rounded = make(DType::BF16, sums.shape);
    launch(kernels::GroupedMatmul<Tensor>{
        .a = x, .b = transposed, .offsets = offsets, .c = y});
    launch(kernels::GroupedMatmul<Tensor>{
        .a = dy, .b = weights, .offsets = offsets, .c = dx});
    launch(kernels::GroupedWeightGrad<Tensor>{
        .a = dy, .b = x, .offsets = offsets, .c = sums});
    launch(kernels::Copy<Tensor>{.from = sums, .to = rounded});
    return download({y, dx, rounded});
  }

  /// Both fused GEMMs, on sizes that end within a tile.
  Results multiplyWithSwiGlu() {
    constexpr int64_t rows = 90, depth = 72, width = 136;
    auto result = [&] { return make(DType::BF16, {rows, width}); };
    kernels::MatmulSwiGlu<Tensor> forward{draw({rows, depth}),
                                          draw({2, width, depth}), result(),
                                          result(), result()};
    kernels::MatmulSwiGluGrad<Tensor> backward{
        forward.x, draw({depth, width}), forward.gate, forward.up, result(),
        result()};
    launch(forward);
    launch(backward);
    return download({forward.y, backward.dgate, backward.dup});
  }

private:
  Results download(std::initializer_list<Tensor> tensors) {
    Results results;
    for (const Tensor &result : tensors) {
      std::span values = results.emplace_back(elementCount(result.shape));
      backend->download(std::as_writable_bytes(values), result.data,
                        Stream::Compute);
      backend->synchronize();
    }
    return results;
  }

  Tensor make(DType dtype, const Shape &shape) {
    Shape strides(shape.size());
    for (size_t dim = 0; dim < shape.size(); ++dim)
      strides[dim] = elementCount(std::span(shape).subspan(dim + 1));
    return {backend->allocate(elementCount(shape) * sizeOf(dtype)), dtype,
            shape, strides};
  }

  template <typename Element>
  Tensor upload(DType dtype, const Shape &shape,
                const std::vector<Element> &values) {
    Tensor tensor = make(dtype, shape);
    backend->upload(tensor.data, std::as_bytes(std::span(values)),
                    Stream::Compute);
    return tensor;
  }

  Tensor draw(const Shape &shape) {
    std::vector<BFloat16> values(elementCount(shape));
    for (BFloat16 &value : values)
      value = BFloat16(Random(0).normal(drawn++));
    return upload(DType::BF16, shape, values);
  }

  void launch(const KernelCall &call) {
    backend->prepare(call, Stream::Compute)();
  }

  Target target;
  std::unique_ptr<Backend> backend;
  uint64_t drawn = 0;
};

/// False for NaN too.
bool isClose(std::span<const BFloat16> actual,
             std::span<const BFloat16> expected) {
  double error = 0, norm = 0;
  for (size_t index = 0; index < actual.size(); ++index) {
    auto wanted = static_cast<float>(expected[index]);
    error += std::pow(static_cast<float>(actual[index]) - wanted, 2);
    norm += std::pow(wanted, 2);
  }
  return error <= tolerance * tolerance * norm;
}

/// Those of keys and of values.
std::set<std::pair<int64_t, int64_t>> listHeadSizes(const Plan &plan) {
  std::set<std::pair<int64_t, int64_t>> sizes;
  for (const Program &program : plan.programs)
    for (const Instruction &instruction : program.instructions)
      if (const Launch *launch = instruction.action.AsLaunch())
        if (auto attention = matchLaunch<kernels::FlashMask>(*launch))
          sizes.emplace(attention->q->shape.back(), attention->v->shape.back());
  return sizes;
}

bool hasKernel(const Plan &plan, std::string_view kernel) {
  for (const Program &program : plan.programs)
    for (const Instruction &instruction : program.instructions)
      if (const Launch *launch = instruction.action.AsLaunch())
        if (launch->kernel == kernel)
          return true;
  return false;
}

} // namespace

Target findSoundTarget(const Plan &plan, World &world, const HostShare &share) {
  if (targetOf(plan) != Target::Sm90)
    return targetOf(plan);
  auto passes = [&](std::string_view kernels, auto run, auto... arguments) {
    auto runOn = [&](Target target) {
      return std::invoke(run, Trial({target, world, share}), arguments...);
    };
    Results hopper = runOn(Target::Sm90);
    if (std::ranges::equal(hopper, runOn(Target::Sm80), isClose))
      return true;
    fmt::print(stderr,
               "sprun: WARNING: on the GPU of {}, Hopper's {} kernels failed "
               "their self-test. It falls back to sm_80's, at about half the "
               "speed. Suspect the driver, the CUDA that built sprun, or the "
               "GPU.\n",
               world.nameOf(world.rank()), kernels);
    return false;
  };
  if (hasKernel(plan, kernels::GroupedMatmul<Tensor>::name) &&
      !passes("grouped GEMM", &Trial::multiplyByExperts))
    return Target::Sm80;
  if ((hasKernel(plan, kernels::MatmulSwiGlu<Tensor>::name) ||
       hasKernel(plan, kernels::MatmulSwiGluGrad<Tensor>::name)) &&
      !passes("fused GEMM", &Trial::multiplyWithSwiGlu))
    return Target::Sm80;
  for (auto [size, valueSize] : listHeadSizes(plan))
    if (!passes("attention", &Trial::attend, size, valueSize))
      return Target::Sm80;
  return Target::Sm90;
}

} // namespace sprun
