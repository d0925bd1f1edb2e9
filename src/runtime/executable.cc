#include "runtime/executable.h"

#include <fmt/format.h>

#include <algorithm>

#include "lanewise/error.h"
#include "runtime/backend.h"
#include "runtime/fit.h"

namespace lanewise::runtime {
namespace {

/// One call's launches and memory. All that can be refused is refused by the constructor, and all
/// memory is allocated before the first launch, so that a failure leaves the arguments as they
/// were.
class Run {
 public:
  Run(const Plan& plan, const Call& call, Device device, Stream stream)
      : plan_(plan),
        call_(call),
        backend_(device.backend()),
        stream_(stream),
        variant_(choose_variant(plan, call.symbols)),
        places_(plan.signature.arguments.size() + plan.workspaces.size()) {
    dispatches_.reserve(launches().size());
    for (std::size_t i = 0; i < launches().size(); ++i) add_dispatch(i);
    for (std::size_t i = 0; i < places_.size(); ++i) {
      if (places_[i].bound) measure(i);
    }
  }

  std::size_t variant() const { return variant_; }

  /// The call has all its arguments by now.
  void launch(const std::shared_ptr<Program>& program) {
    for (std::size_t i = 0; i < places_.size(); ++i) {
      if (places_[i].bound) place(i);
    }
    for (Dispatch& dispatch : dispatches_) {
      const std::vector<Binding>& bindings = launches()[dispatch.launch].bindings;
      dispatch.buffers.reserve(bindings.size());
      for (const Binding& binding : bindings) {
        dispatch.buffers.push_back(places_[binding.slot].buffer);
      }
      backend_.launch(program, dispatch, stream_);
    }
    for (std::size_t i = 0; i < call_.arguments.size(); ++i) {
      if (places_[i].temporary && places_[i].written) copy_out(i);
    }
  }

 private:
  /// Where the launches find one slot.
  struct Place {
    bool bound = false;
    bool written = false;
    int alignment = 1;
    std::size_t bytes = 0;
    Buffer* buffer = nullptr;
    std::shared_ptr<Buffer> temporary;
  };

  const std::vector<Launch>& launches() const { return plan_.variants[variant_].launches; }

  const Slot& slot(std::size_t position) const {
    const std::vector<Slot>& arguments = plan_.signature.arguments;
    return position < arguments.size() ? arguments[position]
                                       : plan_.workspaces[position - arguments.size()];
  }

  void add_dispatch(std::size_t position) {
    const Launch& launch = launches()[position];
    std::array<std::int64_t, 3> grid{};
    std::ranges::transform(launch.grid, grid.begin(),
                           [&](const Formula& extent) { return evaluate(extent, call_.symbols); });
    if (std::ranges::min(grid) <= 0) return;
    const Limits& limits = backend_.capabilities().limits;
    if (grid[0] > limits.grid_x || std::max(grid[1], grid[2]) > limits.grid_yz) {
      throw ArgumentError(fmt::format(
          "These arguments need a grid of {} blocks, and the device allows ({}, {}, {}). Pass "
          "smaller arrays.",
          shape_text(grid), limits.grid_x, limits.grid_yz, limits.grid_yz));
    }
    Dispatch& dispatch = dispatches_.emplace_back();
    dispatch.variant = variant_;
    dispatch.launch = position;
    std::ranges::copy(grid, dispatch.grid.begin());
    dispatch.words.reserve(launch.words.size());
    for (const Word& word : launch.words) {
      const auto value = static_cast<std::uint64_t>(evaluate(word.value, call_.symbols));
      dispatch.words.push_back(static_cast<std::uint32_t>(value >> (32 * word.word)));
    }
    for (const TensorMap& map : launch.maps) {
      std::vector<std::int64_t>& shape = dispatch.map_shapes.emplace_back();
      for (const Formula& extent : map.shape) shape.push_back(evaluate(extent, call_.symbols));
    }
    for (const Binding& binding : launch.bindings) {
      Place& place = places_.at(binding.slot);
      place.bound = true;
      place.written = place.written || binding.written;
      place.alignment = std::max(place.alignment, binding.alignment);
    }
  }

  void measure(std::size_t position) {
    const Slot& measured = slot(position);
    const std::size_t bytes = position < call_.arguments.size()
                                  ? call_.array(position).nbytes()
                                  : byte_count(measured.bits, shape_of(measured, call_.symbols));
    const Capabilities& device = backend_.capabilities();
    const std::int64_t limit =
        std::min(plan_.capabilities.limits.buffer_bytes, device.limits.buffer_bytes);
    if (padded_size(bytes, device) > static_cast<std::size_t>(limit)) {
      throw ArgumentError(
          fmt::format("{} takes {} bytes, and the target binds at most {} (its limit "
                      "buffer_bytes). Split the work over several calls.",
                      measured.name, bytes, limit));
    }
    places_[position].bytes = bytes;
  }

  /// Whether the API would refuse this argument, because another is written in the same buffer.
  bool is_forbidden_alias(std::size_t position) const {
    if (backend_.binds_aliases()) return false;
    for (std::size_t other = 0; other < call_.arguments.size(); ++other) {
      if (other != position && places_[other].written &&
          &call_.array(other).buffer() == &call_.array(position).buffer()) {
        return true;
      }
    }
    return false;
  }

  void place(std::size_t position) {
    Place& place = places_[position];
    const bool is_argument = position < call_.arguments.size();
    if (is_argument) {
      const Array& array = call_.array(position);
      if (!array.device().is_host() && array.buffer().address() % place.alignment == 0 &&
          !is_forbidden_alias(position)) {
        place.buffer = &array.buffer();
        return;
      }
    }
    place.temporary = backend_.allocate(place.bytes, stream_);
    place.buffer = place.temporary.get();
    if (is_argument) {
      copy_in(position);
    } else if (slot(position).access == Access::PartialWrite) {
      backend_.zero(*place.buffer, 0, stream_);
    }
  }

  void copy_in(std::size_t position) {
    const Array& array = call_.array(position);
    const bool every_bit_is_written =
        slot(position).access == Access::Write && array.size() * array.type().bits % 8 == 0;
    if (array.nbytes() == 0 || every_bit_is_written) return;
    if (array.device().is_host()) {
      backend_.upload(*places_[position].buffer, host_bytes(array), stream_);
    } else {
      backend_.copy(array.buffer(), *places_[position].buffer, stream_);
    }
  }

  void copy_out(std::size_t position) {
    const Array& array = call_.array(position);
    if (array.nbytes() == 0) return;
    if (array.device().is_host()) {
      backend_.download(*places_[position].buffer, host_bytes(array));
    } else {
      backend_.copy(*places_[position].buffer, array.buffer(), stream_);
    }
  }

  static std::span<std::byte> host_bytes(const Array& array) {
    return {static_cast<std::byte*>(array.data()), array.nbytes()};
  }

  const Plan& plan_;
  const Call& call_;
  Backend& backend_;
  Stream stream_;
  std::size_t variant_;
  /// Arguments first, then workspaces.
  std::vector<Place> places_;
  std::vector<Dispatch> dispatches_;
};

}  // namespace

const Capabilities& capabilities_of(Device device) { return device.backend().capabilities(); }

Executable::Executable(Plan plan, std::optional<Device> device)
    : plan_(std::make_shared<const Plan>(std::move(plan))), device_(device) {}

Executable::~Executable() = default;

std::vector<Argument> Executable::run(std::vector<Argument> arguments, Stream stream,
                                      const Allocator& allocator) const {
  Call call = bind(plan_->signature, std::move(arguments));
  const Device device = device_for(call);
  Run run(*plan_, call, device, stream);
  const std::shared_ptr<Program> program = program_on(device);
  program->prepare(run.variant());
  allocate_outputs(plan_->signature, call, call.first_device(device), stream, allocator);
  run.launch(program);
  return std::move(call.arguments);
}

Device Executable::device_for(const Call& call) const {
  const std::string_view kind = name_of(plan_->capabilities.api);
  for (std::size_t i = 0; i < call.arguments.size(); ++i) {
    const auto* array = std::get_if<Array>(&call.arguments[i]);
    if (array == nullptr || array->device().is_host()) continue;
    if (array->device().kind() == kind) return array->device();
    throw ArgumentError(fmt::format(
        "The argument {0} is on {1}, and this kernel was built for {2}. Copy the array to a {2} "
        "device, or build the kernel for {3}.",
        plan_->signature.arguments[i].name, array->device().label(), kind, array->device().kind()));
  }
  return device_ ? *device_ : Device(kind);
}

std::shared_ptr<Program> Executable::program_on(Device device) const {
  const std::lock_guard lock(mutex_);
  for (const auto& [loaded_on, program] : programs_) {
    if (loaded_on == device) return program;
  }
  check_fit(*plan_, device);
  const std::shared_ptr<Program> program(device.backend().load(*plan_).release(),
                                         [plan = plan_](Program* last) { delete last; });
  return programs_.emplace_back(device, program).second;
}

}  // namespace lanewise::runtime
