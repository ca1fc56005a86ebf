#include "support/Files.h"

#include "support/Error.h"

#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fcntl.h>
#include <fstream>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utility>

namespace sprun {
namespace {

Error readError(const Path &path, int code) {
  return badInput("{}: cannot read it: {}", path.string(), std::strerror(code));
}

Error writeError(const Path &path) {
  return failure("{}: cannot write it: {}", path.string(),
                 std::strerror(errno));
}

/// The number of the inherited descriptor that a path names, or nothing.
std::string descriptorOf(const Path &path) {
  if (path == "-" || path == "/dev/stdin")
    return "0";
  Path folder = path.parent_path();
  return folder == "/dev/fd" || folder == "/proc/self/fd" ? path.filename()
                                                          : "";
}

/// Opening a named pipe would wait for a writer, where no signal is noticed.
/// So that wait is left to the first read.
int openForReading(const Path &path) {
  constexpr int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK;
  std::string number = descriptorOf(path);
  const char *folder = std::getenv(descriptorFolderVariable);
  if (folder && !number.empty())
    return ::open((Path(folder) / number).c_str(), flags);
  return number == "0" ? ::dup(STDIN_FILENO) : ::open(path.c_str(), flags);
}

/// Renaming over a link, a pipe or a device would destroy it.
bool isReplaceable(const Path &path) {
  std::error_code ignored;
  auto status = std::filesystem::symlink_status(path, ignored);
  return !exists(status) || is_regular_file(status);
}

} // namespace

std::string displayName(const Path &path) {
  return path == "-" ? "standard input" : path.string();
}

InputFile::InputFile(const Path &path)
    : shownName(displayName(path)), handle(openForReading(path)) {
  if (handle < 0)
    throw readError(shownName, errno);
}

InputFile::~InputFile() { ::close(handle); }

size_t InputFile::read(std::span<char> bytes) {
  while (true) {
    if (pollfd input = {.fd = handle, .events = POLLIN};
        ::poll(&input, 1, -1) < 0 && errno == EINTR)
      continue;
    if (ssize_t count = ::read(handle, bytes.data(), bytes.size()); count >= 0)
      return count;
    if (errno != EINTR && errno != EAGAIN)
      throw readError(shownName, errno);
  }
}

std::string readFile(const Path &path) {
  InputFile file(path);
  std::string bytes;
  std::array<char, 1 << 16> block;
  while (size_t count = file.read(block))
    bytes.append(block.data(), count);
  return bytes;
}

bool isPipe(const Path &path) {
  std::error_code ignored;
  return !descriptorOf(path).empty() || is_fifo(path, ignored);
}

std::string_view asUtf8Text(std::string_view text, const Path &path) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF") ||
      text.substr(0, 2).find('\0') != std::string_view::npos)
    throw badInput("{}: is UTF-16 or binary. Save it as UTF-8 text.",
                   path.string());
  if (text.starts_with("\xEF\xBB\xBF"))
    text.remove_prefix(3);
  return text;
}

Path executableFolder() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path();
}

MappedFile::MappedFile(const Path &path) {
  InputFile file(path);
  struct stat status{};
  if (::fstat(file.descriptor(), &status) != 0)
    throw readError(path, errno);
  if (!S_ISREG(status.st_mode))
    throw badInput("{}: is not a regular file", path.string());
  if (status.st_size == 0)
    return;
  void *mapping = ::mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE,
                         file.descriptor(), 0);
  if (mapping == MAP_FAILED)
    throw readError(path, errno);
  data = static_cast<char *>(mapping);
  size = status.st_size;
}

MappedFile::~MappedFile() {
  if (data)
    ::munmap(data, size);
}

void MappedFile::releasePages() const {
  if (data)
    ::madvise(data, size, MADV_DONTNEED);
}

AtomicFile::AtomicFile(Path path)
    : path(std::move(path)),
      temporary(fmt::format("{}.{}.partial", this->path.string(), ::getpid())),
      descriptor(::open(temporary.c_str(),
                        O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)) {
  if (descriptor < 0)
    throw writeError(this->path);
}

AtomicFile::~AtomicFile() {
  ::close(descriptor);
  if (!temporary.empty())
    ::unlink(temporary.c_str());
}

bool AtomicFile::isLeftover(const Path &path) {
  std::string process = path.stem().extension();
  return path.extension() == ".partial" && process.size() > 1 &&
         process.find_last_not_of("0123456789") == 0 && is_regular_file(path);
}

void AtomicFile::writeAt(int64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    ssize_t count = ::pwrite(descriptor, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR)
      continue;
    if (count < 0)
      throw writeError(path);
    bytes.remove_prefix(count);
    offset += count;
  }
}

void AtomicFile::commit() {
  if (::fsync(descriptor) != 0 ||
      ::rename(temporary.c_str(), path.c_str()) != 0)
    throw writeError(path);
  temporary.clear();
}

void syncPath(const Path &path) {
  int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0)
    throw writeError(path);
  // Some file systems cannot sync a folder.
  bool isSynced = ::fsync(descriptor) == 0 || errno == EINVAL;
  ::close(descriptor);
  if (!isSynced)
    throw writeError(path);
}

GrowingFile::GrowingFile(const Path &path) : path(path) {
  if (isReplaceable(path))
    file.emplace(path);
  else
    stream = std::make_unique<std::ofstream>(path, std::ios::binary);
}

void GrowingFile::append(std::string_view bytes) {
  if (file)
    file->writeAt(std::exchange(size, size + std::ssize(bytes)), bytes);
  else if (!(*stream << bytes).flush())
    throw writeError(path);
}

void GrowingFile::finish() {
  if (file)
    file->commit();
}

void writeFile(const Path &path, std::string_view bytes) {
  GrowingFile file(path);
  file.append(bytes);
  file.finish();
}

void checkWritable(const Path &path, std::span<const std::string> inputs) {
  std::error_code ignored;
  for (const std::string &input : inputs)
    if (equivalent(path, input, ignored))
      throw badInput("{}: is an input, and would be overwritten",
                     path.string());
  if (is_directory(path, ignored))
    throw badInput("{}: is a folder. Name a file to write.", path.string());
  Path folder = absolute(path).parent_path();
  if (!is_directory(folder, ignored))
    throw badInput("{}: cannot write it: there is no folder {}", path.string(),
                   folder.string());
  if (::access((isReplaceable(path) ? folder : path).c_str(), W_OK) != 0)
    throw badInput("{}: cannot write it: {}", path.string(),
                   std::strerror(errno));
}

} // namespace sprun
