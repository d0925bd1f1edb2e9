// The kernel behind a Builder and its Buffers: its memory, its threads and its statements.
#pragma once

#include <array>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "define/scopes.h"
#include "ir/definition.h"

namespace lanewise::define {

/// A buffer as the body sees it.
struct Memory {
  ir::Buffer buffer;
  /// With the lanes of a vector type as one more axis.
  std::vector<Expr> shape;
  DType declared;
  bool writable = true;
  /// The block for which it exists.
  std::size_t block = 0;
  /// For an input. That of a block format has no memory: a load decodes its storage.
  Tensor input = {};
};

class Recorder {
 public:
  explicit Recorder(const std::string& name) : name_(name), scopes_(name) {}

  const std::string& name() const { return name_; }
  /// Refused once the body has returned.
  Scopes& scopes();

  // Memory is known by its position, which each of these returns.
  int add_input(const Tensor& tensor);
  int add_output(const Tensor& tensor);
  int add_array(ir::Space space, const Shape& shape, DType type, const std::string& name);
  const Memory& memory(int position) const { return memory_.at(position); }

  Expr load(int position, const std::vector<Operand>& index, int lanes);
  void store(int position, const std::vector<Operand>& index, const Operand& value);
  void atomic_add(int position, const std::vector<Operand>& index, const Operand& value);

  Expr index(const std::string& thread, const Operand& extent);
  /// Refuses `step` unless every thread reaches it, in groups of `width` that fill the block.
  void require_all_threads(std::string_view step, int width = 1);

  ir::ThreadKernel finish();
  /// Makes every later step an error.
  void close() { closed_ = true; }

 private:
  struct Access {
    ir::Address address;
    PendingCheck bounds;
    bool varies = false;
  };

  int add(ir::BufferNode buffer, std::vector<Expr> shape, DType declared);
  Expr decode(const Memory& source, const Access& read, int lanes);
  void fill_with_zeros(const ir::Buffer& local);
  const Memory& writable(int position);
  Access access(const Memory& memory, std::vector<Operand> index, int lanes, std::string_view verb);
  ir::Address address_to_write(const Memory& memory, const std::vector<Operand>& index,
                               const Expr& value);

  std::string name_;
  Scopes scopes_;
  bool closed_ = false;
  std::deque<Memory> memory_;
  ir::ThreadKernel result_;
  /// The variables of blockIdx.x to threadIdx.z, where the body asked for them.
  std::array<Expr, 6> counters_;
  int threads_ = 1;
  int widest_group_ = 1;
};

}  // namespace lanewise::define
