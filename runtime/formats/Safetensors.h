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

  /// Nothing for a type that weights cannot have.
  std::optional<StoredType> floatType() const;
  /// Widens every `stride`-th element from row-major index `start` on. Needs a
  /// float type.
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
  /// any. `type` is then ignored.
  const StoredTensor *original = nullptr;

  static TensorSpec copyOf(std::string name, const StoredTensor &original) {
    return {std::move(name), StoredType::F32, original.shape, &original};
  }
  int64_t bytes() const;
};

/// Takes the elements in any order, and joins those that follow each other into
/// large writes. The file appears at `commit`.
class SafetensorsWriter {
public:
  SafetensorsWriter(const Path &path, std::vector<TensorSpec> specs);

  /// Rounds `values` into tensor `index`, from row-major index `start` on.
  void write(size_t index, int64_t start, std::span<const float> values);
  /// Copies `count` bytes of tensor `index`'s original, from byte `start` on.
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
