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

/// What tells apart the kernels of two attention launches.
struct AttentionKind {
  auto operator<=>(const AttentionKind &) const = default;

  int64_t headSize, valueSize;
  int64_t forwardAlgorithm = 0, backwardAlgorithm = 0;
};

class Trial {
public:
  explicit Trial(const BackendOptions &options)
      : target(options.target), backend(loadBackend(options)) {}

  /// The output and the three gradients of causal attention.
  Results attend(AttentionKind kind) {
    auto [headSize, valueSize, forwardAlgorithm, backwardAlgorithm] = kind;
    AttentionShape shape{
        1, length, heads, 1, headSize, sizeof(BFloat16), backwardAlgorithm};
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
        .scale = 1 / std::sqrt(headSize),
        .algorithm = backwardAlgorithm};
    launch(kernels::MaskTiles<Tensor>{.mask = call.mask, .tiles = call.tiles});
    kernels::FlashMask<Tensor> forward = call.forward();
    forward.algorithm = forwardAlgorithm;
    launch(forward);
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

std::set<AttentionKind> listAttentionKinds(const Plan &plan) {
  std::set<AttentionKind> kinds;
  for (const Program &program : plan.programs)
    for (const Instruction &instruction : program.instructions) {
      const Launch *launch = instruction.action.AsLaunch();
      if (!launch)
        continue;
      if (auto call = matchLaunch<kernels::FlashMask>(*launch))
        kinds.insert({call->q->shape.back(), call->v->shape.back(),
                      call->algorithm.value_or(0)});
      if (auto call = matchLaunch<kernels::FlashMaskGrad>(*launch))
        kinds.insert({call->q->shape.back(), call->v->shape.back(), 0,
                      call->algorithm.value_or(0)});
    }
  return kinds;
}

/// Compares with algorithm 0 on sm_80.
bool isAttentionSound(const BackendOptions &options, AttentionKind kind) {
  Results actual = Trial(options).attend(kind);
  Results expected = Trial({Target::Sm80, options.world, options.share})
                         .attend({kind.headSize, kind.valueSize});
  return std::ranges::equal(actual, expected, isClose);
}

bool hasKernel(const Plan &plan, std::string_view kernel) {
  for (const Program &program : plan.programs)
    for (const Instruction &instruction : program.instructions)
      if (const Launch *launch = instruction.action.AsLaunch())
        if (launch->kernel == kernel)
          return true;
  return false;
}

bool isHopperSound(const Plan &plan, World &world, const HostShare &share) {
  auto reject = [&](std::string_view kernels) {
    fmt::print(stderr,
               "sprun: WARNING: on the GPU of {}, Hopper's {} kernels failed "
               "their self-test. It falls back to sm_80's, at about half the "
               "speed. Suspect the driver, the CUDA that built sprun, or the "
               "GPU.\n",
               world.nameOf(world.rank()), kernels);
    return false;
  };
  auto agrees = [&](auto run) {
    auto runOn = [&](Target target) {
      return std::invoke(run, Trial({target, world, share}));
    };
    Results hopper = runOn(Target::Sm90);
    return std::ranges::equal(hopper, runOn(Target::Sm80), isClose);
  };
  if (hasKernel(plan, kernels::GroupedMatmul<Tensor>::name) &&
      !agrees(&Trial::multiplyByExperts))
    return reject("grouped GEMM");
  if ((hasKernel(plan, kernels::MatmulSwiGlu<Tensor>::name) ||
       hasKernel(plan, kernels::MatmulSwiGluGrad<Tensor>::name)) &&
      !agrees(&Trial::multiplyWithSwiGlu))
    return reject("fused GEMM");
  for (AttentionKind kind : listAttentionKinds(plan))
    if (!isAttentionSound({Target::Sm90, world, share}, kind))
      return reject("attention");
  return true;
}

} // namespace

Target findSoundTarget(const Plan &plan, World &world, const HostShare &share) {
  Target target = targetOf(plan);
  if (!isGpu(target) ||
      (target == Target::Sm90 && isHopperSound(plan, world, share)))
    return target;
  for (AttentionKind kind : listAttentionKinds(plan))
    if (kind.backwardAlgorithm != 0 &&
        !isAttentionSound({Target::Sm80, world, share}, kind))
      throw failure("on the GPU of {}, algorithm {} of flash_mask_grad failed "
                    "its self-test. Take it out of the device file's winners, "
                    "and compile again.",
                    world.nameOf(world.rank()), kind.backwardAlgorithm);
  return Target::Sm80;
}

} // namespace sprun
