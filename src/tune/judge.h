// Whether two runs of a definition agree. Outputs that docs/numerics.md makes exact must be equal.
// One that follows from a bounded operation may differ by its slack, times the sum of the expected
// element's size and the typical one's; a few elements may differ by more.
#pragma once

#include <string>
#include <vector>

#include "compile/interface.h"
#include "runtime/call.h"

namespace lanewise::tuner {

struct Verdict {
  bool is_identical = true;
  /// Empty if the outputs agree.
  std::string fault;
};

struct Slack {
  /// From bounded operations alone.
  double fine = 0;
  /// The smallest difference can tip a rounding, and then becomes a whole step.
  double coarse = 0;
  /// How many such roundings lie on one path. After one, few elements are tipped; after more, any.
  int roundings = 0;
  /// Whether a near tie can give another value altogether, as that of an argmax.
  bool jumps = false;

  void include(const Slack& other);
};

class Judge {
 public:
  /// `arguments` are those of a run that counts as right. Throws ArgumentError if an output has no
  /// finite element, since any result would then pass.
  Judge(const compile::Interface& interface, const std::vector<runtime::Argument>& arguments);

  /// Makes another run count as right too, and lets a bounded element stray as far as it does
  /// there.
  void allow(const std::vector<runtime::Argument>& arguments);

  Verdict operator()(const std::vector<runtime::Argument>& arguments) const;

 private:
  struct Output {
    std::size_t position;
    std::string name;
    Array expected;
    Slack slack;
    double typical;
    /// From `allow`.
    std::vector<Array> others = {};
  };

  std::vector<Output> outputs_;
};

}  // namespace lanewise::tuner
