// MLIR is built without ASan, and so would trip over the memory that its inline
// functions poison where they are compiled with it.

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" const char *__asan_default_options() {
  return "allow_user_poisoning=0";
}
