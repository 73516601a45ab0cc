#include "api/model.h"

#include "api/fixed_sizes.h"
#include "api/load.h"
#include "api/sizes.h"
#include "base/machine.h"
#include "kernels/copy.h"
#include "runtime/executable.h"
#include "runtime/inputs.h"

namespace lamina {
namespace {

constexpr int kMaxThreads = 1024;

int thread_count(const Options& options) {
  if (options.threads < 0 || options.threads > kMaxThreads) {
    fail<InputError>("threads must be between 1 and {}, not {}", kMaxThreads, options.threads);
  }
  return options.threads > 0 ? options.threads : usable_cpus();
}

const Options& checked(const Options& options) {
  if (options.cache_capacity < 0) fail<InputError>("the cache capacity cannot be {}", options.cache_capacity);
  if (options.memory_budget.value_or(0) < 0)
    fail<InputError>("the memory budget cannot be {}", *options.memory_budget);
  return options;
}

TensorInfo describe(const std::string& name, const Type& type) {
  TensorInfo info{name, type.dtype, std::nullopt, type.sequence != nullptr, type.present.has_value()};
  if (!type.shape) return info;
  info.shape.emplace();
  for (const Expr dim : *type.shape)
    info.shape->push_back(dim.is_constant() ? Dim(dim.value()) : Dim(sym::to_string(dim)));
  return info;
}

std::vector<std::string> names_of(const std::vector<TensorInfo>& infos) {
  std::vector<std::string> names;
  names.reserve(infos.size());
  for (const TensorInfo& info : infos) names.push_back(info.name);
  return names;
}

size_t index_of(const std::vector<TensorInfo>& infos, const std::string& name, std::string_view what) {
  for (size_t index = 0; index < infos.size(); ++index) {
    if (infos[index].name == name) return index;
  }
  fail<InputError>("the model has no {} named '{}'; {}", what, name,
                   api::list_of_names(names_of(infos), text("{}s", what)));
}

/// A dynamic node may hand back an input, a weight, or one tensor twice.
Tensor owned(Tensor tensor) {
  if (tensor.owner().use_count() == 1) return tensor;
  Tensor copy(tensor.dtype(), tensor.shape());
  kernels::copy_box(view_of(tensor), view_of(copy), whole_box(tensor.shape()));
  return copy;
}

}  // namespace

Model::Impl::Impl(const Source& source, const Options& options)
    : origin(source),
      load_options(options),
      file(api::read_source(source)),
      engine(thread_count(options), checked(options)),
      executable(api::load_graph(file, source, options), api::dim_bounds(options), engine,
                 runtime::Executable::Role::model) {
  const compile::Program& program = executable.program();
  for (size_t index = 0; index < program.signature.inputs.size(); ++index) {
    const auto fixed = [&](Expr dim) {
      const sym::Range range = sym::range_of(dim);
      return range.min == range.max ? range.min : dim;
    };
    inputs.push_back(describe(program.signature.inputs[index].name,
                              map_expressions(program.signature.types[index], fixed)));
  }
  for (const compile::Program::Output& output : program.outputs)
    outputs.push_back(describe(output.name, output.type));
}

std::vector<Data> Model::Impl::arguments(const Feeds& feeds, const RunOptions& options) const {
  std::vector<Data> result(inputs.size());
  for (const auto& [name, items] : options.sequences) {
    auto sequence = std::make_shared<std::vector<Tensor>>();
    for (const Tensor& item : items) sequence->push_back(kernels::contiguous(item));
    result[index_of(inputs, name, "input")].sequence = std::move(sequence);
  }
  std::vector<std::string> missing;
  size_t used = 0;
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (const auto found = feeds.find(inputs[index].name); found != feeds.end()) {
      result[index].tensor = found->second;
      ++used;
    } else if (result[index].empty() && !inputs[index].is_optional) {
      missing.push_back(inputs[index].name);
    }
  }
  if (used != feeds.size()) {
    for (const auto& feed : feeds) index_of(inputs, feed.first, "input");
  }
  if (!missing.empty()) {
    fail<InputError>("{} '{}' {} missing; {}", missing.size() == 1 ? "input" : "inputs",
                     join(missing, "', '"), missing.size() == 1 ? "is" : "are",
                     text("the model takes '{}'", join(names_of(inputs), "', '")));
  }
  return result;
}

std::vector<runtime::OutputWish> Model::Impl::wishes(const Regions& regions) const {
  std::vector<runtime::OutputWish> result(regions.empty() ? 0 : outputs.size(), {.wanted = false});
  for (const auto& [name, slices] : regions) result[index_of(outputs, name, "output")] = {true, slices};
  return result;
}

void Model::Impl::add_targets(const Feeds& feeds, const RunOptions& options,
                              std::vector<runtime::OutputWish>& result) const {
  for (const auto& [name, target] : options.out) {
    result.resize(outputs.size());
    runtime::OutputWish& wish = result[index_of(outputs, name, "output")];
    wish.wanted = true;
    wish.target = target;
    for (const auto& [input, tensor] : feeds) {
      if (runtime::may_overlap(target, tensor))
        fail<InputError>("the array given for output '{}' overlaps input '{}'", name, input);
    }
    for (const auto& [other, tensor] : options.out) {
      if (other != name && tensor.data() == target.data() && tensor.size() != 0)
        fail<InputError>("outputs '{}' and '{}' are given the same array", name, other);
    }
  }
}

std::string_view version() { return LAMINA_VERSION; }

Model Model::load(const Source& source, const Options& options) try {
  auto impl = std::make_shared<Impl>(source, options);
  // The usual compilation failed, and the cautious one may only have put the failure off until a call.
  if (impl->executable.program().is_cautious) api::blame_fixed_sizes(source, options);
  return Model(std::move(impl));
} catch (const ModelError&) {
  api::blame_fixed_sizes(source, options);
  throw;
}

const std::vector<TensorInfo>& Model::inputs() const { return impl_->inputs; }
const std::vector<TensorInfo>& Model::outputs() const { return impl_->outputs; }
CacheInfo Model::cache_info() const { return impl_->engine.cache.info(); }

void Model::trim() const {
  impl_->engine.arenas.trim();
  impl_->engine.cache.clear();
}

std::vector<NamedTensor> Model::run(const Feeds& feeds, const RunOptions& options) const {
  if (!impl_->engine.reads_weights)
    fail<InputError>("the model was loaded without its weights, so it cannot run");
  std::vector<runtime::OutputWish> wishes = impl_->wishes(options.regions);
  impl_->add_targets(feeds, options, wishes);
  const runtime::Progress progress = options.progress;
  std::vector<Data> results = impl_->executable.run(impl_->arguments(feeds, options), wishes,
                                                    {.progress = options.progress ? &progress : nullptr});
  std::vector<NamedTensor> named;
  named.reserve(results.size());
  for (size_t index = 0; index < results.size(); ++index) {
    if (!wishes.empty() && !wishes[index].wanted) continue;
    NamedTensor& output = named.emplace_back(NamedTensor{impl_->outputs[index].name});
    const bool is_callers = !wishes.empty() && wishes[index].target;
    if (results[index].tensor)
      output.tensor = is_callers ? wishes[index].target : owned(std::move(results[index].tensor));
    if (!results[index].sequence) continue;
    output.sequence.emplace();
    for (const Tensor& item : *results[index].sequence) output.sequence->push_back(owned(item));
  }
  return named;
}

std::map<std::string, std::vector<int64_t>> Model::output_shapes(const Feeds& feeds,
                                                                 const Regions& regions) const {
  const compile::Program& program = impl_->executable.program();
  const std::vector<Data> arguments = impl_->arguments(feeds, {});
  std::vector<int64_t> symbols(program.symbols->size(), sym::Tape::kInvalid);
  for (size_t index = 0; index < arguments.size(); ++index)
    runtime::bind_input(program, index, arguments[index], symbols);
  std::map<std::string, std::vector<int64_t>> shapes;
  for (const report::Port& port : api::output_ports(program, symbols, impl_->wishes(regions))) {
    if (port.shape) shapes[port.name] = to_vector(extents(port.region));
  }
  return shapes;
}

}  // namespace lamina
