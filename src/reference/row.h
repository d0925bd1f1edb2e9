// One register in all the threads of a block.
//
// Nearly all values are fully defined, and many are the same in every thread. A row keeps such
// values as plain bits, or as a single number, so that arithmetic on it is short.
#pragma once

#include <vector>

#include "reference/code.h"

namespace lanewise::reference {

/// Each `threads` must be among those for which the row was last set.
class Row {
 public:
  /// For an inner loop.
  struct Plain {
    const Bits* bits;
    int spread;  ///< Zero if one number stands for all threads, else all ones.
    Bits operator[](int thread) const { return bits[thread & spread]; }
  };

  explicit Row(int threads) : threads_(threads) {}

  bool is_defined() const { return form_ != Form::Values; }
  bool is_uniform() const { return form_ == Form::Uniform; }
  bool is(Bits bits) const { return is_uniform() && uniform_ == bits; }
  /// Says nothing of which bits are undefined.
  Plain plain() const { return is_uniform() ? Plain{&uniform_, 0} : Plain{bits_.data(), -1}; }

  void set(Bits bits) {
    form_ = Form::Uniform;
    uniform_ = bits;
  }

  /// Sets each thread's bits to `of(thread)`.
  template <typename Of>
  void fill(Threads threads, Of of) {
    bits_.resize(threads_);
    Bits* bits = bits_.data();
    Bits in_any = 0;
    Bits in_all = ~Bits{0};
    for (const int thread : threads) {
      const Bits each = of(thread);
      bits[thread] = each;
      in_any |= each;
      in_all &= each;
    }
    form_ = in_any == in_all ? Form::Uniform : Form::Plain;
    uniform_ = in_any;
  }

  /// For reading; or for changing some threads, with `settle` to follow.
  Value* values(Threads threads) {
    Value* values = room();
    if (!is_defined()) return values;
    const Plain from = plain();
    for (const int thread : threads) {
      values[thread].bits = from[thread];
      values[thread].undefined = 0;
    }
    return values;
  }

  /// For writing, with `settle` to follow.
  Value* room() {
    values_.resize(threads_);
    return values_.data();
  }

  /// Takes the values that were written, in the shortest form that holds them.
  void settle(Threads threads) {
    const Value* values = values_.data();
    Bits undefined = 0;
    fill(threads, [&](int thread) {
      undefined |= values[thread].undefined;
      return values[thread].bits;
    });
    if (undefined != 0) form_ = Form::Values;
  }

 private:
  enum class Form : std::uint8_t { Uniform, Plain, Values };

  Form form_ = Form::Uniform;
  int threads_;
  Bits uniform_ = 0;
  std::vector<Bits> bits_;
  std::vector<Value> values_;
};

}  // namespace lanewise::reference
