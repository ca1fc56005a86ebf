#include "host/gpu/Fabric.h"

#include "host/Settings.h"
#include "host/gpu/Call.h"

#include <climits>
#include <cstring>
#include <fcntl.h>
#include <linux/futex.h>
#include <set>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace emulator {

/// The file's first buffer holds the tables, and the others belong to ports.
constexpr int64_t bufferBytes = int64_t(1) << 36;
static_assert((maxPorts + 1) * bufferBytes <= fabricBytes);

static int64_t bufferStart(int port) { return (port + 1) * bufferBytes; }

static thread_local uint32_t changesSeen = 0;

/// The kernel drops a process's record locks when it ends, however it ends. So
/// a lock on the first byte is the mutex, and one on a buffer is a sign of
/// life.
static flock byteLock(short type, int64_t offset) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = offset, .l_len = 1};
}

struct Fabric::Mapping {
  struct Shared {
    uint32_t changes;
    int ports;
    alignas(64) std::byte tables[tableBytes];
  };

  Mapping() {
    const char *path = std::getenv(fabricVariable);
    file = ::open(path ? path : "", O_RDWR | O_CLOEXEC);
    // The descriptor may have been closed, and its number used again.
    if (::lseek(file, 0, SEEK_END) != fabricBytes)
      throw fault("{} does not name the shared memory of a running sp-emulate",
                  fabricVariable);
    void *address = ::mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE,
                           MAP_SHARED, file, 0);
    if (address == MAP_FAILED)
      throw fault("cannot map shared memory: {}", std::strerror(errno));
    shared = static_cast<Shared *>(address);
  }

  void setLock(short type, int64_t offset) const {
    flock lock = byteLock(type, offset);
    while (::fcntl(file, F_SETLKW, &lock) != 0 && errno == EINTR) {
    }
  }

  int file;
  Shared *shared;
  std::set<int> ownPorts;
};

Fabric::Fabric() : mapping(immortal<Mapping>()) { mapping.setLock(F_WRLCK, 0); }

Fabric::~Fabric() {
  changesSeen = mapping.shared->changes += changed;
  mapping.setLock(F_UNLCK, 0);
  if (changed)
    ::syscall(SYS_futex, &mapping.shared->changes, FUTEX_WAKE, INT_MAX);
}

void Fabric::awaitChange() {
  uint32_t *changes = &immortal<Mapping>().shared->changes;
  timespec limit{.tv_nsec = 10'000'000};
  Unlocked unlocked;
  ::syscall(SYS_futex, changes, FUTEX_WAIT, changesSeen, &limit);
}

void *Fabric::tableAddress() const { return mapping.shared->tables; }

int Fabric::portCount() const { return mapping.shared->ports; }

int Fabric::openPort() {
  if (portCount() == maxPorts)
    throw fault("one sp-emulate serves {} ranks at most", maxPorts);
  int port = mapping.shared->ports++;
  mapping.setLock(F_WRLCK, bufferStart(port));
  mapping.ownPorts.insert(port);
  return port;
}

bool Fabric::isAlive(int port) const {
  if (mapping.ownPorts.contains(port))
    return true;
  flock lock = byteLock(F_WRLCK, bufferStart(port));
  ::fcntl(mapping.file, F_GETLK, &lock);
  return lock.l_type != F_UNLCK;
}

static void transfer(auto call, int file, int64_t offset, auto bytes) {
  while (!bytes.empty()) {
    ssize_t moved = call(file, bytes.data(), bytes.size(), offset);
    if (moved <= 0)
      throw fault("cannot use shared memory: {}", std::strerror(errno));
    offset += moved;
    bytes = bytes.subspan(moved);
  }
}

void Fabric::write(int port, size_t offset, std::span<const std::byte> from) {
  transfer(::pwrite, mapping.file, bufferStart(port) + offset, from);
}

void Fabric::read(int port, size_t offset, std::span<std::byte> to) const {
  transfer(::pread, mapping.file, bufferStart(port) + offset, to);
}

} // namespace emulator
