// A matrix is loaded from an array of words, or of vectors of words, whatever its own type: the
// extension allows that, and counts the stride in the array's elements.
#include "emit/spirv/matrices.h"

#include <fmt/format.h>

#include <algorithm>

#include "ir/rewrite.h"
#include "lanewise/error.h"

namespace lanewise::emit {
namespace {

using spv::Capability;
using enum spv::Op;

std::pair<ir::Buffer, std::int64_t> total_of(const ir::Issue& issue) {
  return {issue.places[0].buffer, ir::as_int(issue.places[0].index).value()};
}

/// Elsewhere narrow types are only stored, which takes other capabilities.
Id component_type(Assembler& out, DType type) {
  if (type.bits() == 32) return out.type_of(type);
  if (type.is_integer()) {
    out.require(Capability::Int8);
    return out.shared_type(OpTypeInt, {8, word(type.is_signed_integer())});
  }
  if (type == DType("float16")) {
    out.require(Capability::Float16);
    return out.shared_type(OpTypeFloat, {16});
  }
  out.require(Capability::BFloat16TypeKHR);
  out.require(Capability::BFloat16CooperativeMatrixKHR);
  out.require("SPV_KHR_bfloat16");
  return out.shared_type(OpTypeFloat, {16, word(spv::FPEncoding::BFloat16KHR)});
}

/// Integers count as unsigned unless this says otherwise, whatever their type.
spv::CooperativeMatrixOperandsMask signs_of(const ir::MatrixShape& shape) {
  using enum spv::CooperativeMatrixOperandsMask;
  const auto if_signed = [](const ir::MatrixOperand& operand, auto mask) {
    return operand.type.is_signed_integer() ? mask : MaskNone;
  };
  return if_signed(shape.a, MatrixASignedComponentsKHR) |
         if_signed(shape.b, MatrixBSignedComponentsKHR) |
         if_signed(shape.total, MatrixCSignedComponentsKHR | MatrixResultSignedComponentsKHR);
}

}  // namespace

spv::MemoryModel memory_model_for(const std::vector<ir::Kernel>& kernels) {
  return std::ranges::any_of(kernels, ir::has_issues) ? spv::MemoryModel::Vulkan
                                                      : spv::MemoryModel::GLSL450;
}

Matrices::Matrices(Assembler& out, const ir::Kernel& kernel, Locate locate,
                   const std::function<void(Id, std::string_view)>& name)
    : out_(out), locate_(std::move(locate)) {
  ir::visit(kernel.body, [&](const ir::Stmt& stmt) {
    const auto* issue = std::get_if<ir::Issue>(&stmt);
    if (issue == nullptr) return;
    if (!issue->instruction->matrix || !issue->instruction->ptx.empty()) {
      throw InternalError(issue->instruction->name + " has no spelling in SPIR-V");
    }
    Id& variable = totals_[total_of(*issue)];
    if (variable != 0) return;
    const Id type = type_of(*issue->instruction->matrix, Use::MatrixAccumulatorKHR);
    variable = out_.value(OpVariable, out_.pointer_to(type, spv::StorageClass::Function),
                          {word(spv::StorageClass::Function)});
    name(variable, fmt::format("{}_{}", issue->places[0].buffer->name, totals_.size() - 1));
  });
}

bool Matrices::holds_totals(const ir::Buffer& buffer) const {
  return std::ranges::any_of(totals_,
                             [&](const auto& total) { return total.first.first == buffer; });
}

void Matrices::write(const ir::Issue& issue) {
  const ir::MatrixShape& shape = *issue.instruction->matrix;
  const Id type = type_of(shape, Use::MatrixAccumulatorKHR);
  const Id total = totals_.at(total_of(issue));
  const ir::Effect effect = issue.instruction->effect;
  const Id old = effect == ir::Effect::Clear || !shape.adds
                     ? out_.value(OpCompositeConstruct, type, {out_.constant(shape.total.type, 0)})
                     : out_.value(OpLoad, type, {total});
  if (effect == ir::Effect::Clear) {
    out_.statement(OpStore, {total, old});
  } else if (effect == ir::Effect::Spill) {
    const ir::Place& place = issue.places[1];
    Words operands = arrangement(place, false, shape.columns * shape.total.type.bits() / 8, true);
    operands.insert(operands.begin(), {locate_(place), old});
    out_.statement(OpCooperativeMatrixStoreKHR, operands);
    forget_operands();
  } else {
    Words operands = {load_operand(shape, Use::MatrixAKHR, issue.places[1]),
                      load_operand(shape, Use::MatrixBKHR, issue.places[2]), old};
    if (const std::uint32_t signs = word(signs_of(shape)); signs != 0) operands.push_back(signs);
    out_.statement(OpStore, {total, out_.value(OpCooperativeMatrixMulAddKHR, type, operands)});
  }
}

Id Matrices::type_of(const ir::MatrixShape& shape, Use use) {
  out_.require(Capability::CooperativeMatrixKHR);
  out_.require("SPV_KHR_cooperative_matrix");
  const bool is_a = use == Use::MatrixAKHR;
  const bool is_b = use == Use::MatrixBKHR;
  const ir::MatrixOperand& operand = is_a ? shape.a : is_b ? shape.b : shape.total;
  return out_.shared_type(
      OpTypeCooperativeMatrixKHR,
      {component_type(out_, operand.type), out_.unsigned_constant(word(spv::Scope::Subgroup)),
       out_.unsigned_constant(word(is_b ? shape.depth : shape.rows)),
       out_.unsigned_constant(word(is_a ? shape.depth : shape.columns)),
       out_.unsigned_constant(word(use))});
}

Id Matrices::load_operand(const ir::MatrixShape& shape, Use use, const ir::Place& place) {
  const bool is_b = use == Use::MatrixBKHR;
  const ir::Rows& rows = *(is_b ? shape.b : shape.a).shared;
  const Id type = type_of(shape, use);
  Id& loaded =
      operands_[{type, place.buffer, place.index.get(), place.unit, rows.pitch, rows.transposed}];
  if (loaded == 0) {
    // SPIR-V's b is depth x columns, so lines along the depth are its columns.
    Words operands = arrangement(place, rows.transposed != is_b, rows.pitch, false);
    operands.insert(operands.begin(), locate_(place));
    loaded = out_.value(OpCooperativeMatrixLoadKHR, type, std::move(operands));
  }
  return loaded;
}

Words Matrices::arrangement(const ir::Place& place, bool by_columns, int pitch, bool writes) {
  using Layout = spv::CooperativeMatrixLayout;
  const Layout layout = by_columns ? Layout::ColumnMajorKHR : Layout::RowMajorKHR;
  const int stride = pitch * 8 / place.buffer->type.total_bits();
  return out_.coherently(
      {out_.unsigned_constant(word(layout)), out_.unsigned_constant(word(stride))}, writes);
}

}  // namespace lanewise::emit
