// Calls, which are inlined, and the If, Case and While that call functions.

#include <algorithm>

#include "base/error.h"
#include "formats/tensorflow/scope.h"

namespace lamina::formats::tensorflow {
namespace {

FunctionName function_attr(const Site& site, std::string_view attribute) {
  const std::vector<FunctionName> functions = site.attr(attribute).functions;
  if (functions.empty()) fail<ModelError>("{}: attribute '{}' names no function", site.label, attribute);
  return functions[0];
}

/// Whether a loop's body gives back a variable as it got it, even by way of inner loops.
bool passes_through(Import& import, const FunctionDef& body, int index, int depth = 0) {
  constexpr int kDeepest = 8;
  const Wiring& wiring = import.wiring(body);
  if (index >= std::ssize(wiring.results()) || depth > kDeepest) return false;
  for (Edge edge = wiring.origin(wiring.results()[index]);;) {
    const Vertex& vertex = wiring[edge.vertex];
    if (vertex.node == nullptr) return edge.vertex == wiring.first_argument() + index;
    const std::vector<FunctionName> inner = find_attr(vertex.node->attrs, "body").functions;
    if (!vertex.node->op.ends_with("While") || inner.empty() || edge.port >= std::ssize(vertex.inputs) ||
        !passes_through(import, import.function(inner[0].name), edge.port, depth + 1))
      return false;
    edge = wiring.origin(vertex.inputs[edge.port]);
  }
}

}  // namespace

const FunctionDef& Import::function(std::string_view name) const {
  const auto found = source.functions.find(name);
  if (found == source.functions.end())
    fail<ModelError>("the function '{}' is not in the graph's library", name);
  return found->second;
}

const Wiring& Import::wiring(const FunctionDef& function) {
  std::unique_ptr<const Wiring>& known = functions[&function];
  if (known) return *known;
  for (const auto* list : {&function.inputs, &function.outputs}) {
    if (std::ranges::any_of(*list, &FunctionDef::Argument::is_list))
      fail<UnsupportedError>("the function '{}' has a list of tensors as one argument", function.name);
  }
  std::vector<std::string_view> arguments;
  std::vector<std::string_view> results;
  for (const FunctionDef::Argument& input : function.inputs) arguments.push_back(input.name);
  for (const FunctionDef::Argument& output : function.outputs) {
    const auto found = function.results.find(output.name);
    if (found == function.results.end())
      fail<ModelError>("the function '{}' does not set '{}'", function.name, output.name);
    results.push_back(found->second);
  }
  known = std::make_unique<const Wiring>(source, &function, arguments, results);
  return *known;
}

Items Scope::call(const FunctionName& function, const Site& site, std::string_view part, Items arguments,
                  Block& block, bool names) {
  const Nesting nesting(import_, site.label);
  const FunctionDef& definition = import_.function(function.name);
  if (arguments.size() != definition.inputs.size()) {
    fail<ModelError>("{}: the function '{}' takes {} arguments, not {}", site.label, function.name,
                     definition.inputs.size(), arguments.size());
  }
  Instance instance{import_.wiring(definition), std::move(arguments), instance_.resolved(function.attrs),
                    text("{}/{}", site.name, part)};
  instance.attrs.insert(instance.attrs.end(), definition.defaults.begin(), definition.defaults.end());
  return Scope(import_, instance, block, names).results();
}

std::optional<Items> Scope::import_caller(const Site& site) {
  std::string_view op = site.node.op;
  if (import_.source.functions.contains(op))
    return call({op, site.node.attrs}, site, "", site.inputs, block_, names_);
  if (op == "PartitionedCall" || op == "StatefulPartitionedCall")
    return call(function_attr(site, "f"), site, "", site.inputs, block_, names_);
  if (op.starts_with("Stateless")) op.remove_prefix(std::string_view("Stateless").size());
  if (op == "While") return import_while(site);
  if (op == "If") {
    return block_.add_branch(
        site.label, site.add("tf.ToBool", {site.value(0)}), [&](Block& block, bool side) {
          return call(function_attr(site, side ? "then_branch" : "else_branch"), site,
                      side ? "then/" : "else/", {site.inputs.begin() + 1, site.inputs.end()}, block, names_);
        });
  }
  if (op != "Case") return std::nullopt;
  const std::vector<FunctionName> branches = site.attr("branches").functions;
  if (branches.empty()) fail<ModelError>("{}: it has no branches", site.label);
  return block_.add_cases(site.label, site.value(0), branches.size(), [&](Block& block, size_t index) {
    return call(branches[index], site, text("branch{}/", index), {site.inputs.begin() + 1, site.inputs.end()},
                block, names_);
  });
}

Items Scope::import_while(const Site& site) {
  const FunctionName test = function_attr(site, "cond");
  const FunctionName step = function_attr(site, "body");
  std::vector<bool> invariant(site.inputs.size());
  for (int index = 0; index < std::ssize(site.inputs); ++index)
    invariant[index] = passes_through(import_, import_.function(step.name), index);
  const auto condition = [&](Block& block, const Items& variables) {
    const Items results = call(test, site, "cond/", variables, block, false);
    if (results.size() != 1 || results[0].kind != Item::Kind::tensor)
      fail<ModelError>("{}: its condition must give one tensor", site.label);
    return block.add("tf.ToBool", site.label, results[0].parts);
  };
  const auto body = [&](Block& block, const Items& variables) {
    if (names_) call(test, site, "cond/", variables, block, true);
    return call(step, site, "body/", variables, block, names_);
  };
  return block_.add_loop(site.label, site.inputs, invariant, condition, body);
}

}  // namespace lamina::formats::tensorflow
