// GEMMs: oneDNN's, or one of our own two where that is faster.

#include "backend/cpu/Matmul.h"

#include <oneapi/dnnl/dnnl.hpp>

namespace sprun::cpu {
namespace {

const dnnl::engine &engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

/// The stride of a dimension of extent 1 is arbitrary, and oneDNN needs one
/// that spans the other dimension.
dnnl::memory::desc describe(const Tensor &matrix) {
  using Type = dnnl::memory::data_type;
  return {matrix.shape, matrix.dtype == DType::F32 ? Type::f32 : Type::bf16,
          isRowMajor(matrix)
              ? matrix.strides
              : Shape{1, std::max(matrix.strides[1], matrix.shape[0])}};
}

bool sumsOuterProducts(const kernels::Matmul<Tensor> &call) {
  return call.c.dtype == DType::F32 && call.a.dtype == DType::BF16 &&
         call.a.strides[0] == 1 && call.b.strides[1] == 1;
}

/// Empty if oneDNN has no fast code for it on this CPU.
Task prepareWithOneDnn(const kernels::Matmul<Tensor> &call, Team &team) {
  const Tensor &a = call.a, &b = call.b, &c = call.c;
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_deterministic(true);
  if (call.accumulate) {
    dnnl::post_ops sum;
    sum.append_sum();
    attributes.set_post_ops(sum);
  }
  dnnl::matmul::primitive_desc choice(engine(), describe(a), describe(b),
                                      describe(c), attributes,
                                      /*allow_empty=*/true);
  if (!choice || std::string_view(choice.impl_info_str()).starts_with("ref"))
    return {};

  auto sharedBytes = static_cast<int64_t>(choice.scratchpad_desc().get_size());
  team.reserve(sharedBytes / team.size() + 1);
  std::unordered_map<int, dnnl::memory> arguments = {
      {DNNL_ARG_SRC, {choice.src_desc(), engine(), a.data}},
      {DNNL_ARG_WEIGHTS, {choice.weights_desc(), engine(), b.data}},
      {DNNL_ARG_DST, {choice.dst_desc(), engine(), c.data}},
      {DNNL_ARG_SCRATCHPAD, {choice.scratchpad_desc(), engine(), nullptr}}};
  return [gemm = dnnl::matmul(choice), stream = dnnl::stream(engine()),
          arguments, &team]() mutable {
    // The scratch may have moved since, as later calls reserved more.
    arguments.at(DNNL_ARG_SCRATCHPAD).set_data_handle(team.scratch<char>(0));
    gemm.execute(stream, arguments);
    stream.wait();
  };
}

} // namespace

Task prepareKernel(const kernels::Matmul<Tensor> &call, Team &team) {
  if (sumsOuterProducts(call))
    if (Task task = prepareOuterProducts(call, team))
      return task;
  if (Task task = prepareWithOneDnn(call, team))
    return task;
  return prepareWidenedProduct(call, team);
}

} // namespace sprun::cpu
