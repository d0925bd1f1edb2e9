#include "ir/op.h"

#include <array>
#include <cstddef>

namespace lanewise::ir {
namespace {

constexpr auto kOps = std::to_array<OpInfo>({
    {Op::Const, "const", 0},
    {Op::Var, "var", 0},
    {Op::Read, "read", kAnyArity},
    {Op::Reduce, "reduce", kAnyArity},
    {Op::Checked, "checked", 2},
    {Op::Add, "add", 2, Typing::Same, Domain::Numbers, "+", 6},
    {Op::Sub, "sub", 2, Typing::Same, Domain::Numbers, "-", 6},
    {Op::Mul, "mul", 2, Typing::Same, Domain::Numbers, "*", 7},
    {Op::Div, "div", 2, Typing::Same, Domain::Floats, "/", 7},
    {Op::FloorDiv, "floordiv", 2, Typing::Same, Domain::Integers, "//", 7},
    {Op::FloorMod, "floormod", 2, Typing::Same, Domain::Integers, "%", 7},
    {Op::Neg, "neg", 1, Typing::Same, Domain::Numbers, "-", 8},
    {Op::Shl, "shl", 2, Typing::Same, Domain::Integers, "<<", 5},
    {Op::Shr, "shr", 2, Typing::Same, Domain::Integers, ">>", 5},
    {Op::And, "and", 2, Typing::Same, Domain::Bits, "&", 4},
    {Op::Or, "or", 2, Typing::Same, Domain::Bits, "|", 2},
    {Op::Xor, "xor", 2, Typing::Same, Domain::Bits, "^", 3},
    {Op::Not, "not", 1, Typing::Same, Domain::Bits, "~", 8},
    {Op::Eq, "eq", 2, Typing::Test, Domain::Any, "==", 1},
    {Op::Ne, "ne", 2, Typing::Test, Domain::Any, "!=", 1},
    {Op::Lt, "lt", 2, Typing::Test, Domain::Any, "<", 1},
    {Op::Le, "le", 2, Typing::Test, Domain::Any, "<=", 1},
    {Op::Where, "where", 3, Typing::Select},
    {Op::Min, "minimum", 2, Typing::Same},
    {Op::Max, "maximum", 2, Typing::Same},
    {Op::Abs, "abs", 1, Typing::Same, Domain::Numbers},
    {Op::Floor, "floor", 1, Typing::Same, Domain::Floats},
    {Op::Ceil, "ceil", 1, Typing::Same, Domain::Floats},
    {Op::Round, "round", 1, Typing::Same, Domain::Floats},
    {Op::Sqrt, "sqrt", 1, Typing::Same, Domain::Floats},
    {Op::Rsqrt, "rsqrt", 1, Typing::Same, Domain::Floats},
    {Op::Exp, "exp", 1, Typing::Same, Domain::Floats},
    {Op::Log, "log", 1, Typing::Same, Domain::Floats},
    {Op::Tanh, "tanh", 1, Typing::Same, Domain::Floats},
    {Op::Erf, "erf", 1, Typing::Same, Domain::Floats},
    {Op::Sin, "sin", 1, Typing::Same, Domain::Floats},
    {Op::Cos, "cos", 1, Typing::Same, Domain::Floats},
    {Op::Fma, "fma", 3, Typing::Same, Domain::Floats},
    {Op::DivRn, "div_rn", 2, Typing::Same, Domain::Floats},
    {Op::Popcount, "popcount", 1, Typing::Same, Domain::Integers},
    {Op::IsNan, "isnan", 1, Typing::Test, Domain::Floats},
    {Op::AddRn, "add_rn", 2, Typing::Same, Domain::Floats},
    {Op::MulRn, "mul_rn", 2, Typing::Same, Domain::Floats},
    {Op::Cast, "cast", 1, Typing::Convert},
    {Op::CastSaturate, "saturate", 1, Typing::Convert},
    {Op::Reinterpret, "reinterpret", 1},
    {Op::Vector, "vector", kAnyArity},
    {Op::Broadcast, "broadcast", 1},
    {Op::Lane, "lane", 1},
    {Op::Dot4, "dot4", 3},
    {Op::Lookup, "lookup", 2},
    {Op::Call, "call", kAnyArity},
});

constexpr bool rows_follow_the_enum() {
  for (std::size_t row = 0; row < kOps.size(); ++row) {
    if (static_cast<std::size_t>(kOps[row].op) != row) return false;
  }
  return kOps.back().op == Op::Call;
}
static_assert(rows_follow_the_enum());

}  // namespace

const OpInfo& info_of(Op op) { return kOps[static_cast<std::size_t>(op)]; }
std::string_view name_of(Op op) { return info_of(op).name; }
bool is_lanewise(Op op) { return info_of(op).typing != Typing::Special; }

std::string_view name_of(Reduction reduction) {
  static constexpr auto kNames =
      std::to_array<std::string_view>({"sum", "fast_sum", "max", "min", "argmax"});
  return kNames[static_cast<std::size_t>(reduction)];
}

}  // namespace lanewise::ir
