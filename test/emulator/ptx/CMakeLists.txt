find_package(fmt REQUIRED)

add_library(emulator_ptx STATIC
  Interpreter.cpp
  decode/Decoder.cpp
  decode/Form.cpp
  decode/Lexer.cpp
  decode/RegisterPlan.cpp
  decode/Symbols.cpp
  decode/Syntax.cpp
  instructions/AsyncCopy.cpp
  instructions/Atomic.cpp
  instructions/Barrier.cpp
  instructions/Bits.cpp
  instructions/BulkCopy.cpp
  instructions/Compare.cpp
  instructions/Control.cpp
  instructions/Convert.cpp
  instructions/Float.cpp
  instructions/Fp8.cpp
  instructions/Integer.cpp
  instructions/LoadStore.cpp
  instructions/Mbarrier.cpp
  instructions/Mma.cpp
  instructions/Move.cpp
  instructions/TensorBox.cpp
  instructions/TensorCore.cpp
  instructions/Warpwide.cpp
  instructions/Wgmma.cpp
  machine/Block.cpp
  machine/Grid.cpp
  machine/Mbarrier.cpp
  machine/SharedMemory.cpp
  machine/Specials.cpp
  machine/Transfer.cpp
  machine/Warp.cpp)
set_target_properties(emulator_ptx PROPERTIES
  POSITION_INDEPENDENT_CODE ON
  CXX_VISIBILITY_PRESET hidden)
target_include_directories(emulator_ptx PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(emulator_ptx SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(emulator_ptx PRIVATE fmt::fmt)
# The loops over lanes must vectorise, wrap as a GPU does, and fuse only an fma.
target_compile_options(emulator_ptx PRIVATE
  -O3 -march=x86-64-v3 -fwrapv -ffp-contract=off -fno-math-errno
  -fno-trapping-math)
batch_by_folder(emulator_ptx)
