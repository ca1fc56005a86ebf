#include "host/cublaslt/Problem.h"

#include "host/gpu/Call.h"
#include "host/gpu/Machine.h"
#include "host/gpu/Memory.h"

#include <bit>
#include <dlfcn.h>
#include <numeric>

namespace emulator {

constexpr cublasStatus_t invalid = CUBLAS_STATUS_INVALID_VALUE;
constexpr cublasStatus_t unsupported = CUBLAS_STATUS_NOT_SUPPORTED;

/// The program has loaded the real library. Linking to it would make every
/// process under sp-emulate load it.
template <typename Value, typename Descriptor, typename Attribute>
static Value readAttribute(const char *getter, Descriptor descriptor,
                           Attribute attribute) {
  static void *library = ::dlopen(CUBLASLT_SONAME, RTLD_LAZY | RTLD_NOLOAD);
  using Getter =
      cublasStatus_t(Descriptor, Attribute, void *, size_t, size_t *);
  static auto *get =
      reinterpret_cast<Getter *>(library ? ::dlsym(library, getter) : nullptr);
  if (!get)
    throw fault("the real {} is not loaded", CUBLASLT_SONAME);
  require(descriptor, invalid, "a descriptor is null");
  Value value{};
  size_t written = 0;
  cublasStatus_t status =
      get(descriptor, attribute, static_cast<void *>(&value), sizeof(value),
          &written);
  require(status == CUBLAS_STATUS_SUCCESS, status, "{} fails for attribute {}",
          getter, int(attribute));
  return value;
}

template <typename Value>
static Value read(cublasLtMatrixLayout_t layout,
                  cublasLtMatrixLayoutAttribute_t attribute) {
  return readAttribute<Value>("cublasLtMatrixLayoutGetAttribute", layout,
                              attribute);
}

template <typename Value>
static Value read(cublasLtMatmulDesc_t operation,
                  cublasLtMatmulDescAttributes_t attribute) {
  return readAttribute<Value>("cublasLtMatmulDescGetAttribute", operation,
                              attribute);
}

template <typename Value>
static Value read(cublasLtMatmulPreference_t preference,
                  cublasLtMatmulPreferenceAttributes_t attribute) {
  return readAttribute<Value>("cublasLtMatmulPreferenceGetAttribute",
                              preference, attribute);
}

static Layout readLayout(char name, cublasLtMatrixLayout_t descriptor) {
  Layout layout{
      read<cudaDataType>(descriptor, CUBLASLT_MATRIX_LAYOUT_TYPE),
      read<int64_t>(descriptor, CUBLASLT_MATRIX_LAYOUT_ROWS),
      read<int64_t>(descriptor, CUBLASLT_MATRIX_LAYOUT_COLS),
      read<int64_t>(descriptor, CUBLASLT_MATRIX_LAYOUT_LD),
      read<int32_t>(descriptor, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT),
      read<int64_t>(descriptor, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)};
  if (read<int32_t>(descriptor, CUBLASLT_MATRIX_LAYOUT_ORDER) !=
          CUBLASLT_ORDER_COL ||
      (layout.type != CUDA_R_16BF && layout.type != CUDA_R_32F &&
       layout.type != CUDA_R_8F_E4M3) ||
      std::min({layout.rows, layout.columns, layout.batches}) < 1 ||
      layout.batchStride < 0)
    throw fault(
        "matrix {} is not emulated: it must be column-major, E4M3, bf16 or "
        "f32, and not empty",
        name);
  require(layout.leading >= layout.rows, invalid,
          "{} has {} rows, but a leading dimension of {}", name, layout.rows,
          layout.leading);
  require(std::max(layout.columns, layout.leading) <= INT32_MAX, unsupported,
          "a dimension of {} does not fit in 32 bits", name);
  if (layout.bytes() / layout.elementBytes() > INT32_MAX)
    throw fault("{} spans 2^31 elements, where cuBLASLt has had faults", name);
  return layout;
}

static bool readTranspose(cublasLtMatmulDesc_t operation,
                          cublasLtMatmulDescAttributes_t attribute) {
  return read<int32_t>(operation, attribute) != CUBLAS_OP_N;
}

static void checkTypes(const Problem &problem) {
  require(problem.a.type == problem.b.type, unsupported,
          "A and B differ in type");
  require(problem.c.type == problem.d.type, unsupported,
          "C and D differ in type");
  if (problem.d.type == CUDA_R_8F_E4M3)
    throw fault("a result in FP8 is not emulated");
  require(problem.a.type != CUDA_R_32F || problem.d.type == CUDA_R_32F,
          unsupported, "f32 inputs cannot give a bf16 result");
  require(problem.a.type == CUDA_R_32F || machine().arch >= 80, unsupported,
          "sm_{} has no bf16", machine().arch);
}

static void checkShapes(const Problem &problem) {
  const auto &[transposesA, transposesB, a, b, c, d, aScales, bScales] =
      problem;
  int64_t m = transposesA ? a.columns : a.rows;
  int64_t k = transposesB ? b.columns : b.rows;
  int64_t n = transposesB ? b.rows : b.columns;
  require(k == problem.depth() && c.rows == m && c.columns == n &&
              d.rows == m && d.columns == n,
          invalid, "op(A) is {}x{}, op(B) {}x{}, C {}x{} and D {}x{}", m,
          problem.depth(), k, n, c.rows, c.columns, d.rows, d.columns);
  require(a.batches == d.batches && b.batches == d.batches &&
              c.batches == d.batches,
          invalid, "the matrices differ in their batch counts");
}

/// From the requirements that cublasLtMatmul's manual lists for FP8.
static void checkFp8Layouts(const Problem &problem) {
  require(machine().arch >= 89, unsupported, "sm_{} has no FP8",
          machine().arch);
  require(problem.transposesA && !problem.transposesB, unsupported,
          "in FP8, A must be transposed and B must not");
  for (const Layout *layout : {&problem.a, &problem.b, &problem.c, &problem.d})
    require(std::gcd(layout->rows, layout->leading) * layout->elementBytes() %
                    16 ==
                0,
            unsupported,
            "in FP8, columns and their strides must be multiples of 16 bytes");
}

static void readScales(cublasLtMatmulDesc_t operation, Problem &problem) {
  problem.aScales.values =
      read<const float *>(operation, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER);
  problem.bScales.values =
      read<const float *>(operation, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER);
  auto mode = read<int32_t>(operation, CUBLASLT_MATMUL_DESC_A_SCALE_MODE);
  require(mode == read<int32_t>(operation, CUBLASLT_MATMUL_DESC_B_SCALE_MODE),
          invalid, "A and B differ in their modes of scaling");
  if (problem.a.type != CUDA_R_8F_E4M3) {
    require(!problem.aScales.values && !problem.bScales.values &&
                !read<int8_t>(operation, CUBLASLT_MATMUL_DESC_FAST_ACCUM),
            invalid, "only FP8 has scales and fast accumulation");
    return;
  }
  checkFp8Layouts(problem);
  // cuBLAS 12.9 to 13.1 ask this even of a single scale.
  for (const float *values : {problem.aScales.values, problem.bScales.values})
    require(isAligned(values, 16), invalid,
            "scales must be aligned to 16 bytes");
  if (mode == CUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F)
    return;
  if (mode != CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F)
    throw fault("scales by blocks are not emulated");
  require(problem.aScales.values && problem.bScales.values, invalid,
          "a vector of scales must be set");
  problem.aScales.count = problem.d.rows;
  problem.bScales.count = problem.d.columns;
}

Problem readProblem(cublasLtMatmulDesc_t operation, cublasLtMatrixLayout_t a,
                    cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t c,
                    cublasLtMatrixLayout_t d) {
  if (read<int32_t>(operation, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE) !=
          CUBLAS_COMPUTE_32F ||
      read<int32_t>(operation, CUBLASLT_MATMUL_DESC_POINTER_MODE) !=
          CUBLASLT_POINTER_MODE_HOST ||
      read<uint32_t>(operation, CUBLASLT_MATMUL_DESC_EPILOGUE) !=
          CUBLASLT_EPILOGUE_DEFAULT)
    throw fault("only CUBLAS_COMPUTE_32F is emulated, with scales on the host "
                "and no epilogue");
  require(read<int32_t>(operation, CUBLASLT_MATMUL_DESC_SCALE_TYPE) ==
              CUDA_R_32F,
          unsupported, "CUBLAS_COMPUTE_32F needs scales in f32");
  require(!readTranspose(operation, CUBLASLT_MATMUL_DESC_TRANSC), unsupported,
          "C cannot be transposed");
  Problem problem{readTranspose(operation, CUBLASLT_MATMUL_DESC_TRANSA),
                  readTranspose(operation, CUBLASLT_MATMUL_DESC_TRANSB),
                  readLayout('A', a),
                  readLayout('B', b),
                  readLayout('C', c),
                  readLayout('D', d)};
  checkTypes(problem);
  checkShapes(problem);
  readScales(operation, problem);
  return problem;
}

int readMultiprocessors(cublasLtMatmulDesc_t operation) {
  int target = read<int32_t>(operation, CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET);
  require(target >= 0, invalid, "a count of multiprocessors is negative");
  return target == 0 ? multiprocessors : target;
}

Promises readPromises(cublasLtMatmulPreference_t preference) {
  Promises promises{
      read<uint64_t>(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES),
      {read<uint32_t>(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES),
       read<uint32_t>(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES),
       read<uint32_t>(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES),
       read<uint32_t>(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES)}};
  for (uint32_t alignment : promises.alignments)
    require(std::has_single_bit(alignment), invalid,
            "an alignment of {} is not a power of two", alignment);
  return promises;
}

} // namespace emulator
