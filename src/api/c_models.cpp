// The C interface's contexts and models.

#include "api/c_handles.h"
#include "api/c_status.h"

namespace lamina::api {
namespace {

std::span<const lamina_option> options_at(const lamina_option* options, size_t count) {
  return runtime::items_of(options, count, "`options`");
}

Options context_options(std::span<const lamina_option> given) {
  Options options;
  for (const lamina_option& option : given) {
    switch (option.key) {
      case LAMINA_OPTION_THREADS:
        options.threads = static_cast<int>(std::clamp<int64_t>(option.value, INT32_MIN, INT32_MAX));
        break;
      case LAMINA_OPTION_MEMORY_BUDGET: options.memory_budget = option.value; break;
      case LAMINA_OPTION_DETERMINISTIC: options.deterministic = option.value != 0; break;
      case LAMINA_OPTION_CACHE_CAPACITY: options.cache_capacity = option.value; break;
      case LAMINA_OPTION_CACHE_BYTES: options.cache_bytes = option.value; break;
      default: fail<InputError>("{} is not the key of a context's option", option.key);
    }
  }
  return options;
}

Options model_options(Options options, std::span<const lamina_option> given) {
  for (const lamina_option& option : given) {
    const auto name = [&] { return &required(option.name, "name"); };
    switch (option.key) {
      case LAMINA_OPTION_DIM_MIN: options.dims[name()].min = option.value; break;
      case LAMINA_OPTION_DIM_MAX: options.dims[name()].max = option.value; break;
      case LAMINA_OPTION_OUTPUT: options.outputs.emplace_back(name()); break;
      case LAMINA_OPTION_SIGNATURE: options.signature = name(); break;
      default: fail<InputError>("{} is not the key of a model's option", option.key);
    }
  }
  return options;
}

template <class MakeSource>
lamina_status load(lamina_context* context, const MakeSource& source, const lamina_option* options,
                   size_t count, lamina_model** model) {
  return guarded([&] {
    required(model, "model") = nullptr;
    const Options all = model_options(required(context, "context").options, options_at(options, count));
    *model = new lamina_model{std::make_shared<LoadedModel>(source(), all, context->engine)};
  });
}

const lamina_port* ports_of(const lamina_model::Ports* side, size_t* count) {
  if (count != nullptr) *count = side != nullptr ? side->ports.size() : 0;
  return side != nullptr ? side->ports.data() : nullptr;
}

}  // namespace
}  // namespace lamina::api

using lamina::api::guarded;
using lamina::api::required;

lamina_model::Ports::Ports(const std::vector<lamina::TensorInfo>& infos) : shapes(infos.size()) {
  for (const lamina::TensorInfo& info : infos) {
    std::vector<int64_t>& shape = shapes[ports.size()];
    for (const lamina::Dim& dim : info.shape.value_or(std::vector<lamina::Dim>()))
      shape.push_back(std::holds_alternative<int64_t>(dim) ? std::get<int64_t>(dim) : -1);
    ports.push_back({info.name.c_str(), static_cast<std::int32_t>(info.dtype),
                     info.shape ? static_cast<std::int32_t>(shape.size()) : -1, shape.data()});
  }
}

const char* lamina_version() { return lamina::version().data(); }

lamina_status lamina_context_create(const lamina_option* options, size_t option_count,
                                    lamina_context** context) {
  return guarded([&] {
    required(context, "context") = nullptr;
    *context =
        new lamina_context(lamina::api::context_options(lamina::api::options_at(options, option_count)));
  });
}

void lamina_context_destroy(lamina_context* context) { delete context; }

lamina_status lamina_context_cache_info(const lamina_context* context, lamina_cache_info* info) {
  return guarded([&] {
    const lamina::CacheInfo counts = required(context, "context").engine->cache.info();
    required(info, "info") = {counts.hits, counts.misses, counts.entries, counts.bytes};
  });
}

lamina_status lamina_model_load(lamina_context* context, const char* path, const lamina_option* options,
                                size_t option_count, lamina_model** model) {
  const auto source = [&] { return lamina::Source::file(&required(path, "path")); };
  return lamina::api::load(context, source, options, option_count, model);
}

lamina_status lamina_model_load_bytes(lamina_context* context, const void* bytes, size_t size,
                                      const lamina_option* options, size_t option_count,
                                      lamina_model** model) {
  const auto source = [&] {
    return lamina::Source::bytes({&required(static_cast<const char*>(bytes), "bytes"), size});
  };
  return lamina::api::load(context, source, options, option_count, model);
}

void lamina_model_destroy(lamina_model* model) { delete model; }

const lamina_port* lamina_model_inputs(const lamina_model* model, size_t* count) {
  return lamina::api::ports_of(model != nullptr ? &model->inputs : nullptr, count);
}

const lamina_port* lamina_model_outputs(const lamina_model* model, size_t* count) {
  return lamina::api::ports_of(model != nullptr ? &model->outputs : nullptr, count);
}
