#ifndef SPCC_TEST_FUZZ_MUTATION_H
#define SPCC_TEST_FUZZ_MUTATION_H

#include <algorithm>
#include <cstdint>
#include <random>
#include <string>

// NOLINTBEGIN(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t maxSize);
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size,
                                          size_t maxSize, unsigned seed);
// NOLINTEND(readability-identifier-naming)

namespace sprun::fuzz {

/// The random choices of one mutation.
class Mutation {
public:
  explicit Mutation(unsigned seed) : random(seed) {}

  size_t below(size_t end) { return random() % end; }

  template <typename List>
  auto &pick(List &list) {
    return list[below(std::size(list))];
  }

  /// One near the number, or near a power of two, where checks have their
  /// edges.
  int64_t vary(int64_t number) {
    constexpr int powers[] = {0,  1,  2,  3,  4,  5,  6, 12,
                              20, 24, 31, 32, 53, 62, 63};
    auto bits = static_cast<uint64_t>(number);
    uint64_t power = uint64_t{1} << pick(powers);
    const uint64_t choices[] = {0,         bits + 1,     bits - 1, bits * 2,
                                bits / 2,  bits + power, -bits,    power,
                                power - 1, below(20)};
    return static_cast<int64_t>(pick(choices));
  }

  /// libFuzzer's own mutations, which know what the target compared.
  static void changeBytes(std::string &text, size_t growth = 64) {
    size_t size = text.size();
    text.resize(std::max<size_t>(size + growth, 1));
    text.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t *>(text.data()), size,
                                 text.size()));
  }

  /// What a custom mutator returns.
  static size_t hand(const std::string &input, uint8_t *data, size_t maxSize) {
    return input.copy(reinterpret_cast<char *>(data), maxSize);
  }

private:
  std::mt19937_64 random;
};

} // namespace sprun::fuzz

#endif // SPCC_TEST_FUZZ_MUTATION_H
