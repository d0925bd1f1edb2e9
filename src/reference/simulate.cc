// Translates a kernel's statements into the interpreter's code, and runs it.
#include <algorithm>
#include <utility>

#include "reference/host.h"
#include "reference/issues.h"
#include "reference/launch.h"

namespace lanewise::reference {
namespace {

using ir::Op;

/// The second operand of an access is the number of lanes that take part.
constexpr Idle kNoLanes = {1, 0};
constexpr Idle kHolds = {0, 1};

/// Combines neighbours, then neighbouring pairs and so on, and gives the result to all of a group.
void reduce_groups(const ir::AllReduce& reduce, const ir::LaneOp& op, int threads,
                   const Value* values, Value* results) {
  std::copy_n(values, threads, results);
  for (int first = 0; first < threads; ++first) {
    if (first / reduce.stride % reduce.width != 0) continue;
    const auto member = [&](int number) -> Value& {
      return results[first + number * reduce.stride];
    };
    for (int distance = 1; distance < reduce.width; distance *= 2) {
      for (int at = 0; at + distance < reduce.width; at += 2 * distance) {
        member(at) = apply(op, Rules::Logical, member(at), member(at + distance), member(at));
      }
    }
    for (int at = 1; at < reduce.width; ++at) member(at) = member(0);
  }
}

class KernelTranslator {
 public:
  KernelTranslator(const ir::Kernel& kernel, const Symbols& symbols, Launch& launch, Issues& issues,
                   bool strict)
      : kernel_(kernel),
        symbols_(symbols),
        launch_(launch),
        issues_(issues),
        strict_(strict),
        rules_(ir::is_index(kernel.thread->type) ? Rules::Logical : Rules::Legal) {}

  Code translate() && {
    const Register number = code_.thread_number();
    const Register threads = code_.constant(kernel_.threads);
    variables_[kernel_.thread] = {code_.count(Op::FloorMod, number, threads)};
    if (const Expr& rank = kernel_.block[ir::kCluster]; rank.defined()) {
      variables_[rank] = {code_.count(Op::FloorDiv, number, threads)};
    }
    for (const ir::Parameter& parameter : kernel_.parameters) {
      const auto bits = static_cast<Bits>(host_value(parameter.value, symbols_));
      variables_[parameter.var] = code_.constants(parameter.var->type, bits >> 32 * parameter.word);
    }
    translate_grid(2, 0);
    return std::move(code_).finish();
  }

 private:
  void translate_grid(int axis, Scope scope) {
    if (axis < 0) {
      code_.effect(scope, {}, 0,
                   [&launch = launch_](Threads, Rows, Rows) { launch.start_block(); });
      translate(kernel_.body, scope);
      code_.effect(scope, {}, 0,
                   [&issues = issues_](Threads, Rows, Rows) { issues.finish_block(); });
      return;
    }
    const Register extent = code_.constant(static_cast<Bits>(launch_.grid()[axis]));
    code_.loop(scope, extent, {}, [&](Scope inside, Register counter, const Registers&) {
      if (kernel_.block[axis].defined()) variables_[kernel_.block[axis]] = {counter};
      translate_grid(axis - 1, inside);
      return Registers();
    });
  }

  Registers value(const Expr& expr) { return value(expr, rules_, values_); }

  Registers value(const Expr& expr, Rules rules, ir::ExprMap<Registers>& known) {
    if (expr->op == Op::Var) {
      if (const auto found = variables_.find(expr); found != variables_.end()) return found->second;
      return code_.constants(expr->type, static_cast<Bits>(host_value(expr, symbols_)));
    }
    if (const auto found = known.find(expr); found != known.end()) return found->second;
    std::vector<Registers> operands;
    operands.reserve(expr->operands.size());
    for (const Expr& operand : expr->operands) operands.push_back(value(operand, rules, known));
    return known[expr] = code_.translate(*expr.get(), operands, rules);
  }

  Register widened(const Expr& expr) {
    const Register narrow = value(expr)[0];
    if (expr->type.bits() == 64) return narrow;
    return code_.compute({Op::Cast, ir::int64(), expr->type}, {narrow});
  }

  Registers operands_of(const ir::Address& address, DType type, const Registers& values = {}) {
    Register count =
        address.count.defined() ? widened(address.count) : code_.constant(type.lanes());
    if (address.predicate.defined()) {
      count = code_.compute({Op::Where, ir::int64(), ir::int64()},
                            {value(address.predicate)[0], count, code_.constant(0)});
    }
    Registers operands = {widened(address.index), count};
    operands.insert(operands.end(), values.begin(), values.end());
    return operands;
  }

  void translate(const ir::Block& block, Scope scope) {
    for (const ir::Stmt& stmt : block) {
      std::visit([&](const auto& each) { add(each, scope); }, stmt);
    }
  }

  void add(const ir::Let& let, Scope) { variables_[let.var] = value(let.value); }

  void add(const ir::Load& load, Scope scope) {
    const DType type = load.var->type;
    variables_[load.var] = code_.effect(
        scope, operands_of(load.from, type), type.lanes(),
        [&launch = launch_, access = launch_.describe(load.from, type)](
            Threads threads, Rows operands, Rows results) {
          launch.load(access, threads, operands, results);
        },
        kNoLanes);
  }

  void add(const ir::Store& store, Scope scope) {
    const DType type = store.value->type;
    code_.effect(
        scope, operands_of(store.to, type, value(store.value)), 0,
        [&launch = launch_, access = launch_.describe(store.to, type, store.owned)](
            Threads threads, Rows operands, Rows) { launch.store(access, threads, operands); },
        kNoLanes);
  }

  void add(const ir::Atomic& atomic, Scope scope) {
    const DType type = atomic.value->type;
    code_.effect(
        scope, operands_of(atomic.at, type, value(atomic.value)), 0,
        [&launch = launch_, access = launch_.describe(atomic.at, type),
         op = ir::LaneOp(atomic.op, type, type)](Threads threads, Rows operands, Rows) {
          launch.update(access, op, threads, operands);
        },
        kNoLanes);
  }

  void add(const ir::For& loop, Scope scope) {
    code_.loop(scope, widened(loop.extent), {},
               [&](Scope inside, Register counter, const Registers&) {
                 variables_[loop.var] = {counter};
                 translate(loop.body, inside);
                 return Registers();
               });
  }

  void add(const ir::If& branch, Scope scope) {
    const Scope then = code_.open(scope);
    const Scope otherwise = code_.open(scope);
    translate(branch.then, then);
    translate(branch.otherwise, otherwise);
    code_.branch(scope, value(branch.condition)[0], then, otherwise);
  }

  void add(const ir::Barrier& barrier, Scope scope) {
    code_.effect(scope, {}, 0, [&launch = launch_, barrier](Threads threads, Rows, Rows) {
      launch.require_all(threads, "barrier");
      launch.barrier(threads, barrier.global);
    });
  }

  void add(const ir::Shuffle& shuffle, Scope scope) {
    const auto exchange = [&launch = launch_, &shuffle, all = kernel_.threads](
                              Threads threads, Rows operands, Rows results) {
      // Only instructions give threads roles; in a user's kernel the whole block must come.
      launch.require_groups(threads, launch.has_issues() ? std::max(shuffle.width, kSubgroup) : all,
                            "shuffle");
      for (const int thread : threads) {
        const int own = thread % all;
        const int partner = thread - own + (own ^ shuffle.mask);
        launch.require({(own ^ shuffle.mask) < all ? 1U : 0U, 0, {}}, thread,
                       "a shuffle leaves the block");
        for (std::size_t lane = 0; lane < results.size(); ++lane) {
          results[lane][thread] = operands[lane][partner];
        }
      }
    };
    variables_[shuffle.var] =
        code_.effect(scope, value(shuffle.value), shuffle.var->type.lanes(), exchange);
  }

  void add(const ir::AllReduce& reduce, Scope scope) {
    const DType type = reduce.var->type;
    const auto combine = [&launch = launch_, &reduce, op = ir::LaneOp(reduce.op, type, type),
                          all = launch_.threads()](Threads threads, Rows operands, Rows results) {
      launch.require_all(threads, "reduction");
      for (std::size_t lane = 0; lane < results.size(); ++lane) {
        reduce_groups(reduce, op, all, operands[lane], results[lane]);
      }
    };
    variables_[reduce.var] = code_.effect(scope, value(reduce.value), type.lanes(), combine);
  }

  void add(const ir::Issue& issue, Scope scope) {
    Registers operands;
    for (const ir::Place& place : issue.places) operands.push_back(widened(place.index));
    for (const Expr& operand : issue.operands) {
      std::ranges::copy(value(operand), std::back_inserter(operands));
    }
    code_.attempt(scope, std::move(operands),
                  [&issues = issues_, &issue](Threads threads, Rows rows) {
                    return issues.run(issue, threads, rows);
                  });
  }

  void add(const ir::Check& check, Scope scope) {
    if (!strict_) return;
    // No device evaluates the condition, so it need not be legal.
    code_.effect(
        scope, value(check.condition, Rules::Logical, conditions_), 0,
        [&launch = launch_, &check](Threads threads, Rows operands, Rows) {
          for (const int thread : threads) {
            launch.require(operands[0][thread], thread, check.message);
          }
        },
        kHolds);
  }

  const ir::Kernel& kernel_;
  const Symbols& symbols_;
  Launch& launch_;
  Issues& issues_;
  bool strict_;
  Rules rules_;
  Assembler code_;
  ir::ExprMap<Registers> variables_;
  ir::ExprMap<Registers> values_;
  ir::ExprMap<Registers> conditions_;
};

}  // namespace

void execute(const ir::Kernel& kernel, const std::vector<std::span<std::byte>>& globals,
             const Symbols& symbols, bool strict) {
  Launch launch(kernel, globals, symbols, strict);
  Issues issues(launch, symbols);
  const Code code = KernelTranslator(kernel, symbols, launch, issues, strict).translate();
  const auto on_undefined = [&](const Value& value, int thread) {
    launch.report_undefined(value, thread, "a branch");
  };
  const auto run_grid = [&] {
    if (!run(code, launch.threads(), on_undefined)) issues.report_deadlock();
  };
  run_grid();
  if (launch.rewind()) run_grid();
}

void simulate(const ir::Kernel& kernel, const std::vector<std::span<std::byte>>& globals,
              const Symbols& symbols) {
  execute(kernel, globals, symbols, /*strict=*/true);
}

}  // namespace lanewise::reference
