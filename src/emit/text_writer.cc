#include "emit/text_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "emit/buffer_use.h"
#include "emit/idiom.h"
#include "ir/instruction.h"
#include "ir/rewrite.h"
#include "lanewise/error.h"

namespace lanewise::emit {
namespace {

using ir::Op;

void add_once(std::vector<std::string>& list, const std::string& code) {
  if (std::ranges::find(list, code) == list.end()) list.push_back(code);
}

}  // namespace

TextWriter::TextWriter(Names::IsReserved is_reserved)
    : module_names_(is_reserved), local_names_(is_reserved) {}

Module TextWriter::write(const std::vector<ir::Kernel>& kernels) {
  Module module;
  // Functions come first, so that no buffer takes the name of a built-in that a later kernel calls.
  std::vector<Placement> placements;
  for (const ir::Kernel& kernel : kernels) {
    module.entries.push_back({module_names_.claim_entry(kernel.name), shared_layout(kernel).bytes});
    write_callees(placements.emplace_back(kernel.body));
  }
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    placement_ = &placements[i];
    begin_function();
    open_kernel(kernels[i], module.entries[i].name);
    write_block(kernels[i].body);
    close_definition();
    placement_ = nullptr;
  }
  for (const std::string& directive : directives_) module.source += directive + '\n';
  if (!directives_.empty()) module.source += '\n';
  for (const std::string& definition : definitions_) module.source += definition + "\n\n";
  module.source += source_;
  if (!module.source.empty()) module.source.pop_back();
  return module;
}

void TextWriter::begin_function() {
  local_names_ = module_names_.inner();
  identifiers_.clear();
}

void TextWriter::write_callees(const Placement& placement) {
  for (const auto& function : placement.callees()) {
    if (function_names_.contains(function->name)) continue;
    if (function->spelling) {
      function_names_[function->name] = import_instruction(*function, *function->spelling);
    } else {
      write_helper(*function);
    }
  }
}

void TextWriter::write_helper(const ir::Function& function) {
  const Placement placement(function.body);
  write_callees(placement);
  const std::string& name = function_names_[function.name] = module_names_.claim(function.name);
  begin_function();
  for (const Expr& parameter : function.parameters) declare(parameter);
  open(signature(function, name));
  write_temporaries(placement.before_result());
  line("return " + spell(function.body).code + ';');
  close_definition();
}

void TextWriter::write_temporaries(std::span<const Temporary> temporaries) {
  for (const auto& [value, hint] : temporaries) {
    const std::string code = spell(value).code;
    std::string name = hint.empty() ? local_names_.claim_numbered("t") : local_names_.claim(hint);
    line(constant_declaration(value->type, name) + " = " + code + ';');
    identifiers_[value.get()] = std::move(name);
  }
}

void TextWriter::write_block(const ir::Block& block) {
  for (const ir::Stmt& stmt : block) {
    if (placement_->is_idle(stmt)) continue;
    write_temporaries(placement_->before(stmt));
    write_statement(stmt);
  }
}

void TextWriter::write_statement(const ir::Stmt& stmt) {
  std::visit(ir::Overloaded{
                 [&](const ir::Let& s) { write_let(s); },
                 [&](const ir::Load& s) {
                   if (placement_->can_defer(s)) {
                     identifiers_[s.var.get()] = load(s);
                   } else {
                     define(s.var, load(s));
                   }
                 },
                 [&](const ir::Store& s) { line(store(s) + ';'); },
                 [&](const ir::Atomic& s) { line(atomic(s) + ';'); },
                 [&](const ir::For& s) { write_loop(s); },
                 [&](const ir::If& s) { write_branch(s); },
                 [&](const ir::Barrier& s) { write_barrier(s); },
                 [&](const ir::Shuffle& s) { define(s.var, shuffle(s)); },
                 [&](const ir::Issue& s) { line(issue(s) + ';'); },
                 [](const ir::AllReduce&) { throw InternalError("AllReduce in a legal kernel"); },
                 [](const ir::Check&) {},
             },
             stmt);
}

std::string TextWriter::issue(const ir::Issue& issue) {
  throw InternalError(issue.instruction->name + " has no spelling in this language");
}

void TextWriter::write_let(const ir::Let& let) {
  // A variable may stand for a local element, which can change later: that needs a copy.
  if (let.value->op != Op::Var && is_named(let.value)) {
    identifiers_[let.var.get()] = identifier(let.value);
  } else {
    define(let.var, spell(let.value).code);
  }
}

void TextWriter::write_loop(const ir::For& loop) {
  const std::string& counter = declare(loop.var);
  open(fmt::format("for ({} = 0; {}; {}++)", counter_declaration(loop.var->type, counter),
                   infix(Op::Lt, {counter}, spell_exact(loop.extent)).code, counter));
  write_block(loop.body);
  close();
}

void TextWriter::write_branch(const ir::If& branch) {
  open("if (" + spell(branch.condition).code + ')');
  write_block(branch.then);
  if (!branch.otherwise.empty()) {
    --indent_;
    open("} else");
    write_block(branch.otherwise);
  }
  close();
}

Text TextWriter::spell(const Expr& expr, bool is_mask) {
  if (expr->op == Op::Const) {
    if (expr->type.is_bool()) return {expr->immediate != 0 ? "true" : "false"};
    return literal(expr, is_mask);
  }
  if (expr->op == Op::Var || is_named(expr)) return {identifier(expr)};
  if (expr->op == Op::Lane) {
    return {within(Form::Primary, spell(expr->operands[0])) + '.' + "xyzw"[expr->immediate]};
  }
  if (expr->op == Op::Call) {
    return call(function_names_.at(expr->function->name), spell_operands(expr));
  }
  return operation(idiomatic(expr));
}

std::string TextWriter::spell_index(const Expr& index) {
  if (!has_constant_offset(index)) return spell(index).code;
  // An index is not negative, so adding a positive constant did not wrap.
  return infix(Op::Add, spell_exact(index->operands[0]), spell(index->operands[1])).code;
}

std::vector<Text> TextWriter::spell_operands(const Expr& expr) {
  std::vector<Text> texts;
  texts.reserve(expr->operands.size());
  for (const Expr& operand : expr->operands) texts.push_back(spell_exact(operand));
  return texts;
}

const std::string& TextWriter::declare(const Expr& var) {
  return identifiers_[var.get()] = local_names_.claim(var->variable->name);
}

void TextWriter::define(const Expr& var, const std::string& code) {
  line(constant_declaration(var->type, declare(var)) + " = " + code + ';');
}

const std::string& TextWriter::identifier(const Expr& var) const {
  const auto found = identifiers_.find(var.get());
  if (found == identifiers_.end()) {
    throw InternalError(fmt::format("{} is used outside its scope", var->variable->name));
  }
  return found->second;
}

void TextWriter::line(std::string_view code) { source_ += folded(code, 2 * indent_); }

void TextWriter::separate() {
  if (!source_.empty() && !source_.ends_with("\n\n")) source_ += '\n';
}

void TextWriter::open(const std::string& header) {
  line(header + " {");
  ++indent_;
}

void TextWriter::close() {
  --indent_;
  line("}");
}

void TextWriter::close_definition() {
  close();
  separate();
}

void TextWriter::require_directive(const std::string& code) { add_once(directives_, code); }

void TextWriter::require_definition(const std::string& code) { add_once(definitions_, code); }

}  // namespace lanewise::emit
