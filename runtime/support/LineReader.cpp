#include "support/LineReader.h"

#include "support/Error.h"
#include "support/StopRequest.h"

#include <cstring>

namespace sprun {

std::optional<std::string_view> LineReader::next() {
  constexpr size_t blockBytes = 1 << 18;
  size_t length = 0;
  while (true) {
    std::string_view held(buffer.data() + start, end - start);
    length = std::min(held.size(), held.find('\n', length));
    if (length > maxLineBytes)
      throw badInput("{}:{}: is longer than 256 MiB, which is the limit",
                     name(), number + 1);
    if (length < held.size())
      break;

    std::memmove(buffer.data(), buffer.data() + start, length);
    start = 0;
    if (buffer.size() < length + blockBytes)
      buffer.resize(length + blockBytes);
    awaitInput(file);
    end = length + file.read({buffer.data() + length, blockBytes});
    if (end == 0)
      return std::nullopt;
    if (end == length)
      break;
  }
  std::string_view line(buffer.data() + start, length);
  start = std::min(end, start + length + 1);
  return ++number == 1 ? asUtf8Text(line, name()) : line;
}

} // namespace sprun
