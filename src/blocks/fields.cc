// A BlockFormat as a TensorFormat whose one tensor is the bytes. Each field becomes a stage:
//
//   {"qs", 2, "uint4", 32}   qs[i, b, at] = uint4(data[i, b * 18 + 2 + at // 2] >> at % 2 * 4)
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "arith/analyzer.h"
#include "blocks/registry.h"
#include "ir/definition.h"
#include "ir/node.h"
#include "ir/rewrite.h"
#include "lanewise/error.h"

namespace lanewise::blocks {
namespace {

constexpr int kLargestBlock = 1 << 16;

DType byte() { return ir::integer(8, false); }
std::int64_t end_of(const Field& field) {
  return field.offset + (std::int64_t{field.count} * field.dtype.bits() + 7) / 8;
}

[[noreturn]] void refuse(const BlockFormat& format, std::string_view flaw) {
  throw DefinitionError(fmt::format("The block format {}: {}.", format.name, flaw));
}

void check(const BlockFormat& format) {
  if (std::min(format.elements, format.bytes) < 1 ||
      std::max(format.elements, format.bytes) > kLargestBlock) {
    refuse(format, fmt::format("elements and bytes must each be 1 to {}", kLargestBlock));
  }
  if (!format.decode) refuse(format, "it has no decode. Pass a function");
  for (const Field& field : format.fields) {
    if (std::ranges::count(format.fields, field.name, &Field::name) > 1) {
      refuse(format, fmt::format("two fields are called {}. Rename one", field.name));
    }
    if (field.dtype.is_vector() || field.dtype.is_bool()) {
      refuse(format, fmt::format("the field {} is {}. Use a scalar integer or float, with a count",
                                 field.name, field.dtype.name()));
    }
    if (field.offset < 0 || field.count < 1 || end_of(field) > format.bytes) {
      refuse(format, fmt::format("the field {} takes bytes {} to {} of a block of {}. Correct its "
                                 "offset or count",
                                 field.name, field.offset, end_of(field) - 1, format.bytes));
    }
  }
}

/// Value number `at` of a field, from a function that gives the block's bytes.
Expr unpack(const Field& field, const Expr& at, const std::function<Expr(const Expr&)>& byte_at) {
  const int bits = field.dtype.bits();
  if (bits < 8) {
    const Expr shift = (at % (8 / bits) * bits).astype(byte());
    const Expr code = byte_at(field.offset + floordiv(at, 8 / bits)) >> shift;
    return code.astype(ir::integer(bits, false)).reinterpret(field.dtype);
  }
  std::vector<Operand> bytes;
  bytes.reserve(bits / 8);
  for (int part = 0; part < bits / 8; ++part) {
    bytes.emplace_back(byte_at(at * (bits / 8) + (field.offset + part)));
  }
  return vector(bytes).reinterpret(field.dtype);
}

/// Byte number `at` of a field, from a function that gives its values.
Expr pack(const Field& field, const Expr& at, const std::function<Expr(const Expr&)>& value_at) {
  const int bits = field.dtype.bits();
  const DType code = ir::integer(bits, false);
  if (bits >= 8) {
    const Expr whole = value_at(floordiv(at, bits / 8)).reinterpret(code);
    return (whole >> (at % (bits / 8) * 8).astype(code)).astype(byte());
  }
  std::vector<Operand> codes;
  for (int part = 0; part < 8 / bits; ++part) {
    const Expr index = at * (8 / bits) + part;
    codes.emplace_back(where(index < field.count, value_at(index).reinterpret(code), 0));
  }
  return vector(codes).reinterpret(byte());
}

Tensor decode(const BlockFormat& format, const Expr& rows, const Expr& columns) {
  const Expr blocks = floordiv(columns, format.elements);
  const Tensor data = placeholder({rows, blocks * format.bytes}, byte(), kData);
  NamedTensors fields;
  for (const Field& field : format.fields) {
    const auto value = [&](const Indices& i) {
      return unpack(field, i[2],
                    [&](const Expr& at) { return data(i[0], i[1] * format.bytes + at); });
    };
    fields[field.name] = compute({rows, blocks, field.count}, value, field.name);
  }
  return compute({rows, columns}, [&](const Indices& i) {
    // A front may keep the block after this call, so it owns what it needs.
    const Block block([format, fields, i](const std::string& name, const Operand* index) {
      const auto found = fields.find(name);
      if (found == fields.end()) {
        refuse(format, fmt::format("it has no field {}. Its fields are {}", name,
                                   fmt::join(std::views::keys(fields), ", ")));
      }
      if (index == nullptr && !ir::is_int(found->second.shape()[2], 1)) {
        refuse(format, fmt::format("the field {} has several values. Give an index", name));
      }
      return found->second(i[0], floordiv(i[1], format.elements), index != nullptr ? *index : 0);
    });
    return format.decode(block, i[1] % format.elements);
  });
}

Tensor encode(const BlockFormat& format, const Tensor& x) {
  const NamedTensors values = format.encode(x);
  const auto stored_byte = [&](const Indices& i) {
    Expr result = constant(0, byte());
    for (const Field& field : format.fields) {
      const auto found = values.find(field.name);
      const Tensor tensor = found != values.end() ? found->second : Tensor();
      const std::size_t rank = field.count > 1 ? 2 : 1;
      if (!tensor.defined() || tensor.dtype() != field.dtype || tensor.shape().size() != rank ||
          !ir::same(tensor.shape()[0], x.shape()[0]) ||
          (rank == 2 && !ir::is_int(tensor.shape()[1], field.count))) {
        refuse(format,
               fmt::format("encode must give {} as a tensor of {} with the shape (blocks,{})",
                           field.name, field.dtype.name(),
                           rank == 2 ? fmt::format(" {}", field.count) : ""));
      }
      const Expr own = pack(field, i[1] - field.offset, [&](const Expr& at) {
        return rank == 2 ? tensor(i[0], at) : tensor(i[0]);
      });
      result = where((field.offset <= i[1]) & (i[1] < end_of(field)), own, result);
    }
    return result;
  };
  return compute({x.shape()[0], format.bytes}, stored_byte, format.name, {"block", "byte"});
}

/// The field that `expr` reads, if it is such a read.
const Field* field_read_by(const BlockFormat& format, const Expr& expr) {
  if (expr->op != ir::Op::Read || expr->operands.size() != 3) return nullptr;
  const auto found = std::ranges::find(format.fields, expr->tensor.name(), &Field::name);
  return found != format.fields.end() ? &*found : nullptr;
}

/// Judges the constant indices that no `where` masks.
void check_indices(const BlockFormat& format, int element, const Expr& value, ir::ExprSet& seen) {
  if (!seen.insert(value).second) return;
  if (const Field* field = field_read_by(format, value)) {
    const std::int64_t index = ir::as_int(value->operands[2]).value_or(0);
    if (index < 0 || index >= field->count) {
      refuse(format, fmt::format("element {} reads {}[{}], but that field has {} values. Correct "
                                 "the index or the count, or mask the read with where",
                                 element, field->name, index, field->count));
    }
  }
  for (const Expr& operand : value->operands) {
    check_indices(format, element, operand, seen);
    if (value->op == ir::Op::Where) break;
  }
}

}  // namespace

void check_reads(const BlockFormat& format) {
  const Tensor block = decode(format, constant(1, "int32"), constant(format.elements, "int32"));
  const auto& stage = std::get<ir::Compute>(block->definition);
  arith::Analyzer analyzer;
  const auto may_stray = [&](const Expr& expr) {
    const Field* field = field_read_by(format, expr);
    return field != nullptr && !analyzer.range(expr->operands[2]).within(0, field->count - 1);
  };
  if (!ir::contains(stage.body, may_stray)) return;
  for (int element = 0; element < format.elements; ++element) {
    const Expr value = ir::substitute(stage.body, {{stage.axes[1], constant(element, "int32")}});
    ir::ExprSet seen;
    check_indices(format, element, arith::Analyzer().simplify(value), seen);
  }
}

Record to_record(const BlockFormat& format) {
  check(format);
  Record record = {{format.name, nullptr}, format.elements, format.bytes, format.fields};
  record.declared.decode = [format](const Expr& rows, const Expr& columns, const FormatOptions&) {
    return decode(format, rows, columns);
  };
  if (format.encode) {
    record.declared.encode = [format](const Tensor& x, const FormatOptions&) {
      return NamedTensors{{kData, encode(format, x)}};
    };
  }
  return record;
}

}  // namespace lanewise::blocks
