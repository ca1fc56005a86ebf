// A mapped file can change under its reader, and reading a part that has been
// cut off is a bus error.

#ifndef SPRUN_FORMATS_FILEWATCH_H
#define SPRUN_FORMATS_FILEWATCH_H

#include "support/Files.h"

#include <atomic>
#include <csignal>
#include <optional>
#include <sys/stat.h>

namespace sprun {

/// A file that has changed since it was opened.
struct ChangedFile {
  Path path;
  /// False if another file has taken its name, which leaves it readable.
  bool isOverwritten;
};

/// Turns a bus error in the mapping into a message that names the file, and
/// status 1.
class FileWatch {
public:
  FileWatch(Path path, std::string_view mapping);
  FileWatch(const FileWatch &) = delete;
  FileWatch &operator=(const FileWatch &) = delete;
  ~FileWatch();

  /// From now on, what is cut off reads as zeros instead. The caller must ask
  /// `findChange` before it trusts what it has read.
  void trackChanges();
  std::optional<ChangedFile> findChange() const;

private:
  static void handleBusError(int, siginfo_t *fault, void *);
  uint64_t hashSamples() const;

  Path path;
  std::string_view mapping;
  /// This stays with the file, whatever happens to its name.
  std::optional<InputFile> tracked;
  struct stat before = {};
  uint64_t samplesBefore = 0;
  std::atomic<bool> hasLostPages = false;
};

} // namespace sprun

#endif // SPRUN_FORMATS_FILEWATCH_H
