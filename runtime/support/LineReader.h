#ifndef SPRUN_SUPPORT_LINEREADER_H
#define SPRUN_SUPPORT_LINEREADER_H

#include "support/Files.h"

#include <optional>

namespace sprun {

/// Reads a file or a pipe a line at a time, in memory for one line.
class LineReader {
public:
  /// Sixteen million tokens with their labels fit in this.
  static constexpr size_t maxLineBytes = size_t{256} << 20;

  explicit LineReader(const Path &path) : file(path) {}

  /// Without its line end. It lasts until the next call.
  std::optional<std::string_view> next();

  /// Of the latest line, from 1.
  int64_t lineNumber() const { return number; }
  const std::string &name() const { return file.name(); }

private:
  InputFile file;
  std::string buffer;
  /// What is still to be given out.
  size_t start = 0, end = 0;
  int64_t number = 0;
};

} // namespace sprun

#endif // SPRUN_SUPPORT_LINEREADER_H
