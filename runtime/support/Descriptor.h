#ifndef SPRUN_SUPPORT_DESCRIPTOR_H
#define SPRUN_SUPPORT_DESCRIPTOR_H

#include <unistd.h>
#include <utility>

namespace sprun {

/// Owns a file descriptor. A negative number is none.
class Descriptor {
public:
  explicit Descriptor(int number = -1) : number(number) {}
  Descriptor(Descriptor &&other) noexcept
      : number(std::exchange(other.number, -1)) {}
  Descriptor &operator=(Descriptor &&other) noexcept {
    std::swap(number, other.number);
    return *this;
  }
  ~Descriptor() {
    if (number >= 0)
      ::close(number);
  }

  explicit operator bool() const { return number >= 0; }
  int operator*() const { return number; }

private:
  int number;
};

} // namespace sprun

#endif // SPRUN_SUPPORT_DESCRIPTOR_H
