#include "host/cudart/Functions.h"

#include "host/cudart/Entry.h"

#include <charconv>
#include <cstring>
#include <cxxabi.h>
#include <fatbinary_section.h>
#include <set>

namespace emulator {
namespace {

using Functions = std::map<const void *, Function>;

struct Library {
  std::string ptx;
  /// A kernel's handle is the address of its name in here.
  std::set<std::string> names;
};
using Libraries = std::map<const void *, std::unique_ptr<Library>>;

struct FatBinaryHeader {
  static constexpr uint32_t tag = 0xBA55ED50;

  uint32_t magic;
  uint16_t version, headerBytes;
  uint64_t bytes;
};

/// Each image of a fat binary starts like this.
struct ImageHeader {
  static constexpr uint16_t ptx = 1;

  uint16_t kind, version;
  uint32_t headerBytes;
  uint64_t bytes;
  uint32_t compressedBytes;
};

} // namespace

static std::vector<std::string_view> listPtx(const void *fatBinary) {
  const auto *wrapper = static_cast<const __fatBinC_Wrapper_t *>(fatBinary);
  const auto *start = reinterpret_cast<const char *>(wrapper->data);
  FatBinaryHeader header;
  std::memcpy(&header, start, sizeof(header));
  if (wrapper->version != FATBINC_VERSION || header.magic != header.tag)
    throw fault("this kind of fat binary is not emulated");

  std::vector<std::string_view> modules;
  for (size_t offset = 0; offset < header.bytes;) {
    const char *place = start + header.headerBytes + offset;
    ImageHeader image;
    std::memcpy(&image, place, sizeof(image));
    offset += image.headerBytes + image.bytes;
    if (image.kind != image.ptx)
      continue;
    if (image.compressedBytes != 0)
      throw fault("the PTX is compressed: give nvcc --no-compress");
    const char *text = place + image.headerBytes;
    modules.emplace_back(text, ::strnlen(text, image.bytes));
  }
  return modules;
}

/// Zero if this machine cannot run the module. PTX for sm_90a is for that
/// architecture alone, where PTX for sm_90 is for later ones too.
static int usableArch(std::string_view ptx) {
  constexpr std::string_view directive = ".target sm_";
  size_t found = ptx.find(directive);
  if (found == ptx.npos)
    throw fault("a PTX module names no target");
  int arch = 0;
  const char *suffix = std::from_chars(ptx.data() + found + directive.size(),
                                       ptx.data() + ptx.size(), arch)
                           .ptr;
  bool runs = *suffix == 'a' ? arch == machine().arch : arch <= machine().arch;
  return runs ? arch : 0;
}

std::string Function::name() const {
  std::unique_ptr<char, void (*)(void *)> readable(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr),
      std::free);
  return readable ? readable.get() : symbol;
}

size_t Function::dynamicSharedLimit(int device) const {
  auto found = dynamicSharedLimits.find(device);
  return found != dynamicSharedLimits.end()
             ? found->second
             : defaultSharedBytes - kernel->signature().staticSharedBytes;
}

Function &loadFunction(const void *stub) {
  auto found = immortal<Functions>().find(stub);
  require(found != immortal<Functions>().end(), cudaErrorInvalidDeviceFunction,
          "{} is not a kernel", stub);
  Function &function = found->second;
  if (function.kernel)
    return function;

  std::string_view newest;
  for (std::string_view ptx : function.ptx.empty()
                                  ? listPtx(function.owner)
                                  : std::vector{function.ptx}) {
    if (int arch = usableArch(ptx); arch > function.arch) {
      function.arch = arch;
      newest = ptx;
    }
  }
  require(!newest.empty(), cudaErrorNoKernelImageForDevice,
          "{} has no PTX that sm_{} can run", function.name(), machine().arch);
  function.kernel = loadKernel(newest, function.symbol);
  return function;
}

} // namespace emulator

using namespace emulator;

static Library &findLibrary(cudaLibrary_t handle) {
  auto found = immortal<Libraries>().find(handle);
  require(found != immortal<Libraries>().end(), cudaErrorInvalidValue,
          "{} is not a loaded library", static_cast<void *>(handle));
  return *found->second;
}

cudaError_t cudaLibraryLoadData(cudaLibrary_t *handle, const void *code,
                                cudaJitOption *, void **, unsigned jitOptions,
                                cudaLibraryOption *, void **,
                                unsigned libraryOptions) {
  return runtimeCall([&] {
    if (jitOptions + libraryOptions > 0)
      throw fault("a library's options are not emulated");
    auto library = std::make_unique<Library>(static_cast<const char *>(code));
    *handle = reinterpret_cast<cudaLibrary_t>(library.get());
    immortal<Libraries>()[*handle] = std::move(library);
  });
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t *kernel, cudaLibrary_t handle,
                                 const char *name) {
  return runtimeCall([&] {
    Library &library = findLibrary(handle);
    require(library.ptx.find(fmt::format(".entry {}(", name)) !=
                library.ptx.npos,
            cudaErrorSymbolNotFound, "the library has no kernel {}", name);
    const void *key = &*library.names.emplace(name).first;
    immortal<Functions>().try_emplace(key, Function{handle, name, library.ptx});
    *kernel = static_cast<cudaKernel_t>(const_cast<void *>(key));
  });
}

cudaError_t cudaLibraryUnload(cudaLibrary_t handle) {
  return runtimeCall([&] {
    for (const std::string &name : findLibrary(handle).names)
      immortal<Functions>().erase(&name);
    immortal<Libraries>().erase(handle);
  });
}

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

/// The handle is opaque to nvcc's code, so the binary's address serves.
void *__cudaRegisterFatBinary(void *fatBinary) { return fatBinary; }

void __cudaRegisterFatBinaryEnd(void *) {}

void __cudaUnregisterFatBinary(void *fatBinary) {
  std::lock_guard lock(stateLock());
  std::erase_if(immortal<Functions>(), [&](const auto &entry) {
    return entry.second.owner == fatBinary;
  });
}

void __cudaRegisterFunction(void *fatBinary, const char *stub, char *,
                            const char *symbol, int, uint3 *, uint3 *, dim3 *,
                            dim3 *, int *) {
  std::lock_guard lock(stateLock());
  immortal<Functions>().try_emplace(stub, Function{fatBinary, symbol});
}

/// Only the calls that take a symbol would need it, and none is emulated.
void __cudaRegisterVar(void *, char *, char *, const char *, int, size_t, int,
                       int) {}

/// Has work to do only for managed variables, which cannot be registered.
char __cudaInitModule(void *) { return 1; }
}
// NOLINTEND(readability-identifier-naming)
