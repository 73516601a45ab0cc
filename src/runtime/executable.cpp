#include "runtime/executable.h"

#include "base/lock.h"
#include "runtime/callee.h"
#include "runtime/inputs.h"

namespace lamina::runtime {
namespace {

bool has_one_segment(const compile::Program& program) {
  const compile::Stage& first = program.stages[0];
  const auto reads_an_input = [&](const compile::Stage::Binding& binding) {
    return binding.kind == compile::Origin::Kind::element &&
           binding.where < std::ssize(program.signature.inputs);
  };
  return program.stages.size() == 1 && !first.dynamic &&
         first.segment.outputs.size() == program.outputs.size() &&
         std::all_of(first.bindings.begin(), first.bindings.end(), reads_an_input);
}

}  // namespace

Executable::Executable(Graph graph, compile::DimBounds bounds, Engine& engine, Role role, int flavor)
    : engine_(engine),
      role_(role),
      flavor_(flavor),
      id_(engine.executables++),
      program_(compile::compile(graph, bounds,
                                {.pool = engine.pool.get(),
                                 .deterministic = engine.deterministic,
                                 .reads_weights = engine.reads_weights,
                                 .cautious = (flavor & kCautious) != 0,
                                 .frugal = (flavor & kFrugal) != 0,
                                 .detaches_outputs = role == Role::model})),
      is_one_segment_(role == Role::model && has_one_segment(program_)),
      holdings_(program_.register_count, Holding::intermediate) {
  for (const compile::Program::Output& output : program_.outputs) holdings_[output.where] = Holding::output;
  for (const auto& constant : program_.constants) holdings_[constant.first] = Holding::given;
  std::fill_n(holdings_.begin(), program_.signature.inputs.size(), Holding::given);
  const auto assumes = [](const compile::Stage& stage) { return !stage.assumptions.empty(); };
  if (std::ranges::any_of(program_.stages, assumes) || program_.has_frugal_form) {
    source_ = std::move(graph);
    bounds_ = std::move(bounds);
  }
  for (compile::Stage& stage : program_.stages) {
    callees_.emplace_back();
    if (!stage.dynamic) continue;
    for (compile::Subgraph& subgraph : stage.dynamic->subgraphs) {
      callees_.back().push_back(std::make_unique<Callee>(std::move(subgraph), engine));
    }
  }
}

Executable::~Executable() = default;

const Executable& Executable::with(Flavor flavor) const {
  const Lock lock(flavors_mutex_);
  std::unique_ptr<Executable>& other = flavors_[flavor];
  if (!other) other = std::make_unique<Executable>(source_, bounds_, engine_, role_, flavor_ | flavor);
  return *other;
}

bool Executable::is_working_memory(compile::Register where, const CallState& state) const {
  return holdings_[where] == Holding::intermediate ||
         (holdings_[where] == Holding::output && !state.outputs_are_final);
}

std::optional<std::vector<int64_t>> Executable::evaluate(size_t stage, DimSpan symbols) const {
  return evaluate_stage(program_, stage, symbols);
}

std::vector<plan::OutputRequest> Executable::requests_for(DimSpan slots,
                                                          std::span<const OutputWish> wishes) const {
  const compile::Segment& segment = program_.stages[0].segment;
  std::vector<plan::OutputRequest> requests(wishes.size());
  for (size_t port = 0; port < wishes.size(); ++port) {
    const Dims shape = port_shape(segment, segment.outputs[port], slots);
    std::optional<Box> box = wished_box(program_.outputs[port].name, wishes[port], shape);
    requests[port].wanted = box.has_value();
    if (box != whole_box(shape)) requests[port].region = std::move(box);
  }
  return requests;
}

}  // namespace lamina::runtime
