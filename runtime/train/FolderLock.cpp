#include "train/FolderLock.h"

#include "support/Error.h"

#include <cerrno>
#include <cstring>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <thread>
#include <unistd.h>

namespace sprun {

FolderLock::FolderLock(const Path &folder, const Notify &notify)
    : folder(folder), file(folder / ".lock") {
  for (Path path = absolute(folder); !exists(path); path = path.parent_path())
    created.push_back(path);
  // The ranks of a job that was just killed may take a moment to end.
  constexpr int attempts = 50;
  for (int attempt = 1; !tryToTake(notify); ++attempt) {
    ::close(descriptor);
    if (attempt == attempts)
      throw badInput("--out {}: another run is writing to it", folder.string());
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  std::vector<Path> paths(std::filesystem::directory_iterator(folder), {});
  for (const Path &path : paths)
    if (AtomicFile::isLeftover(path))
      remove(path);
}

bool FolderLock::tryToTake(const Notify &notify) {
  create_directories(folder);
  // NFS locks only a file that is open for writing, and so never a folder.
  descriptor = ::open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor < 0)
    throw badInput("{}: cannot write it: {}", file.string(),
                   std::strerror(errno));
  if (::flock(descriptor, LOCK_EX | LOCK_NB) != 0) {
    if (errno == EWOULDBLOCK)
      return false;
    notify(fmt::format(
        "{} cannot be locked ({}), so nothing keeps another run out of it",
        folder.string(), std::strerror(errno)));
  }
  // The last holder may have removed the file since it was opened.
  struct stat locked = {}, named = {};
  return ::fstat(descriptor, &locked) == 0 &&
         ::stat(file.c_str(), &named) == 0 && locked.st_ino == named.st_ino;
}

FolderLock::~FolderLock() {
  ::unlink(file.c_str());
  ::close(descriptor);
  for (const Path &path : created)
    ::rmdir(path.c_str());
}

} // namespace sprun
