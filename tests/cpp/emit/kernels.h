// Legal kernels, written by hand.
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "emit/emit.h"
#include "ir/program.h"

namespace lanewise::emit {

inline Expr int_of(std::int64_t value) { return ir::make_int(ir::int32(), value); }
inline Expr binary(ir::Op op, const Expr& a, const Expr& b) { return ir::make(op, {a, b}); }
inline Expr sum_of(const Expr& a, const Expr& b) { return binary(ir::Op::Add, a, b); }
inline Expr product_of(const Expr& a, const Expr& b) { return binary(ir::Op::Mul, a, b); }

inline ir::Address at(const ir::Buffer& buffer, const Expr& index) {
  return {buffer, index, {}, {}};
}
inline ir::Store store(const ir::Buffer& buffer, const Expr& index, const Expr& value) {
  return {at(buffer, index), value, 1, {}};
}

/// One block of 64 threads, with an empty body.
struct Sketch : ir::Kernel {
  Sketch() {
    name = "sketch";
    threads = 64;
    thread = ir::make_value(ir::int32(), "thread");
    grid = {int_of(1), int_of(1), int_of(1)};
  }

  ir::Buffer global(const std::string& text, DType type, int length = 64) {
    return buffers.emplace_back(std::make_shared<const ir::BufferNode>(
        ir::BufferNode{text, ir::Space::Global, type, 0, placeholder({length}, type, text), true}));
  }

  ir::Buffer array(const std::string& text, ir::Space space, DType type, int size) {
    return buffers.emplace_back(
        std::make_shared<const ir::BufferNode>(ir::BufferNode{text, space, type, size, {}, true}));
  }

  Expr load(const ir::Buffer& buffer, const Expr& index, const std::string& text) {
    Expr var = ir::make_value(buffer->type, text);
    body.emplace_back(ir::Load{var, at(buffer, index)});
    return var;
  }

  std::string as_cuda() const { return cuda({*this}, {}).source; }
  std::string as_wgsl() const { return wgsl({*this}, {}).source; }
  std::string as_spirv(const runtime::Capabilities& target = {}) const {
    return spirv_listing(spirv({*this}, target).binary);
  }
};

inline int occurrences(std::string_view text, std::string_view part) {
  int count = 0;
  for (auto at = text.find(part); at != text.npos; at = text.find(part, at + 1)) ++count;
  return count;
}

}  // namespace lanewise::emit
