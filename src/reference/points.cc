// Points are computed a batch at a time, one in each of the interpreter's threads. Both arms of a
// `where` are computed: a stray read gives undefined bits, which the arm that is not taken drops.
#include "reference/points.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "ir/definition.h"
#include "lanewise/error.h"
#include "reference/code.h"
#include "reference/host.h"

namespace lanewise::reference {
namespace {

using ir::Op;
using ir::Reduction;

constexpr std::int64_t kBatch = 128;
/// The argmax of nothing.
constexpr Bits kNoPosition = std::numeric_limits<std::int32_t>::max();

/// What a maximum or a minimum of nothing gives.
Bits extreme(DType type, bool lowest) {
  const ir::Encoding encoding(type);
  if (!type.is_float()) return lowest ? encoding.sign : encoding.mask ^ encoding.sign;
  if (lowest && !type.format().is_signed) return 0;
  const double infinity = std::numeric_limits<double>::infinity();
  return encoding.encode(lowest ? -infinity : infinity, type.format().specials != Specials::Ieee);
}

bool includes(const std::vector<Expr>& axes, const Expr& axis) {
  return std::ranges::any_of(axes, [&](const Expr& each) { return ir::same(each, axis); });
}

/// What all the programs for one expression share.
class Stage {
 public:
  explicit Stage(const Sources& sources) : sources_(sources) {}

  const Sources& sources() const { return sources_; }
  std::int64_t extent_of(const Expr& axis) const {
    return std::max<std::int64_t>(host_value(axis->variable->extent, sources_.symbols), 0);
  }

  const std::vector<Expr>& free_axes(const Expr& expr) {
    if (const auto found = free_.find(expr); found != free_.end()) return found->second;
    std::vector<Expr> axes;
    if (expr->op == Op::Var) {
      const ir::Role role = expr->variable->role;
      if (role == ir::Role::Axis || role == ir::Role::ReduceAxis) axes.push_back(expr);
    }
    for (const Expr& operand : expr->operands) {
      for (const Expr& axis : free_axes(operand)) {
        if (!includes(axes, axis)) axes.push_back(axis);
      }
    }
    for (std::size_t i = 1; expr->op == Op::Reduce && i < expr->operands.size(); ++i) {
      std::erase_if(axes, [&](const Expr& axis) { return ir::same(axis, expr->operands[i]); });
    }
    return free_[expr] = std::move(axes);
  }

  /// A reduction at each point of its free axes, with any undefined bits kept.
  const Table& table_of(const Expr& reduction);

  /// The number by which causes name `table`.
  std::uint32_t number(const Table& table) {
    read_.push_back(&table);
    return static_cast<std::uint32_t>(read_.size()) - 1;
  }

  [[noreturn]] void report(const Cause& cause, const std::string& element) const {
    const Table& source = *read_[cause.subject];
    const std::string index =
        cause.detail < source.shape.size()
            ? fmt::format("at index {} on axis {}", cause.number, cause.detail)
            : "outside its bounds";
    throw SimulationError(fmt::format(
        "Access out of bounds in {}: it reads {}, of shape ({}), {}. Guard the read with where, or "
        "correct its index.",
        element, source.name, fmt::join(source.shape, ", "), index));
  }

 private:
  const Sources& sources_;
  ir::ExprMap<std::vector<Expr>> free_;
  ir::ExprMap<Table> reductions_;
  std::vector<const Table*> read_;
};

void read_element(const Table& table, std::int64_t position, int width, int thread, Rows results) {
  const auto lanes = static_cast<std::int64_t>(results.size());
  for (std::int64_t lane = 0; lane < lanes; ++lane) {
    table.storage.read((position * lanes + lane) * width, width, results[lane][thread]);
  }
}

class PointTranslator {
 public:
  PointTranslator(Stage& stage, const std::vector<Expr>& axes) : stage_(stage), axes_(axes) {}

  /// If `is_final`, undefined bits are a fault.
  void fill(const Expr& body, Table& table, bool is_final) && {
    const std::int64_t size = table.size();
    if (size == 0) return;
    const std::int64_t threads = std::min(size, kBatch);
    const Register thread = code_.thread_number();
    const Register left = code_.count(Op::Sub, code_.constant(size + threads - 1), thread);
    const Register batches = code_.count(Op::FloorDiv, left, code_.constant(threads));
    code_.loop(0, batches, {}, [&](Scope scope, Register batch, const Registers&) {
      const Register point =
          code_.count(Op::Add, code_.count(Op::Mul, batch, code_.constant(threads)), thread);
      Register rest = point;
      for (std::size_t axis = axes_.size(); axis-- > 0;) {
        const Register extent = code_.constant(table.shape[axis]);
        bound_[axes_[axis]] = code_.count(Op::FloorMod, rest, extent);
        rest = code_.count(Op::FloorDiv, rest, extent);
      }
      Registers operands = value(body);
      operands.push_back(point);
      code_.effect(scope, std::move(operands), 0, writer(table, is_final));
      return Registers();
    });
    run(std::move(code_).finish(), static_cast<int>(threads),
        [](const Value&, int) { throw InternalError("A reduction's extent is undefined."); });
  }

 private:
  Action writer(Table& table, bool is_final) {
    return [&table, is_final, &stage = stage_, width = table.type.bits()](Threads threads,
                                                                          Rows operands, Rows) {
      const auto lanes = static_cast<std::int64_t>(operands.size()) - 1;
      for (const int thread : threads) {
        const auto point = static_cast<std::int64_t>(operands[lanes][thread].bits);
        for (std::int64_t lane = 0; lane < lanes; ++lane) {
          const Value& value = operands[lane][thread];
          if (is_final && value.undefined != 0)
            stage.report(value.cause, table.name_element(point));
          table.storage.write((point * lanes + lane) * width, width, value);
        }
      }
    };
  }

  Register compute(Op op, DType result, DType operand, Registers operands) {
    return code_.compute({op, result, operand}, std::move(operands), Rules::Definition);
  }
  Register select(DType type, Register condition, Register a, Register b) {
    return compute(Op::Where, type, type, {condition, a, b});
  }

  /// Reductions share axes, so a node's registers last as long as the loop of its innermost one.
  Registers value(const Expr& expr) {
    Registers axes;
    for (const Expr& axis : stage_.free_axes(expr)) axes.push_back(bound_.at(axis));
    const Scope scope = code_.scope_of(axes);
    if (expr->op == Op::Var && !axes.empty()) return axes;
    ir::ExprMap<Registers>& known = known_[scope];
    if (const auto found = known.find(expr); found != known.end()) return found->second;
    Registers lanes = expr->op == Op::Reduce ? reduction(expr, scope) : translate(expr);
    return known[expr] = std::move(lanes);
  }

  Registers translate(const Expr& expr) {
    const Sources& sources = stage_.sources();
    if (expr->op == Op::Var) {
      return code_.constants(expr->type, static_cast<Bits>(host_value(expr, sources.symbols)));
    }
    std::vector<Registers> operands;
    operands.reserve(expr->operands.size());
    for (const Expr& operand : expr->operands) operands.push_back(value(operand));
    if (expr->op == Op::Read) return gather(sources.table_of(expr->tensor), expr->operands);
    if (expr->op != Op::Checked) return code_.translate(*expr.get(), operands, Rules::Definition);

    Value stray = stray_value(sources.table_of(expr->tensor));
    stray.cause.detail = ir::kMaxRank;
    const Register otherwise = code_.query({}, 1, [stray](Threads threads, Rows, Rows results) {
      std::fill_n(results[0], threads.size(), stray);
    })[0];
    for (Register& lane : operands[1]) lane = select(expr->type, operands[0][0], lane, otherwise);
    return operands[1];
  }

  Value stray_value(const Table& table) {
    return {0, stage_.sources().strict ? ir::Encoding(table.type).mask : 0,
            Cause{.subject = stage_.number(table), .kind = Cause::Stray}};
  }

  Registers gather(const Table& table, const std::vector<Expr>& indices) {
    Registers operands;
    std::vector<ir::Encoding> encodings;
    for (const Expr& index : indices) {
      operands.push_back(value(index)[0]);
      encodings.emplace_back(index->type);
    }
    const auto action = [&table, encodings, stray = stray_value(table), width = table.type.bits(),
                         is_bool = table.type.is_bool()](Threads threads, Rows rows, Rows results) {
      const std::size_t rank = rows.size();
      for (const int thread : threads) {
        std::int64_t position = 0;
        std::size_t axis = 0;
        for (; axis < rank; ++axis) {
          const Value& index = rows[axis][thread];
          const std::int64_t at = encodings[axis].extend(index.bits);
          if (index.undefined != 0 || at < 0 || at >= table.shape[axis]) break;
          position = position * table.shape[axis] + at;
        }
        if (axis == rank) {
          read_element(table, position, width, thread, results);
          for (std::size_t lane = 0; is_bool && lane < results.size(); ++lane) {
            normalize_bool(results[lane][thread]);
          }
          continue;
        }
        const Value& index = rows[axis][thread];
        Value outside = stray;
        outside.cause.number = encodings[axis].extend(index.bits);
        outside.cause.detail = static_cast<std::uint32_t>(axis);
        if (index.undefined != 0) outside.cause = index.cause;
        for (Value* lane : results) lane[thread] = outside;
      }
    };
    return code_.query(std::move(operands), table.type.lanes(), action);
  }

  Registers reduction(const Expr& expr, Scope scope) {
    // One that ignores some axis of the stage would be repeated along it.
    const std::vector<Expr>& free = stage_.free_axes(expr);
    const auto is_own = [&](const Expr& axis) { return includes(axes_, axis); };
    if (free.size() < axes_.size() && std::ranges::all_of(free, is_own)) {
      return gather(stage_.table_of(expr), free);
    }
    const auto kind = static_cast<Reduction>(expr->immediate);
    if (kind == Reduction::ArgMax) return argmax(expr, scope);

    const DType type = expr->type.element();
    const bool is_sum = kind == Reduction::Sum || kind == Reduction::FastSum;
    const DType wide = is_sum && type.is_float() && type.bits() < 32 ? ir::float32() : type;
    const Op op = is_sum ? Op::Add : kind == Reduction::Max ? Op::Max : Op::Min;
    const Register identity = code_.constant(is_sum ? 0 : extreme(type, op == Op::Max));
    Registers totals = fold(expr, 1, scope, Registers(expr->type.lanes(), identity),
                            [&](Registers before, const Registers& terms) {
                              for (std::size_t lane = 0; lane < terms.size(); ++lane) {
                                const Register term = cast(wide, type, terms[lane]);
                                before[lane] = compute(op, wide, wide, {before[lane], term});
                              }
                              return before;
                            });
    for (Register& total : totals) total = cast(type, wide, total);
    return totals;
  }

  Register cast(DType to, DType from, Register x) {
    return to == from ? x : compute(Op::Cast, to, from, {x});
  }

  /// Carries the best values, and then their positions.
  Registers argmax(const Expr& expr, Scope scope) {
    const DType type = expr->operands[0]->type.element();
    const DType flag = ir::boolean();
    const int lanes = expr->type.lanes();
    const auto axes = std::span(expr->operands).subspan(1);
    const auto is_empty = [&](const Expr& axis) { return stage_.extent_of(axis) == 0; };
    const Register origin = std::ranges::any_of(axes, is_empty) ? code_.constant(kNoPosition)
                            : axes.size() == 1                  ? start_of(axes[0])
                                                                : code_.constant(0);
    Registers first(lanes, code_.constant(extreme(type, true)));
    first.insert(first.end(), lanes, origin);
    const Registers last = fold(expr, 1, scope, first, [&](Registers best, const Registers& terms) {
      const Register here = axes.size() == 1 ? bound_.at(axes[0]) : flat_position(axes);
      for (int lane = 0; lane < lanes; ++lane) {
        const Register stays = compute(Op::Or, flag, flag,
                                       {compute(Op::Le, flag, type, {terms[lane], best[lane]}),
                                        compute(Op::IsNan, flag, type, {best[lane]})});
        best[lanes + lane] = select(ir::int32(), stays, best[lanes + lane], here);
        best[lane] = select(type, stays, best[lane], terms[lane]);
      }
      return best;
    });
    return {last.begin() + lanes, last.end()};
  }

  Register flat_position(std::span<const Expr> axes) {
    const DType type = ir::int32();
    Register flat = code_.constant(0);
    for (const Expr& axis : axes) {
      const Register steps = compute(Op::Sub, type, type, {bound_.at(axis), start_of(axis)});
      flat = compute(Op::Fma, type, type, {flat, code_.constant(stage_.extent_of(axis)), steps});
    }
    return flat;
  }

  Register start_of(const Expr& axis) {
    const Expr& start = axis->variable->start;
    const std::int64_t first = start.defined() ? host_value(start, stage_.sources().symbols) : 0;
    return code_.constants(ir::int32(), static_cast<Bits>(first))[0];
  }

  using Step = std::function<Registers(Registers, const Registers&)>;

  /// Loops over the axes from operand `position` of a reduction on.
  Registers fold(const Expr& expr, std::size_t position, Scope scope, const Registers& first,
                 const Step& step) {
    if (position == expr->operands.size()) return step(first, value(expr->operands[0]));
    const Expr& axis = expr->operands[position];
    return code_.loop(scope, code_.constant(stage_.extent_of(axis)), first,
                      [&](Scope inside, Register counter, const Registers& values) {
                        bound_[axis] =
                            compute(Op::Add, ir::int32(), ir::int32(), {counter, start_of(axis)});
                        return fold(expr, position + 1, inside, values, step);
                      });
  }

  Stage& stage_;
  const std::vector<Expr>& axes_;
  Assembler code_;
  ir::ExprMap<Register> bound_;
  std::map<Scope, ir::ExprMap<Registers>> known_;
};

const Table& Stage::table_of(const Expr& reduction) {
  if (const auto found = reductions_.find(reduction); found != reductions_.end()) {
    return found->second;
  }
  const std::vector<Expr>& axes = free_axes(reduction);
  Table table = {"a reduction", reduction->type, {}, {}};
  for (const Expr& axis : axes) table.shape.push_back(extent_of(axis));
  table.storage = Storage(table.size() * table.type.total_bits());
  PointTranslator(*this, axes).fill(reduction, table, /*is_final=*/false);
  return reductions_.emplace(reduction, std::move(table)).first->second;
}

}  // namespace

std::int64_t Table::size() const {
  if (std::ranges::count(shape, 0) != 0) return 0;
  // Far above any memory, and far enough below 2^63 to be counted in bits.
  constexpr std::int64_t kMost = std::int64_t{1} << 48;
  std::int64_t size = 1;
  for (const std::int64_t extent : shape) {
    if (size > kMost / extent) throw std::bad_alloc();
    size *= extent;
  }
  return size;
}

std::string Table::name_element(std::int64_t position) const {
  std::vector<std::int64_t> index(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) {
    index[axis] = position % shape[axis];
  }
  return fmt::format("{}[{}]", name, fmt::join(index, ", "));
}

void tabulate(const std::vector<Expr>& axes, const Expr& body, const Sources& sources,
              Table& table) {
  Stage stage(sources);
  PointTranslator(stage, axes).fill(body, table, /*is_final=*/true);
}

}  // namespace lanewise::reference
