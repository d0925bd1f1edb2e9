// NVRTC, opened at run time. Its header comes in a 90 MB package, so the few functions that are
// needed are declared here.
#include <fmt/format.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "emit/emit.h"
#include "lanewise/error.h"
#include "runtime/cache.h"
#include "runtime/fit.h"
#include "runtime/library.h"

namespace lanewise::emit {
namespace {

constexpr std::string_view kAdvice =
    "CUDA targets need NVRTC: run `pip install \"lanewise[cuda]\"`, or name the folder that holds "
    "it in LANEWISE_LIBRARY_PATH.";

enum class Status : int { Success = 0, InvalidOption = 5, CompilationFailed = 6 };
struct Program;

class Nvrtc {
 public:
  Nvrtc() : library_({"libnvrtc.so.13", "libnvrtc.so.12"}, kAdvice) {
    Status (*version)(int*, int*) = nullptr;
    library_.load(version, "nvrtcVersion");
    library_.load(describe_, "nvrtcGetErrorString");
    library_.load(create_, "nvrtcCreateProgram");
    library_.load(destroy_, "nvrtcDestroyProgram");
    library_.load(compile_, "nvrtcCompileProgram");
    library_.load(log_.size, "nvrtcGetProgramLogSize");
    library_.load(log_.copy, "nvrtcGetProgramLog");
    library_.load(cubin_.size, "nvrtcGetCUBINSize");
    library_.load(cubin_.copy, "nvrtcGetCUBIN");
    check(version(&major_, &minor_));
    // NVRTC opens its built-ins by name alone, and does not look in its own folder.
    const std::string builtins = fmt::format("libnvrtc-builtins.so.{}.{}", major_, minor_);
    builtins_.emplace(std::vector{library_.folder() + '/' + builtins, builtins}, kAdvice);
  }

  /// Tells builds of one version apart, which report the same two numbers.
  std::string identity() const {
    std::error_code unknown;
    return fmt::format("NVRTC {}.{} of {} bytes", major_, minor_,
                       std::filesystem::file_size(library_.path(), unknown));
  }

  std::string compile(const std::string& source, const std::string& architecture) const {
    Program* handle = nullptr;
    check(create_(&handle, source.c_str(), "kernel.cu", 0, nullptr, nullptr));
    const std::unique_ptr<Program*, Status (*)(Program**)> owner(&handle, destroy_);

    const std::string machine = "--gpu-architecture=" + architecture;
    std::vector<const char*> options = {machine.c_str()};
    // Leaves out the declarations of textures and of the device runtime, which are slow to parse.
    if (is_at_least(12, 4)) options.push_back("--minimal");
    // NVRTC's own disk cache would start the driver, and write to the user's home.
    if (is_at_least(12, 9)) options.push_back("--no-cache");

    const Status status = compile_(handle, static_cast<int>(options.size()), options.data());
    if (status == Status::InvalidOption) {
      throw TargetError(fmt::format(
          "NVRTC {}.{} cannot compile for {}. Name another architecture, or install an NVRTC that "
          "has this one.",
          major_, minor_, architecture));
    }
    if (status == Status::CompilationFailed) {
      throw InternalError(
          fmt::format("NVRTC rejected the generated code:\n{}", read(log_, handle).c_str()));
    }
    check(status);
    return read(cubin_, handle);
  }

 private:
  struct Output {
    Status (*size)(Program*, std::size_t*) = nullptr;
    Status (*copy)(Program*, char*) = nullptr;
  };

  bool is_at_least(int major, int minor) const {
    return std::pair(major_, minor_) >= std::pair(major, minor);
  }

  void check(Status status) const {
    if (status != Status::Success) {
      throw DeviceError(fmt::format("NVRTC failed with {}.", describe_(status)));
    }
  }

  std::string read(const Output& output, Program* program) const {
    std::size_t size = 0;
    check(output.size(program, &size));
    std::string bytes(size, '\0');
    check(output.copy(program, bytes.data()));
    return bytes;
  }

  runtime::Library library_;
  std::optional<runtime::Library> builtins_;
  int major_ = 0;
  int minor_ = 0;
  const char* (*describe_)(Status) = nullptr;
  Status (*create_)(Program**, const char*, const char*, int, const char* const*,
                    const char* const*) = nullptr;
  Status (*destroy_)(Program**) = nullptr;
  Status (*compile_)(Program*, int, const char* const*) = nullptr;
  Output log_;
  Output cubin_;
};

}  // namespace

std::string compile_cubin(const std::string& source, const runtime::Capabilities& target) {
  static const Nvrtc nvrtc;
  const std::string architecture = runtime::architecture_name(target);
  return runtime::cached(fmt::format("Lanewise {}, {}, {}\n{}", LANEWISE_VERSION, nvrtc.identity(),
                                     architecture, source),
                         [&] { return nvrtc.compile(source, architecture); });
}

}  // namespace lanewise::emit
