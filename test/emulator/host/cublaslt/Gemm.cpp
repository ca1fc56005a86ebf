#include "host/cublaslt/Gemm.h"

#include "host/Settings.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <cuda_bf16.h>
#include <cuda_fp8.h>
#include <string>
#include <vector>

namespace emulator {

/// A tile of sums fits in the vector registers.
constexpr int tileRows = 16, tileColumns = 4;
using Tile = float[tileColumns][tileRows];

static float load(const Layout &layout, const std::byte *column, int64_t row) {
  if (layout.type == CUDA_R_32F)
    return reinterpret_cast<const float *>(column)[row];
  if (layout.type == CUDA_R_8F_E4M3)
    return float(reinterpret_cast<const __nv_fp8_e4m3 *>(column)[row]);
  return reinterpret_cast<const __nv_bfloat16 *>(column)[row];
}

static void store(const Layout &layout, std::byte *column, int64_t row,
                  float value) {
  if (layout.type == CUDA_R_32F)
    reinterpret_cast<float *>(column)[row] = value;
  else
    reinterpret_cast<__nv_bfloat16 *>(column)[row] = __nv_bfloat16(value);
}

/// Converts an input to panels of `Width` lines, in which the elements of one
/// step of the sum lie together.
template <int Width>
static std::vector<float> pack(const Layout &layout, const std::byte *matrix,
                               int64_t batch, bool sumsOverRows) {
  int64_t depth = sumsOverRows ? layout.rows : layout.columns;
  int64_t lines = sumsOverRows ? layout.columns : layout.rows;
  std::vector<float> panels((lines + Width - 1) / Width * Width * depth);
  for (int64_t column = 0; column < layout.columns; ++column) {
    for (int64_t row = 0; row < layout.rows; ++row) {
      int64_t step = sumsOverRows ? row : column;
      int64_t line = sumsOverRows ? column : row;
      panels[(line / Width * depth + step) * Width + line % Width] =
          load(layout, matrix + layout.columnOffset(batch, column), row);
    }
  }
  return panels;
}

[[gnu::target_clones("avx2", "default")]] static void
multiplyPanels(const float *a, const float *b, int64_t depth, Tile &result) {
  Tile sums{};
  for (int64_t step = 0; step < depth; ++step)
    for (int column = 0; column < tileColumns; ++column)
#pragma omp simd
      for (int row = 0; row < tileRows; ++row)
        sums[column][row] +=
            a[step * tileRows + row] * b[step * tileColumns + column];
  std::memcpy(result, sums, sizeof(sums));
}

static void storeTile(const Problem &problem, const Operands &operands,
                      int64_t batch, int64_t top, int64_t left,
                      const Tile &sums) {
  int64_t bottom = std::min(top + tileRows, problem.d.rows);
  int64_t right = std::min(left + tileColumns, problem.d.columns);
  for (int64_t column = left; column < right; ++column) {
    for (int64_t row = top; row < bottom; ++row) {
      float value = operands.alpha * problem.aScales[row] *
                    problem.bScales[column] * sums[column - left][row - top];
      if (operands.beta != 0)
        value += operands.beta *
                 load(problem.c,
                      operands.c + problem.c.columnOffset(batch, column), row);
      store(problem.d, operands.d + problem.d.columnOffset(batch, column), row,
            value);
    }
  }
}

static bool isPlantedFault(const Problem &problem) {
  static std::atomic<int> products = 0;
  const char *chosen = std::getenv(wrongScaleVariable);
  return chosen && problem.a.type == CUDA_R_8F_E4M3 &&
         products++ == std::stoi(chosen);
}

void multiply(const Problem &problem, Operands operands) {
  if (isPlantedFault(problem))
    operands.alpha /= 2;
  int64_t depth = problem.depth();
  for (int64_t batch = 0; batch < problem.d.batches; ++batch) {
    auto a = pack<tileRows>(problem.a, operands.a, batch, problem.transposesA);
    auto b =
        pack<tileColumns>(problem.b, operands.b, batch, !problem.transposesB);
    for (int64_t top = 0; top < problem.d.rows; top += tileRows) {
      for (int64_t left = 0; left < problem.d.columns; left += tileColumns) {
        Tile sums;
        multiplyPanels(&a[top * depth], &b[left * depth], depth, sums);
        storeTile(problem, operands, batch, top, left, sums);
      }
    }
  }
}

} // namespace emulator
