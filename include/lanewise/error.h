#pragma once

#include <stdexcept>

namespace lanewise {

/// The base of everything that Lanewise throws. A message says what, where and what to do instead.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A definition that means nothing: mixed types, a wrong rank, an index that is certainly outside.
class DefinitionError : public Error {
 public:
  using Error::Error;
};

/// A schedule step that would change the result, or that the target cannot hold.
class ScheduleError : public Error {
 public:
  using Error::Error;
};

/// An unknown target or feature, or a program that needs more than the target has.
class TargetError : public Error {
 public:
  using Error::Error;
};

/// An argument of the wrong type, shape or device.
class ArgumentError : public Error {
 public:
  using Error::Error;
};

/// A missing driver, a failed allocation, or an error that a driver reported.
class DeviceError : public Error {
 public:
  using Error::Error;
};

/// A race, a stray access, a read of unwritten memory or a divergent barrier found by `simulate`.
class SimulationError : public Error {
 public:
  using Error::Error;
};

/// A fault in Lanewise itself.
class InternalError : public Error {
 public:
  using Error::Error;
};

}  // namespace lanewise
