#include "formats/FileWatch.h"

#include "support/Error.h"
#include "support/Hash.h"

#include <mutex>
#include <set>
#include <sys/mman.h>

namespace sprun {

/// The handler may take the lock: it runs on a thread that was reading a
/// mapping, which none does while it holds the lock.
static std::mutex watchesMutex;
static std::set<FileWatch *> watches;
static struct sigaction earlierBusAction;

FileWatch::FileWatch(Path path, std::string_view mapping)
    : path(std::move(path)), mapping(mapping) {
  std::scoped_lock lock(watchesMutex);
  if (watches.empty()) {
    struct sigaction action = {};
    action.sa_sigaction = handleBusError;
    action.sa_flags = SA_SIGINFO;
    ::sigaction(SIGBUS, &action, &earlierBusAction);
  }
  watches.insert(this);
}

FileWatch::~FileWatch() {
  std::scoped_lock lock(watchesMutex);
  watches.erase(this);
  if (watches.empty())
    ::sigaction(SIGBUS, &earlierBusAction, nullptr);
}

void FileWatch::handleBusError(int, siginfo_t *fault, void *) {
  std::scoped_lock lock(watchesMutex);
  const auto *address = static_cast<const char *>(fault->si_addr);
  for (FileWatch *watch : watches) {
    std::string_view bytes = watch->mapping;
    if (address < bytes.begin() || address >= bytes.end())
      continue;
    watch->hasLostPages = true;
    if (watch->tracked &&
        ::mmap(const_cast<char *>(bytes.data()), bytes.size(), PROT_READ,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED)
      return;
    printError("sprun", failure("{}: was overwritten while it was being read, "
                                "or its disk has failed",
                                watch->path.string()));
    std::_Exit(static_cast<int>(ExitStatus::Failure));
  }
  ::sigaction(SIGBUS, &earlierBusAction, nullptr);
  ::raise(SIGBUS);
}

/// A copy may keep both the size and the time of the file that it overwrites.
uint64_t FileWatch::hashSamples() const {
  constexpr size_t count = 16, size = 256;
  Hasher hasher;
  for (size_t sample = 0; sample < count; ++sample)
    hasher.add(mapping.substr(mapping.size() / count * sample, size));
  return hasher.finish();
}

void FileWatch::trackChanges() {
  ::fstat(tracked.emplace(path).descriptor(), &before);
  samplesBefore = hashSamples();
}

std::optional<ChangedFile> FileWatch::findChange() const {
  struct stat now = before;
  ::fstat(tracked->descriptor(), &now);
  if (now.st_size != before.st_size ||
      now.st_mtim.tv_sec != before.st_mtim.tv_sec ||
      now.st_mtim.tv_nsec != before.st_mtim.tv_nsec ||
      hashSamples() != samplesBefore || hasLostPages)
    return ChangedFile{path, /*isOverwritten=*/true};
  // A file that was only removed is still mapped.
  if (::stat(path.c_str(), &now) == 0 && now.st_ino != before.st_ino)
    return ChangedFile{path, /*isOverwritten=*/false};
  return std::nullopt;
}

} // namespace sprun
