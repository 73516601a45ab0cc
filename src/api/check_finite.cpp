// Model::check_finite: runs a copy of the graph that has a probe after each node.

#include <utility>

#include "api/load.h"
#include "api/model.h"
#include "api/stop_check.h"
#include "base/out_of_memory.h"
#include "base/printable.h"
#include "ops/control/probe.h"

namespace lamina {
namespace {

using ops::NonFinite;

/// Unlike an Error, it passes through loops without gaining their labels.
class Fault : public std::runtime_error {
 public:
  explicit Fault(const std::vector<std::string>& lines) : std::runtime_error(message_lines(lines)) {}
};

/// A value of the graph, or of a subgraph.
struct Site {
  std::string name;
  std::string node;   ///< Empty unless a node makes it.
  std::string owner;  ///< The node whose subgraph it is in.
  Tensor constant;    ///< Until it has been looked at.
  /// The operands of its node. For an input of a subgraph: the values that may be passed as it.
  std::vector<size_t> sources;
  bool is_parameter = false;

  // As it was last seen.
  int64_t time = 0;
  int64_t runs = 0;
  std::string nan;       ///< For a weight: the fault, if it holds one.
  std::string infinity;  ///< Where its infinity first appeared, if it holds one.
};

std::string position_text(const Tensor& tensor, int64_t index) {
  const std::vector<int64_t>& shape = tensor.shape();
  if (shape.empty()) return "";
  std::vector<int64_t> position(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) position[axis] = index % shape[axis];
  return text(" at {} of {}", list_text(position), list_text(shape));
}

std::string quoted(const Site& site) {
  return site.name.empty() ? "an unnamed tensor" : text("'{}'", site.name);
}

class Watcher final : public ops::ProbeListener {
 public:
  /// Adds the probes, and returns the site of the graph's first value.
  size_t instrument(Graph& graph, const std::string& owner) {
    const size_t base = sites_.size();
    for (const Value& value : graph.values) sites_.push_back({value.name, {}, owner, value.constant});
    std::vector<Node> nodes;
    for (Node& node : graph.nodes) {
      std::vector<size_t> sources = instrument_subgraphs(node, base);
      for (const ValueId input : node.inputs) {
        if (input != kNoValue) sources.push_back(base + input);
      }
      std::vector<Node> probes;
      for (ValueId& output : node.outputs) {
        if (output == kNoValue) continue;
        const size_t site = base + output;
        sites_[site].node = node.label;
        sites_[site].sources = sources;
        const ValueId raw = graph.add_value({sites_[site].name, {}, graph.values[output].declared});
        probes.push_back({std::string(ops::kProbeOp), node.label, {raw}, {std::exchange(output, raw)}});
        probes.back().attributes.set("site", static_cast<int64_t>(site));
      }
      nodes.push_back(std::move(node));
      std::move(probes.begin(), probes.end(), std::back_inserter(nodes));
    }
    graph.nodes = std::move(nodes);
    return base;
  }

  void see_input(size_t index, const Tensor& tensor) {
    Site& site = sites_[index];
    note_given(site, "input " + quoted(site), tensor);
    if (!site.nan.empty()) throw Fault({site.nan});
  }

  void see(int64_t index, const Tensor& tensor) override {
    if (index < 0 || index >= std::ssize(sites_)) return;
    Site& site = sites_[index];
    const NonFinite found = ops::find_non_finite(tensor);
    ++site.runs;
    if (found.nan >= 0) throw Fault(explain_nan(site, tensor, found.nan));
    std::string infinity;
    if (found.any()) {
      const Site* operand = operand_with(site, &Site::infinity);
      infinity = operand != nullptr    ? operand->infinity
                 : found.positive >= 0 ? making(site, "+inf", tensor, found.positive)
                                       : making(site, "-inf", tensor, found.negative);
    }
    site.infinity = std::move(infinity);
    site.time = ++clock_;
  }

  /// An output may be a mask, so -inf is let through.
  void see_output(size_t index, const Tensor& tensor) {
    const NonFinite found = ops::find_non_finite(tensor);
    if (!found.any()) return;
    const Site& site = resolve(index);
    if (!site.nan.empty()) throw Fault({site.nan});
    if (found.positive < 0) return;
    throw Fault(
        {text("output {} holds +inf{}", quoted(site), position_text(tensor, found.positive)), site.infinity});
  }

 private:
  /// Returns the sites of the subgraphs' results.
  std::vector<size_t> instrument_subgraphs(Node& node, size_t outer) {
    std::vector<size_t> results;
    for (std::shared_ptr<const Graph>& shared : node.subgraphs) {
      Graph body = *shared;
      const size_t base = instrument(body, node.label);
      for (const ValueId output : body.outputs) results.push_back(base + output);
      for (int64_t index = 0; index < std::ssize(body.inputs); ++index) {
        Site& parameter = sites_[base + body.inputs[index]];
        parameter.is_parameter = true;
        // Arguments line up with the node's last inputs. A Loop's body gives no result for the trip number.
        const int64_t argument = index + std::ssize(node.inputs) - std::ssize(body.inputs);
        if (argument >= 0 && node.inputs[argument] != kNoValue)
          parameter.sources.push_back(outer + node.inputs[argument]);
        const int64_t result = node.op == "Loop" ? index - 1 : index;
        if (result >= 0 && result < std::ssize(body.outputs) && index < carried_end(node, body) &&
            std::find(body.inputs.begin(), body.inputs.end(), body.outputs[result]) == body.inputs.end())
          parameter.sources.push_back(base + body.outputs[result]);
      }
      shared = std::make_shared<const Graph>(std::move(body));
    }
    return results;
  }

  /// Where the inputs of a body end that come from the trip before.
  static int64_t carried_end(const Node& node, const Graph& body) {
    if (node.op != "Loop" && node.op != "Scan") return 0;
    return std::ssize(body.inputs) - node.captures - node.attributes.get_int("num_scan_inputs", 0);
  }

  static void note_given(Site& site, const std::string& subject, const Tensor& tensor) {
    const NonFinite found = ops::find_non_finite(tensor);
    const auto holding = [&](const char* what, int64_t index) {
      return index < 0 ? "" : text("{} already holds {}{}", subject, what, position_text(tensor, index));
    };
    site.nan = holding("NaN", found.nan);
    site.infinity = found.positive >= 0 ? holding("+inf", found.positive) : holding("-inf", found.negative);
  }

  static std::string making(const Site& site, const char* what, const Tensor& tensor, int64_t index) {
    return text("{} makes {} in {}{}{}", site.node, what, quoted(site), position_text(tensor, index),
                site.owner.empty() ? "" : text(", on its run {} inside {}", site.runs, site.owner));
  }

  /// The site whose tensor a value now is. Weights are looked at only here, when something is amiss.
  const Site& resolve(size_t index) {
    while (sites_[index].is_parameter && !sites_[index].sources.empty()) {
      const std::vector<size_t>& sources = sites_[index].sources;
      index = sites_[sources.back()].time > sites_[sources.front()].time ? sources.back() : sources.front();
    }
    Site& site = sites_[index];
    if (site.constant)
      note_given(site, site.name.empty() ? "a constant" : "weight " + quoted(site),
                 std::exchange(site.constant, {}));
    return site;
  }

  const Site* operand_with(const Site& site, std::string Site::*finding) {
    for (const size_t source : site.sources) {
      const Site& operand = resolve(source);
      if (!(operand.*finding).empty()) return &operand;
    }
    return nullptr;
  }

  std::vector<std::string> explain_nan(const Site& site, const Tensor& tensor, int64_t index) {
    const std::string made = making(site, "NaN", tensor, index);
    if (const Site* weight = operand_with(site, &Site::nan)) return {weight->nan, "from it, " + made};
    std::vector<std::string> lines{made};
    for (const size_t source : site.sources) {
      const Site& operand = resolve(source);
      if (operand.infinity.empty()) continue;
      std::string line = text("it reads an infinity in {}: {}", quoted(operand), operand.infinity);
      if (std::find(lines.begin(), lines.end(), line) == lines.end()) lines.push_back(std::move(line));
    }
    return lines;
  }

  std::vector<Site> sites_;
  int64_t clock_ = 0;
};

}  // namespace

void Model::check_finite(const Feeds& feeds, const RunOptions& options) const try {
  if (!impl_->engine.reads_weights)
    fail<InputError>("the model was loaded without its weights, so it cannot run");
  const api::StopCheck stop_check(options);
  if (const std::optional<Model> variant = impl_->variant_for(feeds))
    return variant->check_finite(feeds, options);
  const std::vector<Data> arguments = impl_->arguments(feeds, options);
  const Options& load_options = impl_->load_options;
  Graph graph = api::load_graph(impl_->file, impl_->path, load_options);
  Watcher watcher;
  watcher.instrument(graph, "");
  for (size_t index = 0; index < arguments.size(); ++index) {
    if (impl_->inputs[index].is_needed) watcher.see_input(graph.inputs[index], arguments[index].tensor);
  }
  const std::vector<ValueId> outputs = graph.outputs;
  // With an engine of its own, it leaves nothing in the model's cache.
  const std::shared_ptr<runtime::Engine> engine = api::make_engine(load_options);
  const runtime::Executable probed(std::move(graph), api::dim_bounds(load_options), *engine,
                                   runtime::Executable::Role::model);
  const runtime::Progress told = stop_check;
  const std::vector<Data> results = probed.run(arguments, {.watchers = {&told}});
  for (size_t index = 0; index < outputs.size(); ++index)
    watcher.see_output(outputs[index], results[index].tensor);
} catch (const Fault& fault) {
  throw WithLines<InputError>(fault.what());
} catch (const std::bad_alloc&) {
  throw OutOfMemory("out of memory while checking for NaN");
} catch (const BudgetError& refusal) {
  if (const std::optional<int64_t> budget = impl_->engine.budget; budget && !impl_->variant_for(feeds)) {
    throw BudgetError(
        text("the check for NaN cannot keep within the memory budget of {}: it stores each tensor "
             "whole, and needs at least {}. Raise the budget, or use a smaller input",
             bytes_text(*budget), bytes_text(refusal.minimum_bytes())),
        refusal.minimum_bytes());
  }
  throw;
}

}  // namespace lamina
