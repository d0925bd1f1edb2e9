// Times calls as a model would make them: one after another, on data that no cache holds.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "compile/compiled.h"

namespace lanewise::tuner {

/// A wait for the device can add a millisecond, which must be small beside a burst of calls.
inline constexpr double kBurstSeconds = 0.03;

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

class Timer {
 public:
  /// Works on copies of `arguments`, which are on `device`.
  Timer(const std::vector<runtime::Argument>& arguments, Device device);

  /// The seconds of one call, from a burst of `calls`.
  double time(const compile::Compiled& compiled, std::int64_t calls);
  /// The same from a burst that lasts `seconds` or a little longer.
  double time_for(const compile::Compiled& compiled, double seconds);

 private:
  Device device_;
  std::vector<std::vector<runtime::Argument>> copies_;
  std::size_t next_ = 0;
};

/// The device of the target, or else the best of its kind. Throws if there is none.
Device device_of(const Target& target);
double median(std::vector<double> values);

}  // namespace lanewise::tuner
