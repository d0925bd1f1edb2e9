// These tests run kernels on whatever driver the machine has.

/// Lavapipe's LLVM keeps a listener for each shader that it compiles.
// NOLINTNEXTLINE(bugprone-reserved-identifier): LeakSanitizer looks for this name.
extern "C" __attribute__((visibility("default"))) const char* __lsan_default_suppressions() {
  return "leak:libLLVM\n";
}
