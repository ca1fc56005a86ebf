// Reading and writing files, with errors that name them.

#ifndef SPRUN_SUPPORT_FILES_H
#define SPRUN_SUPPORT_FILES_H

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <ostream>
#include <span>
#include <string>
#include <string_view>

namespace sprun {

using Path = std::filesystem::path;

/// For messages: the path, or "standard input" for `-`.
std::string displayName(const Path &path);

/// Names a folder like /proc/PID/fd. Where it is set, inherited descriptors are
/// opened there, since a rank has none of its launcher's.
constexpr const char *descriptorFolderVariable = "SPRUN_DESCRIPTORS";

/// A file or a pipe, open for reading; `-` is standard input.
class InputFile {
public:
  explicit InputFile(const Path &path);
  InputFile(const InputFile &) = delete;
  InputFile &operator=(const InputFile &) = delete;
  ~InputFile();

  /// Returns how many bytes came, which is 0 only at the end.
  size_t read(std::span<char> bytes);

  const std::string &name() const { return shownName; }
  int descriptor() const { return handle; }

private:
  std::string shownName;
  int handle;
};

std::string readFile(const Path &path);

/// Whether only one reader can have the path's bytes, and only once: a pipe, or
/// a descriptor that this process inherited, such as `-` or /dev/fd/63.
bool isPipe(const Path &path);

/// Returns `text` without its byte order mark. Refuses UTF-16.
std::string_view asUtf8Text(std::string_view text, const Path &path);

/// The folder of the running program.
Path executableFolder();

/// A regular file, mapped read-only.
class MappedFile {
public:
  explicit MappedFile(const Path &path);
  MappedFile(const MappedFile &) = delete;
  MappedFile &operator=(const MappedFile &) = delete;
  ~MappedFile();

  std::string_view bytes() const { return {data, size}; }

  /// Lets the pages that were read leave this process's resident memory.
  void releasePages() const;

private:
  char *data = nullptr;
  size_t size = 0;
};

/// A file that appears under its name whole or not at all.
class AtomicFile {
public:
  explicit AtomicFile(Path path);
  AtomicFile(const AtomicFile &) = delete;
  AtomicFile &operator=(const AtomicFile &) = delete;
  ~AtomicFile();

  /// Whether the path is named as one that was never committed.
  static bool isLeftover(const Path &path);

  void writeAt(int64_t offset, std::string_view bytes);
  void commit();

private:
  Path path;
  Path temporary;
  int descriptor;
};

/// A file that is written from start to end. It is atomic where `writeFile` is.
class GrowingFile {
public:
  explicit GrowingFile(const Path &path);

  void append(std::string_view bytes);
  void finish();

private:
  Path path;
  std::optional<AtomicFile> file;
  int64_t size = 0;
  /// For a pipe or a device.
  std::unique_ptr<std::ostream> stream;
};

/// Waits until a file, or a folder's list of names, is on the disk.
void syncPath(const Path &path);

/// Replaces a regular file atomically; writes through to a pipe or a device.
void writeFile(const Path &path, std::string_view bytes);

/// Refuses a path that `writeFile` could not create, or that is one of the
/// command's own inputs.
void checkWritable(const Path &path, std::span<const std::string> inputs);

} // namespace sprun

#endif // SPRUN_SUPPORT_FILES_H
