#include "host/gpu/Memory.h"

#include "host/gpu/Call.h"
#include "host/gpu/Machine.h"

#include <cstring>
#include <map>
#include <sys/mman.h>
#include <unistd.h>

namespace emulator {
namespace {

constexpr size_t pageBytes = 4096;
/// Addresses get the alignment that CUDA promises, and no more.
constexpr size_t promisedAlignment = 256;

using Allocations = std::map<uintptr_t, Allocation>;

/// By device.
struct SetAside : std::map<int, int64_t> {};

/// A file of NaN. Memory is private mappings of it, so that a page costs
/// nothing until it is written.
class PoisonFile {
public:
  void mapOver(std::byte *start, size_t bytes) {
    // Large enough that a whole device stays within the limit on mappings.
    size_t piece = std::min<size_t>(bytes, 16 << 20);
    grow(piece);
    for (size_t done = 0; done < bytes; done += piece)
      if (::mmap(start + done, std::min(piece, bytes - done),
                 PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, file,
                 0) == MAP_FAILED)
        throw fault("cannot map {} bytes: {}", bytes, std::strerror(errno));
  }

private:
  void grow(size_t bytes) {
    std::string poison(16 * pageBytes, char(poisonByte));
    for (; size < bytes; size += poison.size())
      if (::write(file, poison.data(), poison.size()) != std::ssize(poison))
        throw fault("cannot fill memory: {}", std::strerror(errno));
  }

  int file = ::memfd_create("sp-emulate-poison", MFD_CLOEXEC);
  size_t size = 0;
};

} // namespace

static size_t mappedBytes(size_t bytes) {
  return (promisedAlignment + bytes + pageBytes - 1) / pageBytes * pageBytes;
}

/// Addresses that nothing may touch.
static std::byte *reserve(void *start, size_t bytes) {
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  void *range =
      ::mmap(start, bytes, PROT_NONE, flags | (start ? MAP_FIXED : 0), -1, 0);
  require(range != MAP_FAILED, cudaErrorMemoryAllocation, "");
  return static_cast<std::byte *>(range);
}

void *allocate(size_t bytes, int owner) {
  require(owner == pinnedHost || bytes <= freeBytes(owner),
          cudaErrorMemoryAllocation, "");
  std::byte *pages = reserve(nullptr, mappedBytes(bytes) + pageBytes);
  immortal<PoisonFile>().mapOver(pages, mappedBytes(bytes));
  std::byte *start = pages + promisedAlignment;
  immortal<Allocations>()[uintptr_t(start)] = {{start, bytes}, owner};
  return start;
}

void release(const Allocation &allocation) {
  std::span<std::byte> bytes = allocation.bytes;
  // The addresses stay reserved, so a stale pointer never becomes valid.
  reserve(bytes.data() - promisedAlignment, mappedBytes(bytes.size()));
  immortal<Allocations>().erase(uintptr_t(bytes.data()));
}

void setAside(int device, int64_t bytes) {
  immortal<SetAside>()[device] += bytes;
}

size_t freeBytes(int device) {
  // About what a context takes on an H100.
  constexpr size_t context = 520 << 20;
  size_t total = context + immortal<SetAside>()[device];
  for (const auto &[start, allocation] : immortal<Allocations>())
    if (allocation.owner == device)
      total += allocation.bytes.size();
  return machine().memoryBytes - std::min(total, machine().memoryBytes);
}

static const Allocation *findAllocation(uintptr_t address) {
  const auto &allocations = immortal<Allocations>();
  auto next = allocations.upper_bound(address);
  if (next == allocations.begin())
    return nullptr;
  const auto &[start, allocation] = *std::prev(next);
  return address - start < allocation.bytes.size() ? &allocation : nullptr;
}

const Allocation *findAllocation(const void *address) {
  return findAllocation(uintptr_t(address));
}

bool Allocation::holds(const void *start, size_t count) const {
  size_t offset = uintptr_t(start) - uintptr_t(bytes.data());
  return offset <= bytes.size() && count <= bytes.size() - offset;
}

void checkAccess(int device, const void *start, size_t bytes,
                 std::string_view what) {
  if (bytes == 0)
    return;
  std::span<std::byte> found = DeviceView(device).find(uintptr_t(start));
  if (found.empty())
    throw fault("{} is at {}, which is not memory of device {}", what, start,
                device);
  size_t left = uintptr_t(found.data()) + found.size() - uintptr_t(start);
  if (bytes > left)
    throw fault("{} ends {} bytes past its allocation", what, bytes - left);
}

bool overlap(const void *first, size_t firstBytes, const void *second,
             size_t secondBytes) {
  return std::max(uintptr_t(first), uintptr_t(second)) <
         std::min(uintptr_t(first) + firstBytes,
                  uintptr_t(second) + secondBytes);
}

std::span<std::byte> DeviceView::find(uint64_t address) const {
  const Allocation *found = findAllocation(address);
  if (found && (found->owner == device || found->owner == pinnedHost))
    return found->bytes;
  return {};
}

} // namespace emulator
