#include "formats/Safetensors.h"

#include "support/BFloat16.h"
#include "support/Error.h"
#include "support/Fp8.h"
#include "support/Json.h"
#include "support/Text.h"

#include <cstring>
#include <numeric>

namespace sprun {
namespace {

constexpr std::string_view typeNames[] = {"F32", "F16", "BF16"};
/// The limit that the format's own library sets.
constexpr uint64_t maxHeaderBytes = 100'000'000;

int64_t sizeOf(StoredType type) { return type == StoredType::F32 ? 4 : 2; }

/// A file's data need not be aligned.
template <typename Stored>
void widen(std::string_view bytes, int64_t start, std::span<float> values,
           int64_t stride) {
  for (float &value : values) {
    Stored stored;
    std::memcpy(&stored, &bytes[start * sizeof stored], sizeof stored);
    start += stride;
    value = static_cast<float>(stored);
  }
}

/// E2M1: a sign, two bits of exponent and one of mantissa.
void widenFp4(std::string_view bytes, int64_t start, std::span<float> values,
              int64_t stride) {
  static constexpr float levels[] = {0,     0.5,  1,  1.5,  2,  3,  4,  6,
                                     -0.0F, -0.5, -1, -1.5, -2, -3, -4, -6};
  for (float &value : values) {
    value =
        levels[static_cast<uint8_t>(bytes[start / 2]) >> start % 2 * 4 & 0xF];
    start += stride;
  }
}

/// `values` are every `stride`-th of the tensor's from `start` on.
void applyScales(const StoredTensor &tensor, int64_t start,
                 std::span<float> values, int64_t stride) {
  auto [factors, blockRows, blockColumns] = tensor.scales;
  int64_t rows = tensor.shape.rbegin()[1], columns = tensor.shape.back();
  int64_t gridRows = (rows + blockRows - 1) / blockRows,
          gridColumns = (columns + blockColumns - 1) / blockColumns;
  while (!values.empty()) {
    int64_t row = start / columns, column = start % columns;
    int64_t gridRow = row / rows * gridRows + row % rows / blockRows;
    float factor = 0;
    factors->read(gridRow * gridColumns + column / blockColumns, {&factor, 1});
    int64_t count = stride > 1
                        ? 1
                        : std::min({std::ssize(values), columns - column,
                                    blockColumns - column % blockColumns});
    for (float &value : values.first(count))
      value *= factor;
    values = values.subspan(count);
    start += count * stride;
  }
}

template <typename Stored>
void narrow(std::span<const float> values, std::vector<uint16_t> &bits) {
  bits.resize(values.size());
  std::ranges::transform(values, bits.begin(), [](float value) {
    return std::bit_cast<uint16_t>(static_cast<Stored>(value));
  });
}

std::optional<Shape> readSizes(const Json &entry, const char *key) {
  auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() ||
      !std::ranges::all_of(*list, [](const Json &item) {
        return item.is_number_unsigned() && item.get<uint64_t>() <= INT64_MAX;
      }))
    return std::nullopt;
  return list->get<Shape>();
}

StoredTensor readEntry(const Json &entry, std::string_view data) {
  std::optional<Shape> shape = readSizes(entry, "shape");
  std::optional<Shape> range = readSizes(entry, "data_offsets");
  if (!shape || !range || range->size() != 2 ||
      range->front() > range->back() || !entry.contains("dtype") ||
      !entry["dtype"].is_string())
    throw badInput("has a malformed header entry");
  if (range->back() > std::ssize(data))
    throw badInput("lies past the end of the file, which is cut short. "
                   "Download or copy it again.");
  StoredTensor tensor{
      entry["dtype"], *shape,
      data.substr(range->front(), range->back() - range->front())};
  if (std::optional<StoredType> type = tensor.floatType();
      type || tensor.isFp8() || tensor.holdsPowersOfTwo()) {
    auto bytes = static_cast<double>(type ? sizeOf(*type) : 1);
    for (int64_t extent : tensor.shape)
      bytes *= static_cast<double>(extent);
    if (bytes != static_cast<double>(tensor.bytes.size()))
      throw badInput("has data of another size than its shape's");
  }
  return tensor;
}

/// Shared bytes would let a small file cost any time to read.
void checkNoOverlap(const std::map<std::string, StoredTensor> &tensors,
                    const Path &path) {
  std::multimap<const char *, const std::string *> starts;
  for (const auto &[name, tensor] : tensors)
    if (!tensor.bytes.empty())
      starts.emplace(tensor.bytes.begin(), &name);
  const char *end = nullptr;
  for (auto [start, name] : starts) {
    if (end && start < end)
      throw badInput("{}: tensor {} overlaps another", path.string(),
                     printable(*name));
    end = tensors.at(*name).bytes.end();
  }
}

} // namespace

std::optional<StoredType> StoredTensor::floatType() const {
  if (scales.factors)
    return StoredType::BF16;
  const auto *name = std::ranges::find(typeNames, dtype);
  if (name == std::end(typeNames))
    return std::nullopt;
  return static_cast<StoredType>(name - typeNames);
}

void StoredTensor::read(int64_t start, std::span<float> values,
                        int64_t stride) const {
  if (dtype == "F32")
    widen<float>(bytes, start, values, stride);
  else if (dtype == "F16")
    widen<_Float16>(bytes, start, values, stride);
  else if (dtype == "BF16")
    widen<BFloat16>(bytes, start, values, stride);
  else if (dtype == "F8_E4M3")
    widen<Fp8E4M3>(bytes, start, values, stride);
  else if (dtype == "F8_E5M2")
    widen<Fp8E5M2>(bytes, start, values, stride);
  else if (isMxfp4())
    widenFp4(bytes, start, values, stride);
  else
    widen<Fp8E8M0>(bytes, start, values, stride);
  if (scales.factors)
    applyScales(*this, start, values, stride);
}

SafetensorsFile::SafetensorsFile(const Path &path)
    : filePath(path), file(path), watcher(path, file.bytes()) {
  std::string_view bytes = file.bytes();
  if (bytes.starts_with("version https://git-lfs"))
    throw badInput("{}: is a Git LFS pointer, not the weights. Run `git lfs "
                   "pull`.",
                   path.string());
  uint64_t headerBytes = UINT64_MAX;
  if (bytes.size() >= sizeof headerBytes) {
    bytes.copy(reinterpret_cast<char *>(&headerBytes), sizeof headerBytes);
    bytes.remove_prefix(sizeof headerBytes);
  }
  if (headerBytes > std::min<uint64_t>(bytes.size(), maxHeaderBytes))
    throw badInput("{}: is not a safetensors file, or is cut short",
                   path.string());

  Json header = parseJsonObject(bytes.substr(0, headerBytes), path);
  header.erase("__metadata__");
  for (const auto &[name, entry] : header.items()) {
    try {
      entries[name] = readEntry(entry, bytes.substr(headerBytes));
    } catch (const Error &error) {
      throw badInput("{}: tensor {} {}", path.string(), printable(name),
                     error.what());
    }
  }
  checkNoOverlap(entries, path);
}

int64_t TensorSpec::bytes() const {
  return isVerbatim() ? std::ssize(original->bytes)
                      : elementCount(shape) * sizeOf(type);
}

SafetensorsWriter::SafetensorsWriter(const Path &path,
                                     std::vector<TensorSpec> tensors)
    : file(path), specs(std::move(tensors)), offsets(specs.size()) {
  Json header = {{"__metadata__", {{"format", "pt"}}}};
  // Tensors of a round size go first, which keeps every tensor aligned.
  int64_t end = 0;
  for (int64_t size : {8, 4, 2, 1}) {
    for (size_t index = 0; index < specs.size(); ++index) {
      const TensorSpec &spec = specs[index];
      if (std::gcd(spec.bytes(), 8) != size)
        continue;
      offsets[index] = std::exchange(end, end + spec.bytes());
      header[spec.name] = {
          {"dtype", spec.isVerbatim() ? std::string_view(spec.original->dtype)
                                      : typeNames[fmt::underlying(spec.type)]},
          {"shape", spec.shape},
          {"data_offsets", {offsets[index], end}}};
    }
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  uint64_t headerBytes = text.size();
  text.insert(0, reinterpret_cast<const char *>(&headerBytes),
              sizeof headerBytes);
  put(0, text);
  for (int64_t &offset : offsets)
    offset += std::ssize(text);
}

void SafetensorsWriter::write(size_t index, int64_t start,
                              std::span<const float> values) {
  StoredType type = specs[index].type;
  if (type == StoredType::F16)
    narrow<_Float16>(values, narrowed);
  else if (type == StoredType::BF16)
    narrow<BFloat16>(values, narrowed);
  const auto *data = type == StoredType::F32
                         ? reinterpret_cast<const char *>(values.data())
                         : reinterpret_cast<const char *>(narrowed.data());
  put(offsets[index] + start * sizeOf(type),
      {data, values.size() * sizeOf(type)});
}

void SafetensorsWriter::copy(size_t index, int64_t start, int64_t count) {
  const TensorSpec &spec = specs[index];
  if (spec.isVerbatim())
    return put(offsets[index] + start,
               spec.original->bytes.substr(start, count));
  std::vector<float> values(count / sizeOf(spec.type));
  spec.original->read(start / sizeOf(spec.type), values);
  write(index, start / sizeOf(spec.type), values);
}

void SafetensorsWriter::put(int64_t offset, std::string_view bytes) {
  constexpr size_t largeWrite = 8 << 20;
  if (offset != pendingOffset + std::ssize(pending)) {
    flush();
    pendingOffset = offset;
  }
  pending += bytes;
  if (pending.size() >= largeWrite)
    flush();
}

void SafetensorsWriter::flush() {
  file.writeAt(pendingOffset, pending);
  pendingOffset += std::ssize(pending);
  pending.clear();
}

void SafetensorsWriter::commit() {
  flush();
  file.commit();
}

} // namespace sprun
