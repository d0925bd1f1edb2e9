#include "emit/spirv/operations.h"

#include <spirv/unified1/GLSL.std.450.h>

#include <algorithm>
#include <array>
#include <utility>

#include "emit/idiom.h"
#include "lanewise/error.h"

namespace lanewise::emit {
namespace {

using ir::Op;
using enum spv::Op;

/// An instruction for each kind of operand. The zero value means that there is none.
template <typename Instruction>
struct Row {
  Op op;
  Instruction on_float = {};
  Instruction on_signed = {};
  Instruction on_unsigned = {};
  Instruction on_bool = {};
};

constexpr auto kCore = std::to_array<Row<spv::Op>>({
    {Op::Add, OpFAdd, OpIAdd, OpIAdd},
    {Op::Sub, OpFSub, OpISub, OpISub},
    {Op::Mul, OpFMul, OpIMul, OpIMul},
    {Op::Div, OpFDiv},
    {Op::Neg, OpFNegate, OpSNegate, OpSNegate},
    {Op::Shl, OpNop, OpShiftLeftLogical, OpShiftLeftLogical},
    {Op::Shr, OpNop, OpShiftRightArithmetic, OpShiftRightLogical},
    {Op::And, OpNop, OpBitwiseAnd, OpBitwiseAnd, OpLogicalAnd},
    {Op::Or, OpNop, OpBitwiseOr, OpBitwiseOr, OpLogicalOr},
    {Op::Xor, OpNop, OpBitwiseXor, OpBitwiseXor, OpLogicalNotEqual},
    {Op::Not, OpNop, OpNot, OpNot, OpLogicalNot},
    {Op::Eq, OpFOrdEqual, OpIEqual, OpIEqual, OpLogicalEqual},
    {Op::Ne, OpFUnordNotEqual, OpINotEqual, OpINotEqual, OpLogicalNotEqual},
    {Op::Lt, OpFOrdLessThan, OpSLessThan, OpULessThan},
    {Op::Le, OpFOrdLessThanEqual, OpSLessThanEqual, OpULessThanEqual},
    {Op::Popcount, OpNop, OpBitCount, OpBitCount},
});

constexpr auto kExtended = std::to_array<Row<GLSLstd450>>({
    {Op::Min, GLSLstd450FMin, GLSLstd450SMin, GLSLstd450UMin},
    {Op::Max, GLSLstd450FMax, GLSLstd450SMax, GLSLstd450UMax},
    {Op::Abs, GLSLstd450FAbs, GLSLstd450SAbs},
    {Op::Floor, GLSLstd450Floor},
    {Op::Ceil, GLSLstd450Ceil},
    {Op::Round, GLSLstd450RoundEven},
    {Op::Sqrt, GLSLstd450Sqrt},
    {Op::Rsqrt, GLSLstd450InverseSqrt},
    {Op::Exp, GLSLstd450Exp},
    {Op::Log, GLSLstd450Log},
    {Op::Tanh, GLSLstd450Tanh},
    {Op::Sin, GLSLstd450Sin},
    {Op::Cos, GLSLstd450Cos},
    {Op::Fma, GLSLstd450Fma},
});

template <typename Instruction, std::size_t Rows>
Instruction look_up(const std::array<Row<Instruction>, Rows>& table, Op op, DType operand) {
  const auto* row = std::ranges::find(table, op, &Row<Instruction>::op);
  if (row == table.end()) return {};
  if (operand.is_bool()) return row->on_bool;
  if (operand.is_float()) return row->on_float;
  return operand.is_signed_integer() ? row->on_signed : row->on_unsigned;
}

Id arithmetic(Assembler& out, const Expr& expr, const Words& operands) {
  const DType operand = expr->operands[0]->type;
  const spv::Op core = look_up(kCore, expr->op, operand);
  const GLSLstd450 extended = look_up(kExtended, expr->op, operand);
  if (core == OpNop && extended == GLSLstd450Bad) throw_not_legal(expr);
  const Id result = core != OpNop ? out.value(core, expr->type, operands)
                                  : out.glsl(extended, expr->type, operands);
  if (expr->type.is_float() && (core != OpNop || expr->op == Op::Fma)) {
    out.decorate(result, spv::Decoration::NoContraction);
  }
  return result;
}

Id bitcast(Assembler& out, Id value, DType from, DType to) {
  return from == to ? value : out.value(OpBitcast, to, {value});
}

/// Unsigned, which takes fewer instructions. The divisor is never zero, since a quotient may be
/// evaluated where its value does not matter.
Id division(Assembler& out, const Expr& expr, const Words& operands) {
  const DType type = ir::integer(expr->type.bits(), false);
  const Id dividend = bitcast(out, operands[0], expr->type, type);
  const Expr& right = expr->operands[1];
  const Id divisor =
      right->op == Op::Const
          ? out.constant(type, std::max<std::uint64_t>(right->immediate, 1))
          : out.glsl(GLSLstd450UMax, type,
                     {bitcast(out, operands[1], expr->type, type), out.constant(type, 1)});
  const Id result =
      out.value(expr->op == Op::FloorDiv ? OpUDiv : OpUMod, type, {dividend, divisor});
  return bitcast(out, result, type, expr->type);
}

Id conversion(Assembler& out, Id value, DType from, DType to) {
  if (to.is_bool()) {
    return out.value(look_up(kCore, Op::Ne, from), to, {value, out.constant(from, 0)});
  }
  if (from.is_bool()) {
    const std::uint64_t one =
        to.is_float() ? std::uint64_t(to.format().bias) << to.format().mantissa_bits : 1;
    return out.value(OpSelect, to, {value, out.constant(to, one), out.constant(to, 0)});
  }
  if (from.is_float()) {
    if (to.is_float()) return out.value(OpFConvert, to, {value});
    // Mesa would drop the rounding of an integer that becomes a float and then an integer again.
    const Id whole = out.value(to.is_signed_integer() ? OpConvertFToS : OpConvertFToU, to, {value});
    out.decorate(whole, spv::Decoration::NoContraction);
    return whole;
  }
  if (to.is_float()) {
    return out.value(from.is_signed_integer() ? OpConvertSToF : OpConvertUToF, to, {value});
  }
  if (from.bits() == to.bits()) return bitcast(out, value, from, to);
  if (from.is_signed_integer()) return out.value(OpSConvert, to, {value});
  if (from == ir::uint32() && to.bits() == 16) {
    // If it sees two bytes being swapped and then cut to 16 bits, NVIDIA's driver stores zeros.
    value =
        out.value(OpBitFieldUExtract, from, {value, out.constant(from, 0), out.constant(from, 16)});
  }
  const DType result = ir::integer(to.bits(), false);
  return bitcast(out, out.value(OpUConvert, result, {value}), result, to);
}

/// Two float32 as the halves of a word. The entry point asks for the rounding.
Id to_halves(Assembler& out, const Words& singles) {
  out.require(spv::Capability::Float16);
  out.require(spv::Capability::RoundingModeRTE);
  const Id halves = out.shared_type(OpTypeVector, {out.shared_type(OpTypeFloat, {16}), 2});
  const Id pair = out.value(OpCompositeConstruct, ir::float32().with_lanes(2), singles);
  return out.value(OpBitcast, ir::uint32(), {out.value(OpFConvert, halves, {pair})});
}

Id instruction(Assembler& out, const Expr& call, Words operands) {
  const ir::Spelling& spelling = call->function->spelling.value();
  if (spelling.spirv_opcode == word(OpFConvert)) return to_halves(out, operands);
  for (const std::uint32_t capability : spelling.spirv_capabilities) {
    out.require(static_cast<spv::Capability>(capability));
  }
  if (!spelling.spirv_extension.empty()) out.require(spelling.spirv_extension);
  operands.insert(operands.end(), spelling.spirv_literals.begin(), spelling.spirv_literals.end());
  if (spelling.spirv_glsl != 0) {
    return out.glsl(spelling.spirv_glsl, call->type, std::move(operands));
  }
  if (spelling.spirv_opcode == 0) {
    throw InternalError(call->function->name + " has no spelling in SPIR-V");
  }
  return out.value(static_cast<spv::Op>(spelling.spirv_opcode), call->type, std::move(operands));
}

}  // namespace

Id assemble_operation(Assembler& out, const Expr& expr, const Words& operands) {
  const DType type = expr->type;
  switch (expr->op) {
    case Op::Call:
      return instruction(out, expr, operands);
    case Op::Cast:
      return conversion(out, operands[0], expr->operands[0]->type, type);
    case Op::Reinterpret:
      return bitcast(out, operands[0], expr->operands[0]->type, type);
    case Op::Vector:
      return out.value(OpCompositeConstruct, type, operands);
    case Op::Lane:
      return out.value(OpCompositeExtract, type, {operands[0], word(expr->immediate)});
    case Op::Where:
      return out.value(OpSelect, type, operands);
    case Op::FloorDiv:
    case Op::FloorMod:
      return division(out, expr, operands);
    case Op::Abs:
      if (type.is_integer() && !type.is_signed_integer()) return operands[0];
      [[fallthrough]];
    default:
      return arithmetic(out, expr, operands);
  }
}

}  // namespace lanewise::emit
