#include "blocks/weights.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <ranges>

#include "blocks/decoding.h"
#include "lanewise/error.h"
#include "runtime/backend.h"

namespace lanewise {
namespace blocks {
namespace {

NamedArrays copied_to(Device device, NamedArrays arrays) {
  for (Array& array : std::views::values(arrays)) array = array.to(device);
  return arrays;
}

bool are_bindable(const NamedArrays& arrays, const Target& target) {
  return std::ranges::all_of(std::views::values(arrays), [&](const Array& array) {
    return is_bindable(array.nbytes(), target);
  });
}

/// What is too large stays parked, for the call to refuse.
NamedArrays for_call(const NamedArrays& arrays, const Description& description) {
  const bool is_parked = arrays.begin()->second.device() != description.device;
  return is_parked && are_bindable(arrays, description.target)
             ? copied_to(description.device, arrays)
             : arrays;
}

/// Whether `given` is flat, or some of its leading axes make the first of `wanted`. That tells a
/// packed tensor from a transposed one.
bool starts_alike(const Array::Shape& given, const Array::Shape& wanted) {
  std::int64_t leading = 1;
  return given.size() < 2 || wanted.size() < 2 ||
         std::ranges::any_of(given, [&](auto extent) { return (leading *= extent) == wanted[0]; });
}

/// `given` as the stored tensor `wanted`. Integers may hold integers of any width, and the bits of
/// floats that NumPy lacks.
Array fitted(const Array& given, const Tensor& wanted, const std::string& what) {
  const DType type = wanted.dtype();
  Array::Shape shape;
  for (const Expr& extent : wanted.shape()) shape.push_back(*ir::as_int(extent));
  if (type.is_vector()) shape.push_back(type.lanes());
  const std::size_t bytes = runtime::byte_count(type.bits(), shape);
  const DType held = given.dtype();
  const bool has_wrong_type = held != type.element() && given.shape() == shape;
  if (given.nbytes() != bytes && !has_wrong_type) {
    throw ArgumentError(fmt::format(
        "{} takes {} bytes, not {}. Check the format, and that the shape is (rows, columns).", what,
        bytes, given.nbytes()));
  }
  const bool holds_bits =
      given.nbytes() == bytes && held.is_integer() && (type.is_integer() || held == DType("uint8"));
  if ((held != type.element() && !holds_bits) || !starts_alike(given.shape(), shape)) {
    throw ArgumentError(fmt::format(
        "{} is {} of shape {}, or its bytes; not {} of shape {}. Check the format, and pass the "
        "array as a checkpoint holds it.",
        what, type.element().name(), runtime::shape_text(shape), given.dtype(),
        runtime::shape_text(given.shape())));
  }
  return given.view({type.element().name(), type.bits()}, shape);
}

NamedArrays fitted(NamedArrays arrays, Format& format, const Array::Shape& shape) {
  const Shape extents(shape.begin(), shape.end());
  const TensorFormat& declared = format.record->declared;
  // This refuses a shape that is no tensor's.
  placeholder(extents, ir::float32(), "the matrix");
  if (declared.detect && !shape.empty()) {
    const std::int64_t rows =
        std::accumulate(shape.begin(), shape.end() - 1, std::int64_t{1}, std::multiplies());
    FormatOptions detected = declared.detect(arrays, rows, shape.back());
    std::erase_if(detected, [&](const auto& it) { return !declared.options.contains(it.first); });
    format.given.merge(detected);
  }
  const Tensor weights = define_decoding(format, extents, "the matrix", false);
  const NamedTensors& storage = ir::decoding_of(weights)->storage;
  std::erase_if(arrays, [&](const auto& entry) {
    return declared.options.contains(entry.first) && !storage.contains(entry.first);
  });
  if (!std::ranges::equal(std::views::keys(arrays), std::views::keys(storage))) {
    throw ArgumentError(fmt::format(
        "quantized: {} takes the arrays {}, by name; not {}.", format.name(),
        fmt::join(std::views::keys(storage), ", "),
        arrays.empty()           ? "none"
        : arrays.contains(kData) ? "plain bytes"
                                 : fmt::to_string(fmt::join(std::views::keys(arrays), ", "))));
  }
  for (auto& [name, array] : arrays) {
    const int elements = format.record->elements;
    if (elements > 0 && name == kData && array.shape().size() == 2) {
      // Bytes may come with one block in each row.
      const std::int64_t count = *ir::as_int(storage.at(name).shape()[0]) * shape.back() / elements;
      if (array.shape()[0] == count) array = array.view(array.type(), {array.size()});
    }
    array = fitted(array, storage.at(name),
                   fmt::format("quantized: {}{} of shape {}", name == kData ? "" : name + " of ",
                               format.name(), runtime::shape_text(shape)));
  }
  return arrays;
}

}  // namespace

std::int64_t Description::rows() const {
  return std::accumulate(shape.begin(), shape.end() - 1, std::int64_t{1}, std::multiplies());
}

NamedArrays Weights::arrays() const {
  const std::scoped_lock lock(mutex_);
  return arrays_;
}

std::vector<Array> Weights::lend() {
  const std::scoped_lock lock(mutex_);
  if (!is_lent_) arrays_ = for_call(arrays_, description_);
  is_lent_ = true;
  const auto arrays = std::views::values(arrays_);
  return {arrays.begin(), arrays.end()};
}

Quantized Weights::borrow() const {
  return Quantized(std::make_shared<Weights>(description_, arrays()));
}

void Weights::park() {
  const std::scoped_lock lock(mutex_);
  if (is_lent_ || arrays_.begin()->second.device().is_host()) return;
  arrays_ = copied_to(Device::host(), arrays_);
}

// A declaration may wait for an interpreter's lock, so `make` runs outside ours.

Quantized Weights::repacked(const std::string& packing, const std::function<Quantized()>& make) {
  std::unique_lock lock(mutex_);
  if (auto earlier = repacked_[packing].lock()) return Quantized(std::move(earlier));
  lock.unlock();
  Quantized made = make();
  lock.lock();
  if (auto meanwhile = repacked_[packing].lock()) return Quantized(std::move(meanwhile));
  repacked_[packing] = made.weights().weak_from_this();
  return made;
}

const std::any& Weights::remembered_any(const std::string& key,
                                        const std::function<std::any()>& make) {
  std::unique_lock lock(mutex_);
  if (const auto found = remembered_.find(key); found != remembered_.end()) return found->second;
  lock.unlock();
  std::any made = make();
  lock.lock();
  return remembered_.try_emplace(key, std::move(made)).first->second;
}

Device device_of(const Target& target) {
  return target.device() ? *target.device() : Device(target.kind());
}

bool is_bindable(std::size_t bytes, const Target& target) {
  const runtime::Capabilities& limits = target.capabilities();
  return limits.api == runtime::Api::Reference ||
         std::cmp_less_equal(runtime::padded_size(bytes, limits), limits.limits.buffer_bytes);
}

Quantized adopt(const NamedArrays& arrays, const std::string& format, const Array::Shape& shape,
                const Target& target) {
  try {
    Format found = find_format(format);
    NamedArrays stored = fitted(arrays, found, shape);
    return Quantized(std::make_shared<Weights>(
        Description{found.name(), shape, target, device_of(target), ""}, std::move(stored)));
  } catch (const DefinitionError& error) {
    throw ArgumentError(error.what());
  }
}

}  // namespace blocks

const std::string& Quantized::format() const { return weights_->description().format; }
const Array::Shape& Quantized::shape() const { return weights_->description().shape; }
Device Quantized::device() const { return weights_->description().device; }
bool Quantized::repacked() const { return !weights_->description().packing.empty(); }

std::size_t Quantized::nbytes() const {
  std::size_t bytes = 0;
  for (const auto& [name, array] : weights_->arrays()) bytes += array.nbytes();
  return bytes;
}

std::map<std::string, Array> Quantized::arrays() const {
  return blocks::copied_to(Device::host(), weights_->arrays());
}

std::vector<std::byte> Quantized::tobytes() const {
  const NamedArrays stored = weights_->arrays();
  if (stored.size() == 1) return stored.begin()->second.tobytes();
  throw ArgumentError(fmt::format("These weights are several tensors: {}. Take them from arrays().",
                                  fmt::join(std::views::keys(stored), ", ")));
}

Quantized quantized(std::span<const std::byte> bytes, const std::string& format,
                    const Array::Shape& shape, const Target& target) {
  const Array data = Array::wrap(const_cast<std::byte*>(bytes.data()), "uint8", {std::ssize(bytes)},
                                 Device::host());
  return quantized(NamedArrays{{blocks::kData, data}}, format, shape, target);
}

Quantized quantized(const std::map<std::string, Array>& arrays, const std::string& format,
                    const Array::Shape& shape, const Target& target) {
  const Quantized given = blocks::adopt(arrays, format, shape, target);
  const NamedArrays stored = given.weights().arrays();
  const Device home = blocks::are_bindable(stored, target) ? given.device() : Device::host();
  return Quantized(std::make_shared<blocks::Weights>(given.weights().description(),
                                                     blocks::copied_to(home, stored)));
}

}  // namespace lanewise
