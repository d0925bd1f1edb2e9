// The public face of kernels written thread by thread: control flow, collectives and extern.
#include "lanewise/builder.h"

#include <fmt/format.h>

#include <bit>

#include "define/extent.h"
#include "define/operand.h"
#include "define/recorder.h"
#include "ir/print.h"
#include "lanewise/error.h"

namespace lanewise {
namespace {

using define::Recorder;

template <typename Function>
void require_body(const Function& body, const Recorder& recorder) {
  if (body) return;
  throw DefinitionError(fmt::format("In {}, a body is missing. Pass a function.", recorder.name()));
}

/// The operand of an exchange among `width` threads, once all is in order for it.
Expr exchanged(Recorder& recorder, std::string_view step, const Operand& x, int width) {
  if (width < 1 || !std::has_single_bit(static_cast<unsigned>(width))) {
    throw DefinitionError(fmt::format("In {}, the width of {} is {}. Use a power of two.",
                                      recorder.name(), step, width));
  }
  recorder.require_all_threads(step, width);
  Expr value = x.expr();
  recorder.scopes().use(value);
  return value;
}

Expr declare_result(Recorder& recorder, DType type, const std::string& name) {
  Expr result = ir::make_value(type, name);
  recorder.scopes().declare(result, recorder.scopes().current(), true);
  return result;
}

ir::ThreadKernel record(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs,
                        const KernelBody& body, const std::string& name) {
  const auto recorder = std::make_shared<Recorder>(name);
  // Builders and buffers may outlive the body, also when it throws.
  const std::unique_ptr<Recorder, void (*)(Recorder*)> closer(recorder.get(),
                                                              [](Recorder* it) { it->close(); });
  std::vector<Buffer> buffers;
  buffers.reserve(inputs.size() + outputs.size());
  for (const Tensor& input : inputs) buffers.emplace_back(recorder, recorder->add_input(input));
  for (const Tensor& output : outputs) buffers.emplace_back(recorder, recorder->add_output(output));
  require_body(body, *recorder);
  body(Builder(recorder), buffers);
  return recorder->finish();
}

/// `siblings` give the name, shape and type of each output.
std::vector<Tensor> make_outputs(const std::vector<Tensor>& siblings, ir::ThreadKernel kernel) {
  const auto source = std::make_shared<const ir::ThreadKernel>(std::move(kernel));
  std::vector<Tensor> outputs;
  for (const Tensor& sibling : siblings) {
    const ir::Extern definition{source, static_cast<int>(outputs.size()), siblings};
    outputs.push_back(ir::make_tensor({sibling->name, sibling->shape, sibling->type, definition}));
  }
  return outputs;
}

}  // namespace

const std::string& Buffer::name() const { return recorder_->memory(position_).buffer->name; }
const std::vector<Expr>& Buffer::shape() const { return recorder_->memory(position_).shape; }
DType Buffer::dtype() const { return recorder_->memory(position_).buffer->type; }

Expr Buffer::load(const std::vector<Operand>& index, int lanes) const {
  return recorder_->load(position_, index, lanes);
}

void Buffer::store(const std::vector<Operand>& index, const Operand& value) const {
  recorder_->store(position_, index, value);
}

Expr Builder::index(const std::string& thread, const Operand& extent) const {
  return recorder_->index(thread, extent);
}

void Builder::loop(const Operand& extent, const std::function<void(const Expr&)>& body,
                   const std::string& name) const {
  require_body(body, *recorder_);
  body(begin_loop(extent, name));
  end();
}

void Builder::when(const Operand& condition, const std::function<void()>& body) const {
  require_body(body, *recorder_);
  begin_when(condition);
  body();
  end();
}

void Builder::otherwise(const std::function<void()>& body) const {
  require_body(body, *recorder_);
  begin_otherwise();
  body();
  end();
}

Expr Builder::begin_loop(const Operand& extent, const std::string& name) const {
  define::Scopes& scopes = recorder_->scopes();
  const Expr steps =
      define::make_count(extent, fmt::format("The extent of a loop in {}", recorder_->name()));
  const bool varies = scopes.use(steps);
  const Expr counter = ir::make_counter(name, steps);
  scopes.open(ir::For{counter, steps, {}}, varies);
  scopes.declare(counter, scopes.current(), varies);
  return counter.astype(ir::int32());
}

void Builder::begin_when(const Operand& condition) const {
  define::Scopes& scopes = recorder_->scopes();
  const Expr holds = condition.expr();
  if (holds->type != ir::boolean()) {
    throw DefinitionError(fmt::format(
        "In {}, the condition {} is {}, but `when` needs a scalar bool. Compare it, as in x != 0, "
        "or use where on vectors.",
        recorder_->name(), ir::print_briefly(holds), holds->type.name()));
  }
  scopes.open(ir::If{holds, {}, {}}, scopes.use(holds));
}

void Builder::begin_otherwise() const { recorder_->scopes().open_otherwise(); }
void Builder::end() const { recorder_->scopes().close(); }

Buffer Builder::shared(const Shape& shape, DType dtype, const std::string& name) const {
  return {recorder_, recorder_->add_array(ir::Space::Shared, shape, dtype, name)};
}

Buffer Builder::local(const Shape& shape, DType dtype, const std::string& name) const {
  return {recorder_, recorder_->add_array(ir::Space::Local, shape, dtype, name)};
}

void Builder::barrier() const {
  recorder_->require_all_threads("a barrier");
  recorder_->scopes().append(ir::Barrier{});
}

void Builder::atomic_add(const Buffer& buffer, const std::vector<Operand>& index,
                         const Operand& value) const {
  if (buffer.recorder_ != recorder_) {
    throw DefinitionError(
        fmt::format("{} adds to {}, which belongs to another kernel. Use one of its own buffers.",
                    recorder_->name(), buffer.name()));
  }
  recorder_->atomic_add(buffer.position_, index, value);
}

Expr Builder::sum(const Operand& x, int width) const {
  Expr value = exchanged(*recorder_, "sum", x, width);
  const DType type = value->type;
  if (type.is_bool()) {
    throw DefinitionError(
        fmt::format("In {}, sum of {}: bool has no arithmetic. To count, convert with astype.",
                    recorder_->name(), ir::print_briefly(value)));
  }
  if (width == 1) return value;
  const Expr term = type.is_float() && type.bits() < 32 ? value.astype(ir::float32()) : value;
  const Expr total = declare_result(*recorder_, term->type, "sum");
  recorder_->scopes().append(ir::AllReduce{total, ir::Op::Add, term, width});
  return total.astype(type);
}

Expr Builder::shuffle_xor(const Operand& x, int mask, int width) const {
  Expr value = exchanged(*recorder_, "shuffle_xor", x, width);
  if (mask < 0 || mask >= width) {
    throw DefinitionError(fmt::format("In {}, the mask of shuffle_xor is {}. Use 0 to {}.",
                                      recorder_->name(), mask, width - 1));
  }
  if (mask == 0) return value;
  Expr other = declare_result(*recorder_, value->type, "other");
  recorder_->scopes().append(ir::Shuffle{other, value, mask, width});
  return other;
}

Tensor extern_kernel(const Shape& shape, DType dtype, const std::vector<Tensor>& inputs,
                     const KernelBody& body, const std::string& name) {
  const std::vector<Tensor> siblings = {placeholder(shape, dtype, name)};
  return make_outputs(siblings, record(inputs, siblings, body, name)).front();
}

std::vector<Tensor> extern_kernel(const std::vector<Shape>& shapes,
                                  const std::vector<DType>& dtypes,
                                  const std::vector<Tensor>& inputs, const KernelBody& body,
                                  const std::string& name) {
  if (shapes.empty() || shapes.size() != dtypes.size()) {
    throw DefinitionError(fmt::format(
        "{} has {} shapes and {} types. Give one of each for every output, and at least one.", name,
        shapes.size(), dtypes.size()));
  }
  std::vector<Tensor> siblings;
  siblings.reserve(shapes.size());
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    siblings.push_back(placeholder(shapes[i], dtypes[i], fmt::format("{}.{}", name, i)));
  }
  return make_outputs(siblings, record(inputs, siblings, body, name));
}

}  // namespace lanewise
