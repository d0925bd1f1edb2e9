// The walk over legal kernels that the CUDA and WGSL emitters share. It owns the order of things,
// their names and the indentation; a language says how each is spelled.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "emit/emit.h"
#include "emit/names.h"
#include "emit/placement.h"
#include "emit/text.h"

namespace lanewise::emit {

class TextWriter {
 public:
  TextWriter(const TextWriter&) = delete;
  TextWriter& operator=(const TextWriter&) = delete;
  virtual ~TextWriter() = default;

  Module write(const std::vector<ir::Kernel>& kernels);

 protected:
  explicit TextWriter(Names::IsReserved is_reserved);

  /// Writes all that comes before a kernel's first statement, and leaves its block open.
  virtual void open_kernel(const ir::Kernel& kernel, const std::string& entry) = 0;
  /// A function's first line, without the brace. Its parameters have been declared.
  virtual std::string signature(const ir::Function& function, const std::string& name) = 0;
  /// Makes an instruction callable, and returns the name to call.
  virtual std::string import_instruction(const ir::Function& function,
                                         const ir::Spelling& spelling) = 0;

  /// What stands before the `=` that gives a name to a value, or starts a loop's counter.
  virtual std::string constant_declaration(DType type, const std::string& name) = 0;
  virtual std::string counter_declaration(DType type, const std::string& name) = 0;
  virtual std::string load(const ir::Load& load) = 0;
  virtual std::string store(const ir::Store& store) = 0;
  virtual std::string atomic(const ir::Atomic& atomic) = 0;
  virtual std::string shuffle(const ir::Shuffle& shuffle) = 0;
  virtual std::string issue(const ir::Issue& issue);
  virtual void write_barrier(const ir::Barrier& barrier) = 0;

  virtual Text literal(const Expr& constant, bool is_mask) = 0;
  /// Any node but a constant, a variable, a lane or a call.
  virtual Text operation(const Expr& expr) = 0;
  /// `text` with exactly the type of the value that it stands for.
  virtual Text exact(Text text, DType /*type*/) { return text; }

  Text spell(const Expr& expr, bool is_mask = false);
  Text spell_exact(const Expr& expr) { return exact(spell(expr), expr->type); }
  std::string spell_index(const Expr& index);
  std::vector<Text> spell_operands(const Expr& expr);
  bool is_named(const Expr& expr) const { return identifiers_.contains(expr.get()); }

  int depth() const { return placement_->depth(); }
  bool is_used(const Expr& var) const { return placement_->is_used(var); }
  /// Gives a variable its identifier in the present function.
  const std::string& declare(const Expr& var);
  void define(const Expr& var, const std::string& code);
  const std::string& identifier(const Expr& var) const;
  Names& module_names() { return module_names_; }
  Names& local_names() { return local_names_; }

  void line(std::string_view code);
  /// Leaves one empty line after whatever has been written.
  void separate();
  void open(const std::string& header);
  void close();
  /// Closes a block at the module's level.
  void close_definition();
  /// Puts `code` at the top of the module, once. Directives come before all else.
  void require_directive(const std::string& code);
  void require_definition(const std::string& code);
  void begin_function();

 private:
  void write_callees(const Placement& placement);
  void write_helper(const ir::Function& function);
  void write_temporaries(std::span<const Temporary> temporaries);
  void write_block(const ir::Block& block);
  void write_statement(const ir::Stmt& stmt);
  void write_let(const ir::Let& let);
  void write_loop(const ir::For& loop);
  void write_branch(const ir::If& branch);

  std::vector<std::string> directives_;
  std::vector<std::string> definitions_;
  std::string source_;
  std::size_t indent_ = 0;
  Names module_names_;
  std::unordered_map<std::string, std::string> function_names_;

  const Placement* placement_ = nullptr;
  Names local_names_;
  std::unordered_map<const ir::Node*, std::string> identifiers_;
};

}  // namespace lanewise::emit
