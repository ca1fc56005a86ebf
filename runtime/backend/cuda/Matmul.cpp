// cuBLAS is column-major, so it is asked for cᵀ = bᵀ aᵀ.

#include "backend/cuda/Matmul.h"

#include "plan/Candidates.h"

#include <bit>

namespace sprun::cuda {
namespace {

void check(cublasStatus_t status, std::string_view doing) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw failure("cuBLASLt failed in {}: {}", doing,
                  cublasLtGetStatusString(status));
}

using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;
using Operation = Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy>;
using Preference =
    Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy>;

bool isRowMajor(const Tensor &matrix) {
  return (matrix.strides[1] == 1 || matrix.shape[1] == 1) &&
         (matrix.strides[0] >= matrix.shape[1] || matrix.shape[0] == 1);
}

cudaDataType_t libraryTypeOf(const Tensor &matrix) {
  return matrix.dtype == DType::F8    ? CUDA_R_8F_E4M3
         : matrix.dtype == DType::F32 ? CUDA_R_32F
                                      : CUDA_R_16BF;
}

/// The stride of a dimension of extent 1 is arbitrary, and the leading
/// dimension must span the other one.
Layout describe(const Tensor &matrix) {
  size_t fast = isRowMajor(matrix) ? 1 : 0, slow = 1 - fast;
  cublasLtMatrixLayout_t layout = nullptr;
  check(cublasLtMatrixLayoutCreate(
            &layout, libraryTypeOf(matrix), matrix.shape[fast],
            matrix.shape[slow],
            std::max(matrix.strides[slow], matrix.shape[fast])),
        "describing a matrix");
  return Layout(layout);
}

void setAttribute(const Operation &operation,
                  cublasLtMatmulDescAttributes_t name, auto value) {
  check(cublasLtMatmulDescSetAttribute(operation.get(), name,
                                       static_cast<const void *>(&value),
                                       sizeof value),
        "describing a product");
}

void describeScales(const Operation &operation, const Product &call) {
  setAttribute(operation, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER,
               call.bScales.data);
  setAttribute(operation, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER,
               call.aScales.data);
  setAttribute(operation, CUBLASLT_MATMUL_DESC_FAST_ACCUM,
               int8_t{call.fastAccumulation});
  if (!call.hasScalesByRow())
    return;
#if CUBLAS_VERSION >= 120900
  for (auto mode :
       {CUBLASLT_MATMUL_DESC_A_SCALE_MODE, CUBLASLT_MATMUL_DESC_B_SCALE_MODE})
    setAttribute(operation, mode,
                 int32_t{CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F});
#else
  throw badInput("a plan in FP8 needs a sprun that was built with CUDA 12.9 "
                 "or newer");
#endif
}

Operation describeProduct(const Product &call, int32_t multiprocessors) {
  cublasLtMatmulDesc_t created = nullptr;
  check(cublasLtMatmulDescCreate(&created, CUBLAS_COMPUTE_32F, CUDA_R_32F),
        "describing a product");
  Operation operation(created);
  auto transposeOf = [](const Tensor &matrix) -> int32_t {
    return isRowMajor(matrix) ? CUBLAS_OP_N : CUBLAS_OP_T;
  };
  setAttribute(operation, CUBLASLT_MATMUL_DESC_TRANSA, transposeOf(call.b));
  setAttribute(operation, CUBLASLT_MATMUL_DESC_TRANSB, transposeOf(call.a));
  setAttribute(operation, CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET,
               multiprocessors);
  if (call.aScales)
    describeScales(operation, call);
  return operation;
}

/// Unless it is told, the heuristic takes every matrix to be aligned to 256.
uint32_t alignmentOf(const Tensor &matrix) {
  auto address = reinterpret_cast<uintptr_t>(matrix.data) | 256;
  return static_cast<uint32_t>(address & -address);
}

/// cuBLASLt has had faults on matrices that span 2³¹ elements, as a row of 4M
/// tokens does. Returns the halves of a product that has such a matrix.
std::optional<std::array<Product, 2>> halveIfHuge(const Product &call) {
  using Call = Product;
  struct Side {
    Tensor Call::*matrix;
    size_t dim;
  };
  // Where m, n and k are.
  constexpr Side dimensions[][2] = {{{&Call::a, 0}, {&Call::c, 0}},
                                    {{&Call::b, 1}, {&Call::c, 1}},
                                    {{&Call::a, 1}, {&Call::b, 0}}};
  auto isTooLong = [&](Side side) {
    const Tensor &matrix = call.*side.matrix;
    auto reach = [&](size_t dim) {
      return (matrix.shape[dim] - 1) * matrix.strides[dim];
    };
    return reach(0) + reach(1) >= INT32_MAX &&
           reach(side.dim) >= reach(1 - side.dim);
  };
  for (const auto &sides : dimensions) {
    if (std::ranges::none_of(sides, isTooLong))
      continue;
    std::array halves = {call, call};
    auto cut = [&](Tensor Call::*operand, size_t dim) {
      const Tensor &whole = call.*operand;
      // A power of two keeps both halves aligned.
      int64_t first = std::bit_floor<uint64_t>(whole.shape[dim] - 1);
      halves[0].*operand = whole.slice(dim, 0, first);
      halves[1].*operand = whole.slice(dim, first, whole.shape[dim] - first);
    };
    for (auto [matrix, dim] : sides)
      cut(matrix, dim);
    if (sides[1].matrix != &Call::c)
      halves[1].accumulate = true;
    else if (call.hasScalesByRow())
      cut(sides[0].matrix == &Call::a ? &Call::aScales : &Call::bScales, 0);
    return halves;
  }
  return std::nullopt;
}

} // namespace

struct Matmuls::Gemm {
  Gemm(const Product &call, int multiprocessors)
      : left(call.b), right(call.a), result(call.c), scratch(call.scratch.data),
        scratchBytes(call.scratch.shape[0] * sizeof(float)),
        beta(call.accumulate ? 1 : 0), multiprocessors(multiprocessors),
        hasScalesByRow(call.hasScalesByRow()),
        fastAccumulation(call.fastAccumulation),
        operation(describeProduct(call, multiprocessors)) {}

  Preference describeLimits() const {
    cublasLtMatmulPreference_t created = nullptr;
    check(cublasLtMatmulPreferenceCreate(&created), "choosing an algorithm");
    Preference preference(created);
    auto set = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
      check(cublasLtMatmulPreferenceSetAttribute(created, name, &value,
                                                 sizeof value),
            "choosing an algorithm");
    };
    set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{scratchBytes});
    set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignmentOf(left));
    set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignmentOf(right));
    set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignmentOf(result));
    set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignmentOf(result));
    // The other schemes round the parts of a split sum to the result's type.
    set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
        uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    return preference;
  }

  /// All that the choice of an algorithm depends on.
  std::vector<int64_t> signature() const {
    std::vector<int64_t> facts = {static_cast<int64_t>(scratchBytes),
                                  multiprocessors, hasScalesByRow,
                                  fastAccumulation, beta != 0};
    for (const Tensor *matrix : {&left, &right, &result})
      facts.insert(facts.end(),
                   {matrix->shape[0], matrix->shape[1], matrix->strides[0],
                    matrix->strides[1], static_cast<int64_t>(matrix->dtype),
                    alignmentOf(*matrix)});
    return facts;
  }

  Algorithms askHeuristic(cublasLtHandle_t handle, int wanted) const {
    std::vector<cublasLtMatmulHeuristicResult_t> results(wanted);
    int found = 0;
    check(cublasLtMatmulAlgoGetHeuristic(
              handle, operation.get(), leftLayout.get(), rightLayout.get(),
              resultLayout.get(), resultLayout.get(), describeLimits().get(),
              wanted, results.data(), &found),
          name);
    check(found > 0 ? results[0].state : CUBLAS_STATUS_NOT_SUPPORTED, name);
    Algorithms usable;
    for (const auto &entry : std::span(results).first(found))
      if (entry.state == CUBLAS_STATUS_SUCCESS)
        usable.push_back(entry.algo);
    return usable;
  }

  void run(cublasLtHandle_t handle, cudaStream_t stream) const {
    constexpr float alpha = 1;
    check(cublasLtMatmul(handle, operation.get(), &alpha, left.data,
                         leftLayout.get(), right.data, rightLayout.get(), &beta,
                         result.data, resultLayout.get(), result.data,
                         resultLayout.get(), &algorithm, scratch, scratchBytes,
                         stream),
          name);
  }

  Tensor left, right, result;
  std::byte *scratch;
  size_t scratchBytes;
  float beta;
  int multiprocessors;
  bool hasScalesByRow, fastAccumulation;
  std::string name = fmt::format("a product of {}x{} and {}x{}", right.shape[0],
                                 right.shape[1], left.shape[0], left.shape[1]);
  Operation operation;
  Layout leftLayout = describe(left), rightLayout = describe(right),
         resultLayout = describe(result);
  cublasLtMatmulAlgo_t algorithm{};
};

Product::Product(const kernels::Fp8Matmul<Tensor> &call)
    : Matmul{.a = call.a,
             .b = {call.b.data,
                   call.b.dtype,
                   {call.b.shape[1], call.b.shape[0]},
                   {1, call.b.strides[0]}},
             .c = call.c,
             .scratch = call.scratch,
             .accumulate = call.accumulate,
             .algorithm = call.algorithm},
      aScales(call.aScales), bScales(call.bScales),
      fastAccumulation(call.fastAccumulation) {}

Matmuls::Matmuls() {
  cublasLtHandle_t created = nullptr;
  check(cublasLtCreate(&created), "starting up");
  handle.reset(created);
}

const Matmuls::Algorithms &Matmuls::listAlgorithms(const Gemm &gemm,
                                                   int wanted) {
  Algorithms &list = lists[{gemm.signature(), wanted}];
  if (list.empty())
    list = gemm.askHeuristic(handle.get(), wanted);
  return list;
}

int64_t Matmuls::countAlgorithms(const Product &call) {
  if (auto halves = halveIfHuge(call))
    return countAlgorithms(halves->front());
  return std::ssize(
      listAlgorithms(Gemm(call, /*multiprocessors=*/0), mostAlgorithms));
}

Task Matmuls::prepare(const Product &call, int multiprocessors,
                      cudaStream_t stream) {
  if (auto halves = halveIfHuge(call))
    return [first = prepare(halves->front(), multiprocessors, stream),
            second = prepare(halves->back(), multiprocessors, stream)] {
      first();
      second();
    };
  auto gemm = std::make_shared<Gemm>(call, multiprocessors);
  // Nothing promises that the first of many is the one that is given alone. And
  // part of a GPU has another list than the one that was timed.
  int64_t place = multiprocessors == 0 ? call.algorithm.value_or(0) : 0;
  gemm->algorithm =
      place > 0 && place < std::ssize(listAlgorithms(*gemm, mostAlgorithms))
          ? listAlgorithms(*gemm, mostAlgorithms)[place]
          : listAlgorithms(*gemm, 1).front();
  return [gemm, library = handle.get(), stream] { gemm->run(library, stream); };
}

} // namespace sprun::cuda
