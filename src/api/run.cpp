// Model::run, as the two phases of the C interface.

#include <cstdlib>
#include <utility>

#include "api/model.h"
#include "api/profile.h"
#include "api/sizes.h"
#include "api/stop_check.h"
#include "base/out_of_memory.h"
#include "formats/selection.h"
#include "kernels/copy.h"
#include "runtime/prepared_call.h"

namespace lamina {
namespace {

using runtime::PreparedCall;

/// A dynamic node may hand back an input, a weight, a view, or one tensor twice.
Tensor owned(Tensor tensor) {
  if (tensor.owner().use_count() == 1 && tensor.is_row_major()) return tensor;
  Tensor copy(tensor.dtype(), tensor.shape());
  kernels::copy_box(view_of(tensor), view_of(copy), whole_box(tensor.shape()));
  return copy;
}

/// By output: the caller's storage, or null.
SmallVector<const Tensor*, 8> targets_of(const api::LoadedModel& model, const Feeds& feeds,
                                         const RunOptions& options) {
  SmallVector<const Tensor*, 8> targets(model.outputs.size(), nullptr);
  for (const auto& [name, target] : options.out) {
    if (std::exchange(targets[model.output_index(name)], &target) != nullptr)
      fail<InputError>("output '{}' is given two arrays", name);
    for (const auto& [input, tensor] : feeds) {
      if (runtime::may_overlap(target, tensor))
        fail<InputError>("the array given for output '{}' overlaps input '{}'", name, input);
    }
    for (const auto& [other, tensor] : options.out) {
      if (other != name && tensor.data() == target.data() && tensor.size() != 0)
        fail<InputError>("outputs '{}' and '{}' are given the same array", name, other);
    }
  }
  return targets;
}

/// The description of a call, and its inputs' addresses. It refers to the arguments and the targets.
class Description {
 public:
  Description(const api::LoadedModel& model, std::span<const Data> arguments,
              std::span<const Tensor* const> targets, const RunOptions& options)
      : outputs_(targets.size(), lamina_output{.is_skipped = options.regions.empty() ? 0 : 1}) {
    for (const Data& argument : arguments) {
      for (const Tensor& tensor : tensors_in(argument)) {
        tensors_.push_back(runtime::describe(tensor));
        addresses.push_back(tensor.data());
      }
    }
    const lamina_tensor* next = tensors_.data();
    for (const Data& argument : arguments) {
      const int kind = argument.sequence ? LAMINA_TENSOR_LIST
                       : argument.tensor ? LAMINA_TENSOR
                                         : LAMINA_ABSENT;
      inputs_.push_back({kind, 0, std::ssize(tensors_in(argument)), next, argument.tensor.data()});
      next += inputs_.back().count;
    }

    regions_.reserve(options.regions.size());
    for (const auto& [name, slices] : options.regions) {
      std::vector<lamina_slice>& region = regions_.emplace_back();
      for (const Slice slice : slices) region.push_back({slice.begin, slice.end});
      outputs_[model.output_index(name)] = {0, static_cast<std::int32_t>(region.size()), region.data()};
    }
    for (size_t index = 0; index < targets.size(); ++index) {
      if (targets[index] == nullptr) continue;
      outputs_[index].is_skipped = 0;
      // An array of another rank is refused later, when the result's shape can be named.
      const auto& shape = model.outputs[index].shape;
      if (!shape || shape->size() != targets[index]->shape().size()) continue;
      outputs_[index].stride_count = static_cast<std::int32_t>(targets[index]->strides().size());
      outputs_[index].strides = targets[index]->strides().data();
    }
    call = {inputs_.size(),  inputs_.data(), outputs_.size(),
            outputs_.data(), options.rank,   options.world_size};
  }

  lamina_call call;
  SmallVector<const void*, 8> addresses;

 private:
  static std::span<const Tensor> tensors_in(const Data& data) {
    return data.sequence ? std::span<const Tensor>(*data.sequence) : std::span(&data.tensor, 1);
  }

  SmallVector<lamina_tensor, 8> tensors_;
  SmallVector<lamina_input, 8> inputs_;
  SmallVector<lamina_output, 8> outputs_;
  std::vector<std::vector<lamina_slice>> regions_;
};

/// An argument that holds only a region of its input.
struct Part {
  size_t input;
  Box box;
};

/// Makes each argument that holds only its region stand for the whole input.
std::vector<Part> place_parts(const Model& model, const runtime::Executable& executable,
                              const RunOptions& options, std::span<Data> arguments) {
  const compile::Program& program = executable.program();
  const DimValues& dims = *options.dims;
  Regions wanted = options.regions;
  for (const auto& target : options.out) {
    const auto is_same = [&](const auto& region) {
      return find_tensor(model.outputs(), region.first) == find_tensor(model.outputs(), target.first);
    };
    if (!wanted.empty() && std::ranges::none_of(wanted, is_same)) wanted.try_emplace(target.first);
  }
  const Regions computed = model.output_regions(dims, options.rank, options.world_size, wanted);
  const std::vector<report::Port> wholes = api::input_ports(program, api::Sizes(program, dims).symbols());
  // Where sizes depend on data, even a rank without a share reads its inputs.
  const bool reads_nothing = computed.empty() && executable.follows_from_shapes();
  const Regions needed = reads_nothing ? Regions() : model.input_regions(computed, dims);
  std::vector<Part> parts;
  for (size_t index = 0; index < arguments.size(); ++index) {
    Tensor& part = arguments[index].tensor;
    const report::Port& whole = wholes[index];
    if (!part || !whole.shape || part.shape() == to_vector(*whole.shape)) continue;
    const Box box = reads_nothing ? Box(whole.shape->size())
                                  : runtime::resolve_region(whole.name, needed.at(whole.name), *whole.shape);
    if (part.shape() != to_vector(extents(box))) {
      fail<InputError>(
          "input '{}' has shape {}; it must be the whole input, {}, or the region that the call needs, {}",
          whole.name, list_text(part.shape()), list_text(*whole.shape), list_text(extents(box)));
    }
    const std::byte* origin =
        runtime::offset_from(part.data(), -view_of(part).offset_of(box) * size_of(part.dtype()));
    part = Tensor::borrow(part.dtype(), to_vector(*whole.shape), origin, part.strides(), part.owner());
    parts.push_back({index, box});
  }
  return parts;
}

/// A plan for a tight budget, or for other strides, may round its boxes up further than `input_regions` does,
/// and so read elements that no result depends on. It then gets a copy of the part with zeros around it.
/// Returns the storage of that copy, to which `address` has been moved.
std::shared_ptr<void> pad_part(const Tensor& whole, BoxSpan box, const PreparedCall::Input& input,
                               const void*& address) {
  if (input.reach.empty() || contains(box, input.region)) return nullptr;
  const Interval held = runtime::reach_of(whole, box);
  const int64_t begin = held.empty() ? input.reach.begin : std::min(held.begin, input.reach.begin);
  const int64_t end = held.empty() ? input.reach.end : std::max(held.end, input.reach.end);
  // The strides must stay, so there may be wide gaps, whose pages calloc leaves untouched.
  std::shared_ptr<void> storage(std::calloc(end - begin, 1), std::free);
  if (!storage) throw std::bad_alloc();
  View padded = view_of(whole);
  padded.origin = runtime::offset_from(storage.get(), -begin);
  if (!held.empty()) kernels::copy_box(view_of(whole), padded, box);
  address = padded.origin;
  return storage;
}

std::vector<NamedTensor> run_planned(runtime::Engine& engine, const PreparedCall& call,
                                     const void* const* inputs, std::span<const Tensor* const> targets,
                                     runtime::Watchers watchers) {
  std::vector<NamedTensor> results;
  results.reserve(targets.size());
  SmallVector<void*, 8> addresses(targets.size(), nullptr);
  for (size_t index = 0; index < targets.size(); ++index) {
    const PreparedCall::Output& output = call.outputs()[index];
    if (!output.tensor) continue;
    if (targets[index] != nullptr)
      runtime::check_target(output.name, *targets[index], output.tensor.dtype(), output.tensor.shape());
    results.push_back(
        {output.name, targets[index] != nullptr
                          ? *targets[index]
                          : engine.output_blocks->make(output.tensor.dtype(), output.tensor.shape())});
    addresses[index] = results.back().tensor.data();
  }
  const runtime::Arenas::Lease arena(engine.arenas, call.arena_bytes(), engine.budget.value_or(INT64_MAX));
  call.run(inputs, addresses.data(), arena.data(), watchers);
  return results;
}

std::vector<NamedTensor> run_from_data(const PreparedCall& call, std::vector<Data> arguments,
                                       std::span<const Tensor* const> targets, runtime::Watchers watchers) {
  std::vector<Data> computed = call.run_in_stages(std::move(arguments), watchers);
  std::vector<NamedTensor> results;
  for (size_t index = 0; index < targets.size(); ++index) {
    const PreparedCall::Output& output = call.outputs()[index];
    Data& data = computed[index];
    if (!output.wish.wanted || (data.empty() && output.wish.share.rank > 0)) continue;
    NamedTensor& result = results.emplace_back(NamedTensor{output.name});
    if (targets[index] != nullptr) {
      if (!data.tensor) fail<InputError>("output '{}' is not a tensor, so it takes no array", output.name);
      runtime::check_target(output.name, *targets[index], data.tensor.dtype(), data.tensor.shape());
      result.tensor = *targets[index];
      kernels::copy_box(view_of(data.tensor), view_of(result.tensor), whole_box(result.tensor.shape()));
    } else if (data.tensor) {
      result.tensor = owned(std::move(data.tensor));
    } else if (data.sequence) {
      result.sequence.emplace();
      for (const Tensor& item : *data.sequence) result.sequence->push_back(owned(item));
    }
  }
  return results;
}

/// Spells the name of each result as these keys do.
template <class Map>
void name_as_asked(const Map& asked, std::vector<NamedTensor>& results) {
  for (const auto& entry : asked) {
    if (NamedTensor* result = formats::find_named(results, entry.first)) result->name = entry.first;
  }
}

}  // namespace

std::vector<NamedTensor> Model::run(const Feeds& feeds, const RunOptions& options) const try {
  if (!impl_->engine.reads_weights)
    fail<InputError>("the model was loaded without its weights, so it cannot run");
  if (options.world_size == 0) fail<InputError>("the world size must be at least 1");
  const api::StopCheck stop_check(options);
  if (const std::optional<Model> variant = impl_->variant_for(feeds)) return variant->run(feeds, options);
  const SmallVector<const Tensor*, 8> targets = targets_of(*impl_, feeds, options);
  std::vector<Data> arguments = impl_->arguments(feeds, options);
  for (Data& argument : arguments) {
    if (!is_aligned(argument.tensor)) argument.tensor = kernels::contiguous(argument.tensor);
  }
  const std::vector<Part> parts =
      options.dims ? place_parts(*this, impl_->executable, options, arguments) : std::vector<Part>();

  const runtime::Progress told = stop_check;
  const runtime::Watchers watchers{stop_check.is_needed() ? &told : nullptr,
                                   options.profile ? options.profile->impl_.get() : nullptr};
  Description description(*impl_, arguments, targets, options);
  const runtime::Ref<PreparedCall> call =
      runtime::prepare_model(impl_->executable, description.call, {watchers.progress, true});
  std::vector<std::shared_ptr<void>> padded;
  padded.reserve(parts.size());
  for (const Part& part : parts) {
    padded.push_back(pad_part(arguments[part.input].tensor, part.box, call->inputs()[part.input],
                              description.addresses[part.input]));
  }
  if (watchers.trace != nullptr) ++watchers.trace->calls;
  std::vector<NamedTensor> results =
      call->is_data_dependent()
          ? run_from_data(*call, std::move(arguments), targets, watchers)
          : run_planned(impl_->engine, *call, description.addresses.data(), targets, watchers);
  name_as_asked(options.regions, results);
  name_as_asked(options.out, results);
  return results;
} catch (const std::bad_alloc&) {
  throw OutOfMemory("out of memory while running the model");
}

Regions Model::output_regions(const DimValues& dims, int rank, int world_size, const Regions& regions) const {
  if (world_size == 0) fail<InputError>("the world size must be at least 1");
  const compile::Program& program = impl_->executable.program();
  const api::Sizes sizes(program, dims);
  std::vector<runtime::OutputWish> wishes = impl_->wishes(regions);
  wishes.resize(impl_->outputs.size());
  for (runtime::OutputWish& wish : wishes) wish.share = runtime::checked_share(rank, world_size);
  impl_->executable.settle_shares(sizes.symbols(), wishes);

  Regions result;
  for (const report::Port& port : api::output_ports(program, sizes.symbols(), wishes)) {
    if (!port.shape)
      fail<UnsupportedError>("the shape of output '{}' depends on data, and so does its share", port.name);
    if (const std::optional<Box> box =
            runtime::wished_box(port.name, wishes[impl_->output_index(port.name)], *port.shape))
      result[port.name] = runtime::slices_of(*box);
  }
  return result;
}

}  // namespace lamina
