#include "api/model.h"

#include "api/fixed_sizes.h"
#include "api/internals.h"
#include "api/load.h"
#include "api/sizes.h"
#include "base/lock.h"
#include "base/machine.h"
#include "base/out_of_memory.h"
#include "runtime/executable.h"
#include "runtime/inputs.h"

namespace lamina {
namespace {

constexpr int kMaxThreads = 1024;
/// Compilations for fed initializers. Each has its own packed weights.
constexpr size_t kMaxVariants = 8;

int thread_count(const Options& options) {
  if (options.threads < 0 || options.threads > kMaxThreads) {
    fail<InputError>("threads must be between 1 and {}, not {}", kMaxThreads, options.threads);
  }
  return options.threads > 0 ? options.threads : usable_cpus();
}

Dim describe(Expr dim) {
  constexpr int64_t kLongestFormula = 20'000;
  if (dim.is_constant()) return dim.value();
  return sym::printed_size(dim) > kLongestFormula ? Dim(int64_t{-1}) : Dim(sym::to_string(dim));
}

TensorInfo describe(const std::string& name, const Type& type) {
  TensorInfo info{name, type.dtype, std::nullopt, type.sequence != nullptr, type.present.has_value()};
  if (!type.shape) return info;
  info.shape.emplace();
  for (const Expr dim : *type.shape) info.shape->push_back(describe(dim));
  return info;
}

std::vector<std::string> names_of(const std::vector<TensorInfo>& infos) {
  std::vector<std::string> names;
  names.reserve(infos.size());
  for (const TensorInfo& info : infos) names.push_back(info.name);
  return names;
}

using Indices = std::unordered_map<std::string, size_t>;

Indices indices_of(const std::vector<TensorInfo>& infos) {
  Indices indices;
  for (size_t index = 0; index < infos.size(); ++index) indices.emplace(infos[index].name, index);
  return indices;
}

size_t index_of(const std::vector<TensorInfo>& infos, const Indices& indices, const std::string& name,
                std::string_view what) {
  if (const auto exact = indices.find(name); exact != indices.end()) return exact->second;
  if (const TensorInfo* found = api::find_named(infos, name)) return found - infos.data();
  fail<InputError>("the model has no {} named '{}'; {}", what, name,
                   api::list_of_names(names_of(infos), text("{}s", what)));
}

Graph noting_overridable(Graph graph, std::vector<TensorInfo>& overridable) {
  overridable = api::overridable_inputs(graph);
  return graph;
}

}  // namespace

namespace api {

std::shared_ptr<runtime::Engine> make_engine(const Options& options) {
  if (options.cache_capacity < 0) fail<InputError>("the cache capacity cannot be {}", options.cache_capacity);
  if (options.cache_bytes < 0) fail<InputError>("the cache cannot have {} bytes", options.cache_bytes);
  if (options.memory_budget.value_or(0) < 0)
    fail<InputError>("the memory budget cannot be {}", *options.memory_budget);
  return std::make_shared<runtime::Engine>(thread_count(options), options);
}

LoadedModel::LoadedModel(const Source& source, const Options& options,
                         std::shared_ptr<runtime::Engine> shared, const LoadedModel* first) try
    : origin(source),
      load_options(options),
      file(first != nullptr ? first->file : read_source(source)),
      path(first != nullptr ? first->path : formats::ModelPath(source.path())),
      engine_owner(std::move(shared)),
      executable(noting_overridable(load_graph(file, path, options), overridable), dim_bounds(options),
                 engine, runtime::Executable::Role::model) {
  // The usual compilation failed, and the cautious one may only have put the failure off until a call.
  if (executable.program().is_cautious) blame_fixed_sizes(source, options);
  const compile::Program& program = executable.program();
  for (size_t index = 0; index < program.signature.inputs.size(); ++index) {
    const auto fixed = [&](Expr dim) {
      const sym::Range range = sym::range_of(dim);
      return range.min == range.max ? range.min : dim;
    };
    inputs.push_back(describe(program.signature.inputs[index].name,
                              map_expressions(program.signature.types[index], fixed)));
    inputs.back().is_needed = program.signature.inputs[index].is_needed;
  }
  for (const compile::Program::Output& output : program.outputs)
    outputs.push_back(describe(output.name, output.type));
  input_indices_ = indices_of(inputs);
  output_indices_ = indices_of(outputs);
} catch (const ModelError&) {
  blame_fixed_sizes(source, options);
}

const TensorInfo* LoadedModel::find_input(const std::string& name) const {
  if (const auto exact = input_indices_.find(name); exact != input_indices_.end())
    return &inputs[exact->second];
  const TensorInfo* plain = find_named(inputs, name);
  return plain != nullptr ? plain : find_named(overridable, name);
}

size_t LoadedModel::input_index(const std::string& name) const {
  return index_of(inputs, input_indices_, name, "input");
}
size_t LoadedModel::output_index(const std::string& name) const {
  return index_of(outputs, output_indices_, name, "output");
}

std::vector<Data> LoadedModel::arguments(const Feeds& feeds, const RunOptions& options) const {
  std::vector<Data> result(inputs.size());
  for (const auto& [name, items] : options.sequences) {
    result[input_index(name)].sequence = std::make_shared<std::vector<Tensor>>(items);
  }
  for (const auto& [name, tensor] : feeds) {
    const size_t index = input_index(name);
    if (result[index].tensor) fail<InputError>("input '{}' is given twice", inputs[index].name);
    result[index].tensor = tensor;
  }
  std::vector<std::string> missing;
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (result[index].empty() && inputs[index].is_needed && !inputs[index].is_optional)
      missing.push_back(inputs[index].name);
  }
  if (!missing.empty()) {
    fail<InputError>("{} '{}' {} missing; {}", missing.size() == 1 ? "input" : "inputs",
                     join(missing, "', '"), missing.size() == 1 ? "is" : "are",
                     text("the model takes '{}'", join(names_of(inputs), "', '")));
  }
  return result;
}

std::vector<runtime::OutputWish> LoadedModel::wishes(const Regions& regions) const {
  std::vector<runtime::OutputWish> result(regions.empty() ? 0 : outputs.size(), {.wanted = false});
  for (const auto& [name, slices] : regions) result[output_index(name)] = {true, slices};
  return result;
}

}  // namespace api

std::optional<Model> Model::Impl::variant_for(const Feeds& feeds) const {
  if (overridable.empty()) return std::nullopt;
  std::vector<const TensorInfo*> fed;
  for (const auto& feed : feeds) {
    const TensorInfo* plain = api::find_named(inputs, feed.first);
    if (plain != nullptr && plain->name == feed.first) continue;
    if (const TensorInfo* input = api::find_named(overridable, feed.first)) fed.push_back(input);
  }
  if (fed.empty()) return std::nullopt;
  std::vector<std::string> names;
  names.reserve(fed.size());
  for (const TensorInfo* input : fed) names.push_back(input->name);
  const Lock lock(variants_mutex_);
  if (const auto known = variants_.find(names); known != variants_.end()) return known->second;
  Options options = load_options;
  for (const TensorInfo* input : fed)
    options.input_shapes[input->name] = input->shape.value_or(std::vector<Dim>());
  if (variants_.size() == kMaxVariants) {
    // The oldest goes. A call that still runs on it keeps it alive.
    const auto number = [](const auto& entry) { return entry.second.impl_->executable.id(); };
    variants_.erase(std::ranges::min_element(variants_, {}, number));
  }
  Model variant(std::make_shared<Impl>(origin, options, engine_owner, this));
  return variants_.emplace(std::move(names), std::move(variant)).first->second;
}

const TensorInfo* Internals::find_input(const Model& model, const std::string& name) {
  return model.impl_->find_input(name);
}

std::string_view version() { return LAMINA_VERSION; }

const TensorInfo* find_tensor(const std::vector<TensorInfo>& tensors, std::string_view name) {
  return api::find_named(tensors, name);
}

Model Model::load(const Source& source, const Options& options) try {
  return Model(std::make_shared<Impl>(source, options, api::make_engine(options)));
} catch (const std::bad_alloc&) {
  throw OutOfMemory("out of memory while loading the model");
}

const std::vector<TensorInfo>& Model::inputs() const { return impl_->inputs; }
const std::vector<TensorInfo>& Model::overridable_inputs() const { return impl_->overridable; }
const std::vector<TensorInfo>& Model::outputs() const { return impl_->outputs; }
CacheInfo Model::cache_info() const { return impl_->engine.cache.info(); }

void Model::trim() const {
  impl_->engine.arenas.trim();
  impl_->engine.output_blocks->trim();
  impl_->engine.cache.clear();
}

std::map<std::string, std::vector<int64_t>> Model::output_shapes(const Feeds& feeds,
                                                                 const Regions& regions) const {
  if (const std::optional<Model> variant = impl_->variant_for(feeds))
    return variant->output_shapes(feeds, regions);
  const compile::Program& program = impl_->executable.program();
  const std::vector<int64_t> symbols = runtime::bind_inputs(program, impl_->arguments(feeds, {}));
  std::map<std::string, std::vector<int64_t>> shapes;
  for (const report::Port& port : api::output_ports(program, symbols, impl_->wishes(regions))) {
    if (port.shape) shapes[port.name] = to_vector(extents(port.region));
  }
  return shapes;
}

}  // namespace lamina
