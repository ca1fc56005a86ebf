#include "instructions/TensorCore.h"

#include <immintrin.h>

namespace emulator::ptx {
namespace {

/// Eight lanes: two rows of a matrix.
__m256 quarter(const Row &row, size_t index) {
  return _mm256_load_ps(reinterpret_cast<const float *>(&row[8 * index]));
}

__m256 lowHalves(__m256 pairs) {
  return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(pairs), 16));
}

__m256 highHalves(__m256 pairs) {
  return _mm256_and_ps(pairs, _mm256_castsi256_ps(_mm256_set1_epi32(~0xFFFF)));
}

/// Lane 4g+t sums columns 2t and 2t+1, so `values` is by k, by parity and by t.
void widenColumns(const Row &matrix, float (*values)[2][4]) {
  __m256 a = _mm256_unpacklo_ps(quarter(matrix, 0), quarter(matrix, 1));
  __m256 b = _mm256_unpacklo_ps(quarter(matrix, 2), quarter(matrix, 3));
  __m256 c = _mm256_unpackhi_ps(quarter(matrix, 0), quarter(matrix, 1));
  __m256 d = _mm256_unpackhi_ps(quarter(matrix, 2), quarter(matrix, 3));
  __m256 pairs[] = {
      _mm256_shuffle_ps(a, b, 0x44), _mm256_shuffle_ps(a, b, 0xEE),
      _mm256_shuffle_ps(c, d, 0x44), _mm256_shuffle_ps(c, d, 0xEE)};
  for (size_t pair = 0; pair < 4; ++pair) {
    _mm256_store_ps(values[2 * pair][0], lowHalves(pairs[pair]));
    _mm256_store_ps(values[2 * pair + 1][0], highHalves(pairs[pair]));
  }
}

} // namespace

Row transposed(const Row &matrix) {
  // Three perfect shuffles of the 64 elements swap row and column.
  __m128i rows[8], shuffled[8];
  for (size_t row = 0; row < 8; ++row)
    rows[row] =
        _mm_load_si128(reinterpret_cast<const __m128i *>(&matrix[4 * row]));
  for (int round = 0; round < 3; ++round) {
    for (size_t row = 0; row < 4; ++row) {
      shuffled[2 * row] = _mm_unpacklo_epi16(rows[row], rows[row + 4]);
      shuffled[2 * row + 1] = _mm_unpackhi_epi16(rows[row], rows[row + 4]);
    }
    for (size_t row = 0; row < 8; ++row)
      rows[row] = shuffled[row];
  }
  return std::bit_cast<Row>(rows);
}

LeftOperand::LeftOperand(const std::array<const Row *, 4> &matrices) {
  for (size_t matrix = 0; matrix < 4; ++matrix)
    for (size_t part = 0; part < 4; ++part) {
      __m256 pairs = quarter(*matrices[matrix], part);
      __m256 halves[] = {lowHalves(pairs), highHalves(pairs)};
      for (size_t k = 0; k < 8; ++k)
        _mm256_store_ps(
            &values[matrix / 2 * 8 + k][matrix % 2][8 * part],
            _mm256_permutevar_ps(halves[k % 2], _mm256_set1_epi32(int(k / 2))));
    }
}

void LeftOperand::accumulate(const Row &firstK, const Row &lastK,
                             const std::array<Row *, 4> &sums) const {
  alignas(32) float columns[16][2][4];
  widenColumns(firstK, columns);
  widenColumns(lastK, columns + 8);
  // Half of the lanes at a time make eight sums, which stay in registers.
  for (size_t first = 0; first < 4; first += 2) {
    __m256 totals[4][2];
    for (size_t sum = 0; sum < 4; ++sum)
      for (size_t part = 0; part < 2; ++part)
        totals[sum][part] = quarter(*sums[sum], first + part);
    for (size_t k = 0; k < 16; ++k)
      for (size_t sum = 0; sum < 4; ++sum)
        for (size_t part = 0; part < 2; ++part)
          totals[sum][part] = _mm256_fmadd_ps(
              _mm256_load_ps(&values[k][sum / 2][8 * (first + part)]),
              _mm256_broadcast_ps(
                  reinterpret_cast<const __m128 *>(columns[k][sum % 2])),
              totals[sum][part]);
    for (size_t sum = 0; sum < 4; ++sum)
      for (size_t part = 0; part < 2; ++part)
        _mm256_store_ps(
            reinterpret_cast<float *>(&(*sums[sum])[8 * (first + part)]),
            totals[sum][part]);
  }
}

} // namespace emulator::ptx
