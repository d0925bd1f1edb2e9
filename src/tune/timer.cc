#include "tune/timer.h"

#include <algorithm>
#include <cmath>

#include "blocks/weights.h"
#include "lanewise/error.h"
#include "runtime/backend.h"

namespace lanewise::tuner {
namespace {

/// Twice the largest cache of a GPU.
constexpr std::size_t kRotatedBytes = 256 << 20;
/// With less data than these copies make up for, the launch is what takes the time.
constexpr std::size_t kMostCopies = 256;

}  // namespace

Timer::Timer(const std::vector<runtime::Argument>& arguments, Device device) : device_(device) {
  std::size_t bytes = 0;
  do {
    for (runtime::Argument& argument : copies_.emplace_back(arguments)) {
      auto* array = std::get_if<Array>(&argument);
      if (array == nullptr || array->nbytes() == 0) continue;
      *array = array->to(device);
      bytes += array->nbytes();
    }
  } while (bytes < kRotatedBytes && copies_.size() < kMostCopies && !device.is_software());
}

double Timer::time(const compile::Compiled& compiled, std::int64_t calls) {
  const runtime::Executable& executable = compiled.executable();
  device_.synchronize();
  const Stopwatch watch;
  for (std::int64_t call = 0; call < calls; ++call) {
    executable.run(copies_[next_++ % copies_.size()]);
    // Calls that overlapped would hide that a kernel leaves much of the device idle.
    device_.backend().separate();
  }
  device_.synchronize();
  return watch.seconds() / static_cast<double>(calls);
}

double Timer::time_for(const compile::Compiled& compiled, double seconds) {
  for (double calls = 1;;) {
    const double each = time(compiled, static_cast<std::int64_t>(calls));
    if (each * calls >= seconds) return each;
    calls = std::ceil(1.25 * seconds / each);
  }
}

Device device_of(const Target& target) {
  const Device device = blocks::device_of(target);
  if (!device.is_host()) return device;
  throw TargetError(
      "Only a kernel for a device can be timed, and this one is for the interpreter. "
      "`lanewise devices` says what there is, and what to install.");
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

}  // namespace lanewise::tuner
