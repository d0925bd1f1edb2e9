#include "emit/spirv/assembler.h"

#include <cstring>
#include <utility>

#include "ir/type.h"

namespace lanewise::emit {
namespace {

constexpr std::uint32_t kVersion = 0x00010300;

Words joined(Words front, const Words& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

}  // namespace

Words with_text(Words before, std::string_view text, const Words& after) {
  const std::size_t start = before.size();
  before.resize(start + text.size() / 4 + 1);
  std::memcpy(&before[start], text.data(), text.size());
  return joined(std::move(before), after);
}

Assembler::Assembler(spv::MemoryModel model) {
  require(spv::Capability::Shader);
  if (model == spv::MemoryModel::Vulkan) {
    require(spv::Capability::VulkanMemoryModel);
    require("SPV_KHR_vulkan_memory_model");
  }
  add(Section::MemoryModel, spv::Op::OpMemoryModel,
      {word(spv::AddressingModel::Logical), word(model)});
}

void Assembler::add(Section section, spv::Op op, const Words& operands) {
  Words& words = sections_[word(section)];
  words.push_back(word(operands.size() + 1) << spv::WordCountShift | word(op));
  words.insert(words.end(), operands.begin(), operands.end());
}

Id Assembler::value(spv::Op op, Id type, Words operands) {
  const Id result = new_id();
  operands.insert(operands.begin(), {type, result});
  statement(op, operands);
  return result;
}

Id Assembler::glsl(std::uint32_t number, DType type, Words operands) {
  if (glsl_ == 0) {
    glsl_ = new_id();
    add(Section::Imports, spv::Op::OpExtInstImport, with_text({glsl_}, "GLSL.std.450"));
  }
  operands.insert(operands.begin(), {glsl_, number});
  return value(spv::Op::OpExtInst, type, std::move(operands));
}

Words Assembler::coherently(Words operands, bool writes) {
  using enum spv::MemoryAccessMask;
  if (!has_vulkan_model()) return operands;
  const auto mask = (writes ? MakePointerAvailable : MakePointerVisible) | NonPrivatePointer;
  return joined(std::move(operands), {word(mask), unsigned_constant(word(spv::Scope::Workgroup))});
}

void Assembler::require(spv::Capability capability) {
  if (required_.insert({word(spv::Op::OpCapability), word(capability)}).second) {
    add(Section::Capabilities, spv::Op::OpCapability, {word(capability)});
  }
}

void Assembler::require(const std::string& extension) {
  if (required_.insert(with_text({word(spv::Op::OpExtension)}, extension)).second) {
    add(Section::Extensions, spv::Op::OpExtension, with_text({}, extension));
  }
}

bool Assembler::needs(spv::Capability capability) const {
  return required_.contains({word(spv::Op::OpCapability), word(capability)});
}

void Assembler::name(Id id, std::string_view text) {
  add(Section::Names, spv::Op::OpName, with_text({id}, text));
}

void Assembler::decorate(Id id, spv::Decoration decoration, Words operands) {
  operands.insert(operands.begin(), {id, word(decoration)});
  add(Section::Decorations, spv::Op::OpDecorate, operands);
}

Id Assembler::shared_type(spv::Op op, const Words& operands) {
  Id& id = declared_[joined({word(op)}, operands)];
  if (id == 0) {
    id = new_id();
    add(Section::Declarations, op, joined({id}, operands));
  }
  return id;
}

Id Assembler::type_of(DType type) {
  if (type.is_vector()) {
    return shared_type(spv::Op::OpTypeVector, {type_of(type.element()), word(type.lanes())});
  }
  if (type.is_bool()) return shared_type(spv::Op::OpTypeBool, {});
  const std::uint32_t bits = word(type.bits());
  if (bits == 64) require(type.is_float() ? spv::Capability::Float64 : spv::Capability::Int64);
  if (bits == 16) require(spv::Capability::StorageBuffer16BitAccess);
  if (bits == 8) {
    require(spv::Capability::StorageBuffer8BitAccess);
    require("SPV_KHR_8bit_storage");
  }
  return type.is_float() ? shared_type(spv::Op::OpTypeFloat, {bits})
                         : shared_type(spv::Op::OpTypeInt, {bits, word(type.is_signed_integer())});
}

Id Assembler::pointer_to(Id type, spv::StorageClass storage) {
  return shared_type(spv::Op::OpTypePointer, {word(storage), type});
}

Id Assembler::block_of(const Words& members) {
  const Id block = new_id();
  add(Section::Declarations, spv::Op::OpTypeStruct, joined({block}, members));
  decorate(block, spv::Decoration::Block);
  for (std::uint32_t member = 0; member < members.size(); ++member) {
    add(Section::Decorations, spv::Op::OpMemberDecorate,
        {block, member, word(spv::Decoration::Offset), 4 * member});
  }
  return block;
}

Id Assembler::buffer_of(DType element) {
  const Id unit = type_of(element);
  Id& array = runtime_arrays_[unit];
  if (array == 0) {
    array = shared_type(spv::Op::OpTypeRuntimeArray, {unit});
    decorate(array, spv::Decoration::ArrayStride, {word(element.total_bits() / 8)});
  }
  // NVIDIA's driver 580 takes one variable's NonWritable for that of all others of its type, and
  // then lets their loads miss the thread's own stores. So no two buffers share a type.
  const Id block = block_of({array});
  name(block, element.name() + "_buffer");
  return block;
}

Id Assembler::shared_constant(spv::Op op, Id type, const Words& operands) {
  Id& id = declared_[joined({word(op), type}, operands)];
  if (id == 0) {
    id = new_id();
    add(Section::Declarations, op, joined({type, id}, operands));
  }
  return id;
}

Id Assembler::constant(DType type, std::uint64_t bits) {
  if (type.is_bool()) {
    return shared_constant(bits != 0 ? spv::Op::OpConstantTrue : spv::Op::OpConstantFalse,
                           type_of(type), {});
  }
  Words words = {word(bits)};
  if (type.bits() == 64) words.push_back(word(bits >> 32));
  return shared_constant(spv::Op::OpConstant, type_of(type), words);
}

Id Assembler::unsigned_constant(std::uint32_t value) { return constant(ir::uint32(), value); }

Id Assembler::zero(Id type) { return shared_constant(spv::Op::OpConstantNull, type, {}); }

Id Assembler::variable(Id type, spv::StorageClass storage) {
  const Id pointer = pointer_to(type, storage);
  const Id id = new_id();
  add(Section::Declarations, spv::Op::OpVariable, {pointer, id, word(storage)});
  return id;
}

std::string Assembler::bytes() const {
  Words words = {spv::MagicNumber, kVersion, 0, next_id_, 0};
  for (const Words& section : sections_) words = joined(std::move(words), section);
  return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(words[0])};
}

}  // namespace lanewise::emit
