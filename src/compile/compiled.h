// What `build` makes, and the ways to run it.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compile/interface.h"
#include "emit/emit.h"
#include "ir/program.h"
#include "lanewise/target.h"
#include "runtime/bundle/loaded.h"
#include "runtime/call.h"
#include "runtime/executable.h"
#include "schedule/choices.h"

namespace lanewise::compile {

/// What a kernel was built from.
struct Recipe {
  Schedule schedule;
  std::vector<Parameter> parameters;
};

class Compiled {
 public:
  /// Runs the pipeline.
  Compiled(const Schedule& schedule, const std::vector<Parameter>& parameters, const Target& target,
           Choices choices);
  /// A kernel from a bundle, which has a signature, code and a plan, and no programs.
  explicit Compiled(const runtime::Loaded& loaded);

  /// Throws TargetError if it came from a bundle. `action` completes "... cannot".
  void require_programs(std::string_view action) const;
  /// The interpreter runs the definitions, so its kernels have no programs, plan or executable.
  bool is_lowered() const { return target.capabilities().api != runtime::Api::Reference; }
  /// The plan with its code. If the target names no device, the first use makes that code, so that
  /// reading or simulating a CUDA kernel needs no NVRTC.
  const runtime::Executable& executable() const;

  Target target;
  /// If it came from a bundle, the target that it was exported for.
  std::optional<std::string> exported_for;
  Interface interface;
  std::optional<Recipe> recipe;
  schedule::Chooser chooser;
  /// What follows the names of the choices of each variant, for those that have their own.
  std::vector<std::string> suffixes;
  /// What the report says about a record.
  std::string note;
  std::string tiles;
  ir::Program threads;
  ir::Program legal;
  emit::Module module;
  /// Without its code.
  runtime::Plan plan;

 private:
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const runtime::Executable> executable_;
};

/// A number as the runtime takes it, for the scalar argument at `position`.
std::int64_t scalar_argument(const Compiled& compiled, std::size_t position, const Operand& number);

// Both return all the arguments, with the outputs that were left off at the end.

std::vector<runtime::Argument> run(const Compiled& compiled,
                                   std::vector<runtime::Argument> arguments, Stream stream,
                                   const runtime::Allocator& allocator = {});
std::vector<runtime::Argument> simulate(const Compiled& compiled,
                                        std::vector<runtime::Argument> arguments,
                                        const runtime::Allocator& allocator = {});

}  // namespace lanewise::compile
