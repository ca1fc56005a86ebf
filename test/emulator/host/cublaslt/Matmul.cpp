// The entry points of cuBLASLt that need a GPU. Those for descriptors do not,
// so they are left to the real library.

#include "host/cublaslt/Gemm.h"
#include "host/gpu/Machine.h"
#include "host/gpu/Memory.h"
#include "host/gpu/Stream.h"

#include <cstring>

using namespace emulator;

namespace {

struct Context {
  int device;
};

using Contexts =
    Handles<cublasLtHandle_t, Context, CUBLAS_STATUS_NOT_INITIALIZED>;

/// One of the heuristic's algorithms. Each relies on all that it was promised.
struct Algorithm {
  static constexpr uint64_t tag = 0x4f474c412d505300;
  static constexpr int count = 3;

  uint64_t magic;
  Promises promises;
  int place;
};

static_assert(sizeof(Algorithm) <= sizeof(cublasLtMatmulAlgo_t));

struct Matmul {
  int device;
  Problem problem;
  Operands operands;
  std::span<std::byte> workspace;

  void checkAlignments(const Promises &promises) const;
  void checkOverlaps() const;
  void run() const;
};

} // namespace

void Matmul::checkAlignments(const Promises &promises) const {
  const void *matrices[] = {operands.a, operands.b, operands.c, operands.d};
  for (int index = 0; index < 4; ++index)
    require(isAligned(matrices[index], promises.alignments[index]),
            CUBLAS_STATUS_NOT_SUPPORTED,
            "{} is not aligned to the {} bytes that the heuristic was promised",
            "ABCD"[index], promises.alignments[index]);
  for (const void *matrix : matrices)
    require(problem.a.type != CUDA_R_8F_E4M3 || isAligned(matrix, 16),
            CUBLAS_STATUS_NOT_SUPPORTED,
            "in FP8, every matrix must be aligned to 16 bytes");
  require(isAligned(workspace.data(), 256), CUBLAS_STATUS_INVALID_VALUE,
          "the workspace is not aligned to 256 bytes");
}

/// Views of one buffer may interleave without sharing an element.
static bool shareElements(const Layout &first, const std::byte *firstStart,
                          const Layout &second, const std::byte *secondStart) {
  if (!overlap(firstStart, first.bytes(), secondStart, second.bytes()))
    return false;
  std::set<const std::byte *> columns;
  for (int64_t batch = 0; batch < first.batches; ++batch)
    for (int64_t column = 0; column < first.columns; ++column)
      columns.insert(firstStart + first.columnOffset(batch, column));
  for (int64_t batch = 0; batch < second.batches; ++batch) {
    for (int64_t column = 0; column < second.columns; ++column) {
      const std::byte *start = secondStart + second.columnOffset(batch, column);
      auto next =
          columns.upper_bound(start - first.rows * first.elementBytes());
      if (next != columns.end() &&
          *next < start + second.rows * second.elementBytes())
        return true;
    }
  }
  return false;
}

void Matmul::checkOverlaps() const {
  bool inPlace = operands.c == operands.d;
  require(!inPlace || problem.c == problem.d, CUBLAS_STATUS_INVALID_VALUE,
          "C and D have one address, but different layouts");
  if (shareElements(problem.a, operands.a, problem.d, operands.d) ||
      shareElements(problem.b, operands.b, problem.d, operands.d) ||
      (!inPlace && operands.beta != 0 &&
       shareElements(problem.c, operands.c, problem.d, operands.d)))
    throw fault("the result of cublasLtMatmul overlaps an input");
  auto inWorkspace = [&](const std::byte *start, const Layout &layout) {
    return overlap(workspace.data(), workspace.size(), start, layout.bytes());
  };
  if (inWorkspace(operands.a, problem.a) ||
      inWorkspace(operands.b, problem.b) || inWorkspace(operands.d, problem.d))
    throw fault("the workspace of cublasLtMatmul overlaps a matrix");
}

void Matmul::run() const {
  checkAccess(device, operands.a, problem.a.bytes(), "A of cublasLtMatmul");
  checkAccess(device, operands.b, problem.b.bytes(), "B of cublasLtMatmul");
  for (const Scales &scales : {problem.aScales, problem.bScales})
    if (scales.values)
      checkAccess(device, scales.values, scales.count * sizeof(float),
                  "a scale of cublasLtMatmul");
  if (operands.beta != 0)
    checkAccess(device, operands.c, problem.c.bytes(), "C of cublasLtMatmul");
  checkAccess(device, operands.d, problem.d.bytes(), "D of cublasLtMatmul");
  checkAccess(device, workspace.data(), workspace.size(),
              "the workspace of cublasLtMatmul");
  // All of a large workspace would take longer than a small matmul.
  size_t end = std::min<size_t>(workspace.size(), 256 << 10);
  std::ranges::fill(workspace.first(end), std::byte(poisonByte));
  std::ranges::fill(workspace.last(end), std::byte(poisonByte));
  multiply(problem, operands);
}

static cublasStatus_t cublasCall(const Body &body,
                                 const char *call = __builtin_FUNCTION()) {
  return enter(call, CUBLAS_STATUS_EXECUTION_FAILED, [&] {
    requireWorkingMachine();
    body();
  });
}

static void requireCurrent(cublasLtHandle_t handle) {
  int device = Contexts::get(handle).device;
  if (device != currentDevice())
    throw fault("a cuBLASLt handle of device {} is used on device {}", device,
                currentDevice());
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) {
  return cublasCall([&] {
    requireNoCapture();
    *handle = Contexts::add({currentDevice()});
  });
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  return cublasCall([&] {
    finish(allWorkOf(Contexts::get(handle).device));
    Contexts::remove(handle);
  });
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
    cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
    cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
    cublasLtMatmulPreference_t preference, int wanted,
    cublasLtMatmulHeuristicResult_t results[], int *found) {
  return cublasCall([&] {
    requireCurrent(handle);
    require(wanted > 0, CUBLAS_STATUS_INVALID_VALUE, "no result is asked for");
    *found = 0;
    readProblem(operation, a, b, c, d);
    for (; *found < std::min(wanted, Algorithm::count); ++*found) {
      Algorithm algorithm{Algorithm::tag, readPromises(preference), *found};
      results[*found] = {.workspaceSize = algorithm.promises.workspaceBytes,
                         .state = CUBLAS_STATUS_SUCCESS,
                         .wavesCount = 1};
      std::memcpy(&results[*found].algo, &algorithm, sizeof(algorithm));
    }
  });
}

/// Without an algorithm, cuBLASLt searches with the default preferences.
static Algorithm readAlgorithm(const cublasLtMatmulAlgo_t *opaque) {
  if (!opaque)
    return {Algorithm::tag, {0, {256, 256, 256, 256}}, 0};
  Algorithm algorithm;
  std::memcpy(&algorithm, opaque, sizeof(algorithm));
  require(algorithm.magic == Algorithm::tag, CUBLAS_STATUS_INVALID_VALUE,
          "the algorithm did not come from the heuristic");
  return algorithm;
}

cublasStatus_t
cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
               const void *alpha, const void *a, cublasLtMatrixLayout_t aLayout,
               const void *b, cublasLtMatrixLayout_t bLayout, const void *beta,
               const void *c, cublasLtMatrixLayout_t cLayout, void *d,
               cublasLtMatrixLayout_t dLayout,
               const cublasLtMatmulAlgo_t *algorithm, void *workspace,
               size_t workspaceBytes, cudaStream_t stream) {
  return cublasCall([&] {
    requireCurrent(handle);
    require(alpha && beta && a && b && d, CUBLAS_STATUS_INVALID_VALUE,
            "a scale or a matrix is null");
    Matmul matmul{
        currentDevice(),
        readProblem(operation, aLayout, bLayout, cLayout, dLayout),
        {*static_cast<const float *>(alpha), *static_cast<const float *>(beta),
         static_cast<const std::byte *>(a), static_cast<const std::byte *>(b),
         static_cast<const std::byte *>(c), static_cast<std::byte *>(d)},
        {static_cast<std::byte *>(workspace), workspaceBytes}};
    Algorithm chosen = readAlgorithm(algorithm);
    const Promises &promises = chosen.promises;
    require(workspaceBytes >= promises.workspaceBytes,
            CUBLAS_STATUS_INVALID_VALUE,
            "the workspace has {} bytes, but the algorithm needs {}",
            workspaceBytes, promises.workspaceBytes);
    matmul.checkAlignments(promises);
    matmul.checkOverlaps();
    logCall(fmt::format("cublasLtMatmul on {} multiprocessors by algorithm {}",
                        readMultiprocessors(operation), chosen.place));
    findStreamOn(matmul.device, stream).submit({[matmul] { matmul.run(); }});
  });
}
