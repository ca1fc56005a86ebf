// Preloaded into a program, this makes its disk behave as a network's may. See
// disk.py, which controls it through the folder that TEST_DISK names.

#include <cerrno>
#include <cstdlib>
#include <dlfcn.h>
#include <fcntl.h>
#include <filesystem>
#include <fstream>
#include <string>
#include <sys/file.h>
#include <unistd.h>

namespace {

template <typename Function>
Function *findReal(const char *name) {
  return reinterpret_cast<Function *>(::dlsym(RTLD_NEXT, name));
}

/// Logs the call, and then waits while the test holds the file.
void intercept(const char *call, int descriptor, size_t bytes) {
  std::filesystem::path controls = std::getenv("TEST_DISK");
  std::string file = std::filesystem::read_symlink("/proc/self/fd/" +
                                                   std::to_string(descriptor));
  std::ofstream(controls / "log", std::ios::app)
      << call << ' ' << ::getpid() << ' ' << bytes << ' ' << file << '\n';
  for (std::string heldCall, heldName;
       std::ifstream(controls / "held") >> heldCall >> heldName &&
       heldCall == call && file.find(heldName) != std::string::npos;)
    ::usleep(10'000);
}

} // namespace

#pragma GCC visibility push(default)

extern "C" ssize_t pwrite(int fd, const void *buf, size_t n, off_t offset) {
  intercept("pwrite", fd, n);
  return findReal<decltype(pwrite)>("pwrite")(fd, buf, n, offset);
}

extern "C" int fsync(int fd) {
  intercept("fsync", fd, 0);
  return findReal<decltype(fsync)>("fsync")(fd);
}

/// As NFS, which locks only a file that is open for writing.
extern "C" int flock(int fd, int operation) noexcept {
  if ((operation & LOCK_EX) && (::fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY) {
    errno = EBADF;
    return -1;
  }
  return findReal<int(int, int)>("flock")(fd, operation);
}

#pragma GCC visibility pop
