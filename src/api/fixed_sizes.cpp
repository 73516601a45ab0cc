#include "api/fixed_sizes.h"

#include "api/load.h"
#include "base/thread_pool.h"
#include "compile/compile.h"
#include "runtime/inputs.h"

namespace lamina::api {
namespace {

constexpr int64_t kUnknown = sym::Tape::kInvalid;

bool has_sizes(const std::vector<Dim>& shape) {
  return std::all_of(shape.begin(), shape.end(),
                     [](const Dim& dim) { return std::holds_alternative<int64_t>(dim); });
}

/// The model as it is without the fixed sizes, unless that fails too.
std::optional<compile::Program> general_program(const Source& source, Options options) try {
  std::erase_if(options.input_shapes, [](const auto& entry) { return has_sizes(entry.second); });
  ThreadPool pool(1);
  return compile::compile(load_graph(read_source(source), source, options), {},
                          {.pool = &pool, .reads_weights = false});
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace

void blame_fixed_sizes(const Source& source, const Options& options) {
  if (options.dims.empty() && options.input_shapes.empty()) return;
  const std::optional<compile::Program> program = general_program(source, options);
  if (!program) return;

  std::vector<int64_t> symbols(program->symbols->size(), kUnknown);
  for (sym::SymbolId id = 0; id < program->symbols->input_count(); ++id) {
    for (const std::string& name : {program->symbols->name(id), (*program->symbols)[id].source_name}) {
      const auto given = options.dims.find(name);
      if (given != options.dims.end() && given->second.max == given->second.min)
        symbols[id] = given->second.min;
    }
  }
  for (const compile::InputSpec& input : program->signature.inputs) {
    auto given = options.input_shapes.find(input.name);
    if (given == options.input_shapes.end())
      given = options.input_shapes.find(formats::other_spelling(input.name));
    if (given == options.input_shapes.end() || !has_sizes(given->second) ||
        given->second.size() != input.axes.size())
      continue;
    for (size_t axis = 0; axis < input.axes.size(); ++axis) {
      const int64_t size = std::get<int64_t>(given->second[axis]);
      if (input.axes[axis].symbol >= 0 && size >= 0) symbols[input.axes[axis].symbol] = size;
    }
  }

  const compile::Stage& stage = program->stages.front();
  std::vector<int64_t> slots = runtime::evaluate_tape(stage.tape, symbols);
  if (runtime::breaks_assumption(*program, slots)) return;
  // A rule about a dim that is still free is not to blame.
  std::replace(slots.begin(), slots.end(), kUnknown, int64_t{1});
  runtime::check_rules(*program, stage, symbols, slots);
}

}  // namespace lamina::api
