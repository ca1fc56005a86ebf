#include "host/tests/Product.h"

#include <numeric>
#include <random>

static cublasLtMatrixLayout_t describe(const Matrix &matrix, int32_t batches) {
  cublasLtMatrixLayout_t layout = nullptr;
  check(cublasLtMatrixLayoutCreate(&layout, matrix.type, matrix.rows,
                                   matrix.columns, matrix.leading));
  int64_t stride = matrix.leading * matrix.columns;
  check(cublasLtMatrixLayoutSetAttribute(
      layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batches, sizeof(batches)));
  check(cublasLtMatrixLayoutSetAttribute(
      layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &stride,
      sizeof(stride)));
  return layout;
}

static cublasLtMatmulDesc_t describeOperation(const Product &product) {
  cublasLtMatmulDesc_t operation = nullptr;
  check(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  auto orient = [&](cublasLtMatmulDescAttributes_t side, const Matrix &matrix) {
    int32_t value = matrix.isTransposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    check(
        cublasLtMatmulDescSetAttribute(operation, side, &value, sizeof(value)));
  };
  orient(CUBLASLT_MATMUL_DESC_TRANSA, product.a);
  orient(CUBLASLT_MATMUL_DESC_TRANSB, product.b);
  auto scale = [&](const Matrix &matrix, auto pointer, auto mode) {
    int32_t kind = matrix.hasScalesByLine
                       ? CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F
                       : CUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F;
    check(cublasLtMatmulDescSetAttribute(
        operation, pointer, static_cast<const void *>(&matrix.scales),
        sizeof(matrix.scales)));
    check(cublasLtMatmulDescSetAttribute(operation, mode, &kind, sizeof(kind)));
  };
  scale(product.a, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER,
        CUBLASLT_MATMUL_DESC_A_SCALE_MODE);
  scale(product.b, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER,
        CUBLASLT_MATMUL_DESC_B_SCALE_MODE);
  return operation;
}

static cublasLtMatmulPreference_t describeLimits(const Product &product) {
  cublasLtMatmulPreference_t limits = nullptr;
  check(cublasLtMatmulPreferenceCreate(&limits));
  auto set = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
    check(cublasLtMatmulPreferenceSetAttribute(limits, name, &value,
                                               sizeof(value)));
  };
  set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, product.workspaceBytes);
  set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
      uint32_t(CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE));
  for (auto name : {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
                    CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
                    CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
                    CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES})
    set(name, product.alignment);
  return limits;
}

cublasStatus_t Product::run() const {
  static cublasLtHandle_t handle = nullptr;
  if (!handle)
    check(cublasLtCreate(&handle));
  cublasLtMatmulDesc_t operation = describeOperation(*this);
  cublasLtMatrixLayout_t aLayout = describe(a, batches),
                         bLayout = describe(b, batches),
                         dLayout = describe(d, batches);
  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
      handle, operation, aLayout, bLayout, dLayout, dLayout,
      describeLimits(*this), 1, &best, &found);
  if (status != CUBLAS_STATUS_SUCCESS)
    return status;
  if (found == 0)
    return CUBLAS_STATUS_NOT_SUPPORTED;
  float alpha = 1;
  return cublasLtMatmul(handle, operation, &alpha, a.data, aLayout, b.data,
                        bLayout, &beta, d.data, dLayout, d.data, dLayout,
                        &best.algo, workspace, workspaceBytes, nullptr);
}

namespace {

/// Holds op(matrix) of the given shape, on the host and on the device.
template <typename Element>
struct Sample {
  Sample(int rows, int columns, bool isTransposed, int batches) {
    if (isTransposed)
      std::swap(rows, columns);
    matrix = {nullptr,  sizeof(Element) == 4 ? CUDA_R_32F : CUDA_R_16BF,
              rows,     columns,
              rows + 3, isTransposed};
    std::mt19937 random(rows * columns);
    values.resize(batches * columns * matrix.leading);
    for (Element &value : values)
      value = Element(float(random() % 5) - 2);
    matrix.data = upload(values);
  }

  Element &at(int batch, int row, int column) {
    if (matrix.isTransposed)
      std::swap(row, column);
    return values[(batch * matrix.columns + column) * matrix.leading + row];
  }

  Matrix matrix{};
  std::vector<Element> values;
};

} // namespace

template <typename Result>
static bool multipliesExactlyAs(bool transposesA, bool transposesB, float beta,
                                int batches) {
  constexpr int m = 37, n = 22, k = 45;
  Sample<__nv_bfloat16> a(m, k, transposesA, batches),
      b(k, n, transposesB, batches);
  Sample<Result> d(m, n, false, batches);
  if (Product{a.matrix, b.matrix, d.matrix, beta, batches}.run() !=
      CUBLAS_STATUS_SUCCESS)
    return false;
  for (int batch = 0; batch < batches; ++batch) {
    for (int row = 0; row < m; ++row) {
      for (int column = 0; column < n; ++column) {
        float sum = beta * float(d.at(batch, row, column));
        for (int step = 0; step < k; ++step)
          sum +=
              float(a.at(batch, row, step)) * float(b.at(batch, step, column));
        d.at(batch, row, column) = Result(sum);
      }
    }
  }
  return download(static_cast<Result *>(d.matrix.data), d.values.size()) ==
         d.values;
}

bool multipliesExactly(bool transposesA, bool transposesB, cudaDataType result,
                       float beta, int batches) {
  return (result == CUDA_R_32F
              ? multipliesExactlyAs<float>
              : multipliesExactlyAs<__nv_bfloat16>)(transposesA, transposesB,
                                                    beta, batches);
}

constexpr int fp8Side = 32;

Product makeFp8Product() {
  constexpr uint8_t one = 0x38;
  Matrix a{upload(std::vector(fp8Side * fp8Side, one)), CUDA_R_8F_E4M3, fp8Side,
           fp8Side, fp8Side};
  a.hasScalesByLine = true;
  Matrix b = a;
  a.isTransposed = true;
  a.scales = upload(std::vector<float>(fp8Side, 2));
  std::vector<float> indices(fp8Side);
  std::iota(indices.begin(), indices.end(), 0);
  b.scales = upload(indices);
  return {a,
          b,
          {allocate(fp8Side * fp8Side), CUDA_R_32F, fp8Side, fp8Side, fp8Side}};
}

bool hasFp8Result(const Product &product) {
  std::vector<float> expected;
  for (int column = 0; column < fp8Side; ++column)
    expected.insert(expected.end(), fp8Side, float(2 * fp8Side * column));
  return download(static_cast<float *>(product.d.data), expected.size()) ==
         expected;
}
