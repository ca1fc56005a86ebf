// The safetensors format: the length of a JSON header, the header, the data.

#ifndef SPRUN_FORMATS_SAFETENSORS_H
#define SPRUN_FORMATS_SAFETENSORS_H

#include "formats/FileWatch.h"
#include "plan/Plan.h"
#include "support/Files.h"

#include <map>

namespace sprun {

enum class StoredType { F32, F16, BF16 };

struct StoredTensor {
  /// As the header spells it.
  std::string dtype;
  Shape shape;
  std::string_view bytes;

  /// What its elements are multiplied by: a row-major grid of factors, each for
  /// a block of the last two dimensions.
  struct Scales {
    const StoredTensor *factors = nullptr;
    int64_t blockRows = 1, blockColumns = 1;
  } scales;

  /// The dtype of a tensor that was joined from blocks and scales. A byte has
  /// two elements, the first in its low bits.
  static constexpr std::string_view mxfp4 = "MXFP4";

  bool isMxfp4() const { return dtype == mxfp4 && scales.factors; }
  bool isFp8() const { return dtype == "F8_E4M3" || dtype == "F8_E5M2"; }
  /// Whether its bytes are exponents, as a scale's may be.
  bool holdsPowersOfTwo() const { return dtype == "F8_E8M0" || dtype == "U8"; }
  /// Nothing for a type that weights cannot have. With scales, it is BF16.
  std::optional<StoredType> floatType() const;
  /// Widens every `stride`-th element from row-major index `start` on. Needs a
  /// float type, or powers of two.
  void read(int64_t start, std::span<float> values, int64_t stride = 1) const;
};

class SafetensorsFile {
public:
  explicit SafetensorsFile(const Path &path);

  const Path &path() const { return filePath; }
  const std::map<std::string, StoredTensor> &tensors() const { return entries; }
  void releasePages() const { file.releasePages(); }
  FileWatch &watch() { return watcher; }
  const FileWatch &watch() const { return watcher; }

private:
  Path filePath;
  MappedFile file;
  FileWatch watcher;
  std::map<std::string, StoredTensor> entries;
};

struct TensorSpec {
  std::string name;
  StoredType type;
  Shape shape;
  /// If set, the tensor is a copy of this one, and has its dtype, which may be
  /// any. Only one with scales is widened, to `type`.
  const StoredTensor *original = nullptr;

  static TensorSpec copyOf(std::string name, const StoredTensor &original) {
    return {std::move(name), StoredType::BF16, original.shape, &original};
  }
  bool isVerbatim() const { return original && !original->scales.factors; }
  int64_t bytes() const;
};

/// Takes the elements in any order, and joins those that follow each other into
/// large writes. The file appears at `commit`.
class SafetensorsWriter {
public:
  SafetensorsWriter(const Path &path, std::vector<TensorSpec> specs);

  /// Rounds `values` into tensor `index`, from row-major index `start` on.
  void write(size_t index, int64_t start, std::span<const float> values);
  /// Fills `count` bytes of tensor `index` from its original, from byte `start`
  /// on.
  void copy(size_t index, int64_t start, int64_t count);
  /// Writes what is still held back.
  void flush();
  void commit();

private:
  void put(int64_t offset, std::string_view bytes);

  AtomicFile file;
  std::vector<TensorSpec> specs;
  std::vector<int64_t> offsets;
  std::vector<uint16_t> narrowed;
  std::string pending;
  int64_t pendingOffset = 0;
};

} // namespace sprun

#endif // SPRUN_FORMATS_SAFETENSORS_H
