// GEMMs, by oneDNN.

#include "backend/cpu/Matmul.h"

#include <oneapi/dnnl/dnnl.hpp>

namespace sprun::cpu {
namespace {

const dnnl::engine &engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

bool isRowMajor(const Tensor &matrix) {
  return matrix.strides[1] == 1 && matrix.strides[0] >= matrix.shape[1];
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

/// A block of a matrix as f32, in the matrix's own orientation.
class WideBlock {
public:
  static constexpr int64_t side = 512;

  WideBlock(const Tensor &matrix, float *values)
      : matrix(matrix), values(values), isTransposed(!isRowMajor(matrix)) {}

  void select(int64_t row, int64_t column) {
    start = row * matrix.strides[0] + column * matrix.strides[1];
    rows = std::min(side, matrix.shape[0] - row);
    columns = std::min(side, matrix.shape[1] - column);
  }

  void read(Team &team) const {
    forEachLine(team, [](auto *stored, float *wide, int64_t count) {
#pragma omp simd
      for (int64_t index = 0; index < count; ++index)
        wide[index] = static_cast<float>(stored[index]);
    });
  }

  void write(Team &team) const {
    forEachLine(team, []<typename T>(T *stored, float *wide, int64_t count) {
      for (int64_t index = 0; index < count; ++index)
        stored[index] = T(wide[index]);
    });
  }

  const Tensor &matrix;
  float *values;
  bool isTransposed;
  int64_t start = 0, rows = 0, columns = 0;

private:
  template <typename Body>
  void forEachLine(Team &team, Body body) const {
    int64_t stride = matrix.strides[isTransposed ? 1 : 0];
    int64_t count = isTransposed ? rows : columns;
    team.forEach(isTransposed ? columns : rows, [&](int64_t line) {
      int64_t offset = start + line * stride;
      if (matrix.dtype == DType::F32)
        body(matrix.at<float>() + offset, values + line * side, count);
      else
        body(matrix.at<BFloat16>() + offset, values + line * side, count);
    });
  }
};

/// For CPUs on which oneDNN has no fast bf16 GEMM, such as those with AVX2.
void multiplyWidened(const KernelCall &call, Team &team) {
  constexpr int64_t side = WideBlock::side;
  float *scratch = team.scratch<float>(0);
  WideBlock a(call["a"], scratch), b(call["b"], scratch + side * side);
  WideBlock c(call["c"], scratch + 2 * side * side);
  c.isTransposed = false;
  bool accumulate = call.scalar("accumulate") != 0;
  for (int64_t row = 0; row < c.matrix.shape[0]; row += side) {
    for (int64_t column = 0; column < c.matrix.shape[1]; column += side) {
      c.select(row, column);
      if (accumulate)
        c.read(team);
      for (int64_t depth = 0; depth < a.matrix.shape[1]; depth += side) {
        a.select(row, depth);
        b.select(depth, column);
        a.read(team);
        b.read(team);
        if (dnnl::sgemm(a.isTransposed ? 'T' : 'N', b.isTransposed ? 'T' : 'N',
                        c.rows, c.columns, a.columns, 1, a.values, side,
                        b.values, side, accumulate || depth > 0 ? 1 : 0,
                        c.values, side) != dnnl::status::success)
          throw failure("oneDNN's sgemm failed");
      }
      c.write(team);
    }
  }
}

} // namespace

bool sumsOuterProducts(const KernelCall &call) {
  return call.scalar("accumulate") != 0 && call["c"].dtype == DType::F32 &&
         call["a"].dtype == DType::BF16 && call["a"].strides[0] == 1 &&
         call["b"].strides[1] == 1;
}

Task prepareMatmul(const KernelCall &call, Team &team) {
  const Tensor &a = call["a"], &b = call["b"], &c = call["c"];
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_deterministic(true);
  if (call.scalar("accumulate") != 0) {
    dnnl::post_ops sum;
    sum.append_sum();
    attributes.set_post_ops(sum);
  }
  dnnl::matmul::primitive_desc choice(engine(), describe(a), describe(b),
                                      describe(c), attributes,
                                      /*allow_empty=*/true);
  auto reserveShared = [&](size_t bytes) {
    team.reserve(static_cast<int64_t>(bytes) / team.size() + 1);
  };
  if (!choice || std::string_view(choice.impl_info_str()).starts_with("ref")) {
    reserveShared(3 * sizeof(float) * WideBlock::side * WideBlock::side);
    return [call, &team] { multiplyWidened(call, team); };
  }

  reserveShared(choice.scratchpad_desc().get_size());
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

} // namespace sprun::cpu
