#include "formats/tensorflow/block.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/tensor.h"

namespace lamina::formats::tensorflow {
namespace {

/// An item like `model`, whose passed parts are new values of `block`. They are added to `values` too.
template <class Values>
Item fresh(Block& block, const Item& model, Values& values) {
  Item item{model.kind, &block, ValueIds(model.parts.size(), kNoValue), model.grows};
  for (size_t part = 0; part < model.passed(); ++part)
    values.push_back(item.parts[part] = block.graph.add_value());
  return item;
}

template <class Values>
void pass(const Item& item, Values& values) {
  values.insert(values.end(), item.parts.begin(), item.parts.begin() + static_cast<int64_t>(item.passed()));
}

void check_alike(const std::string& label, const Items& a, const Items& b) {
  if (a.size() != b.size())
    fail<ModelError>("{}: it has {} values in one place and {} in another", label, a.size(), b.size());
  if (!std::ranges::equal(a, b, {}, &Item::passed, &Item::passed) ||
      !std::ranges::equal(a, b, [](const Item& x, const Item& y) {
        return (x.kind == Item::Kind::list) == (y.kind == Item::Kind::list);
      }))
    fail<UnsupportedError>("{}: one of its values is a list or a complex number in only one place", label);
}

Items bisect(Block& block, const std::string& label, const Item& index, size_t begin, size_t end,
             FunctionRef<Items(Block&, size_t)> branch) {
  if (end - begin == 1) return branch(block, begin);
  const size_t middle = (begin + end) / 2;
  const ValueId is_early =
      block.add("Less", label,
                {block.reach(index).parts[0], block.add_scalar(DType::int32, static_cast<double>(middle))});
  return block.add_branch(label, is_early, [&](Block& inner, bool side) {
    return bisect(inner, label, index, side ? begin : middle, side ? middle : end, branch);
  });
}

}  // namespace

ValueIds Block::add_node(std::string op, const std::string& label, ValueIds inputs, Attributes attributes,
                         size_t output_count) {
  Node node{std::move(op), label, std::move(inputs), {}, std::move(attributes)};
  for (size_t index = 0; index < output_count; ++index) node.outputs.push_back(graph.add_value());
  return graph.nodes.emplace_back(std::move(node)).outputs;
}

ValueId Block::add_scalar(DType dtype, double value) { return graph.add_constant(scalar(dtype, value)); }

ValueId Block::capture(ValueId outer_value) {
  const auto [entry, is_new] = captures_.try_emplace(outer_value);
  if (is_new) {
    entry->second = graph.add_value();
    captured_.push_back(outer_value);
  }
  return entry->second;
}

Item Block::reach(Item item) {
  if (item.block == this || item.parts.empty()) return item;
  LAMINA_ASSERT(outer_ != nullptr);
  item = outer_->reach(std::move(item));
  for (ValueId& part : item.parts) part = part == kNoValue ? kNoValue : capture(part);
  item.block = this;
  item.variable = -1;
  item.write.clear();
  return item;
}

void Block::add_check(const std::string& label, ValueId condition, std::string message) {
  checks.push_back(add("tf.Assert", label, {condition},
                       {{"message", std::move(message)}, {"is_nested", int64_t{is_nested()}}}));
}

ValueId Block::all_checks(const std::string& label, ValueId first) {
  for (const ValueId check : checks) first = add("And", label, {first, check});
  return first;
}

/// Gives each inner block all that any of them captures, and appends the node that has them.
void Block::close(Node node, std::span<Block* const> inner) {
  for (const Block* other : inner.subspan(1)) {
    for (const ValueId value : other->captured_) inner[0]->capture(value);
  }
  const std::vector<ValueId> captured = inner[0]->captured_;
  for (Block* block : inner) {
    for (const ValueId value : captured) block->graph.inputs.push_back(block->capture(value));
    node.subgraphs.push_back(std::make_shared<const Graph>(std::move(block->graph)));
  }
  node.inputs.insert(node.inputs.end(), captured.begin(), captured.end());
  node.captures = static_cast<int>(captured.size());
  if (!node.outputs.empty()) graph.nodes.push_back(std::move(node));
}

Items Block::add_branch(const std::string& label, ValueId condition,
                        FunctionRef<Items(Block&, bool)> branch) {
  Block if_true(this, true);
  Block if_false(this, true);
  const std::array blocks{&if_true, &if_false};
  const std::array results{branch(if_true, true), branch(if_false, false)};
  check_alike(label, results[0], results[1]);

  Node node{"If", label, {condition}};
  Items items;
  for (const Item& result : results[0]) items.push_back(fresh(*this, result, node.outputs));
  const bool has_checks = !if_true.checks.empty() || !if_false.checks.empty();
  const ValueId passed = has_checks ? node.outputs.emplace_back(graph.add_value()) : kNoValue;
  for (size_t side = 0; side < blocks.size(); ++side) {
    Block& block = *blocks[side];
    for (const Item& result : results[side]) pass(block.reach(result), block.graph.outputs);
    if (has_checks)
      block.graph.outputs.push_back(block.all_checks(label, block.add_scalar(DType::boolean, 1)));
  }
  close(std::move(node), blocks);
  if (has_checks) add_check(label, passed, "");
  return items;
}

Items Block::add_cases(const std::string& label, ValueId index, size_t count,
                       FunctionRef<Items(Block&, size_t)> branch) {
  const ValueId is_negative = add("Less", label, {index, add_scalar(DType::int32, 0)});
  index = add("Where", label, {is_negative, add_scalar(DType::int32, static_cast<double>(count)), index});
  return bisect(*this, label, tensor(index), 0, count, branch);
}

Items Block::add_loop(const std::string& label, const Items& entry, const std::vector<bool>& invariant,
                      FunctionRef<ValueId(Block&, const Items&)> condition,
                      FunctionRef<Items(Block&, const Items&)> body) {
  Node node{"Loop", label, {kNoValue, condition(*this, entry)}};
  Block trip(this);
  trip.graph.inputs = {trip.graph.add_value(), trip.graph.add_value()};
  Items current = entry;
  Items last = entry;
  for (size_t index = 0; index < entry.size(); ++index) {
    if (invariant[index]) continue;
    pass(entry[index], node.inputs);
    current[index] = fresh(trip, entry[index], trip.graph.inputs);
    last[index] = fresh(*this, entry[index], node.outputs);
    if (entry[index].kind != Item::Kind::list) continue;
    current[index].variable = static_cast<int>(index);
    current[index].parts[Item::kItemShape] = trip.reach(entry[index]).parts[Item::kItemShape];
    last[index].parts[Item::kItemShape] = entry[index].parts[Item::kItemShape];
  }

  Items next = body(trip, current);
  check_alike(label, entry, next);
  trip.graph.outputs.push_back(condition(trip, next));
  for (size_t index = 0; index < entry.size(); ++index) {
    if (!invariant[index]) pass(next[index] = trip.reach(next[index]), trip.graph.outputs);
  }
  if (!trip.checks.empty()) {
    node.inputs.push_back(add_scalar(DType::boolean, 1));
    node.outputs.push_back(checks.emplace_back(graph.add_value()));
    trip.graph.outputs.push_back(
        trip.all_checks(label, trip.graph.inputs.emplace_back(trip.graph.add_value())));
  }

  // A blank list that each trip writes once is the loop's own stack of those items, put in their places.
  std::vector<std::pair<size_t, ValueIds>> stacks;
  for (size_t index = 0; index < entry.size(); ++index) {
    if (invariant[index] || !entry[index].is_blank || next[index].variable != static_cast<int>(index) ||
        next[index].write.empty())
      continue;
    ValueIds& stacked = stacks.emplace_back(index, ValueIds{last[index].parts[Item::kSize]}).second;
    for (const ValueId written : next[index].write) {
      trip.graph.outputs.push_back(written);
      node.outputs.push_back(stacked.emplace_back(graph.add_value()));
    }
  }
  close(std::move(node), std::array{&trip});
  for (auto& [index, inputs] : stacks) {
    inputs.push_back(last[index].parts[Item::kItemShape]);
    last[index].parts[Item::kStacked] = add("tf.ListOfRows", label, std::move(inputs));
    last[index].may_be_ragged = true;
  }
  return last;
}

}  // namespace lamina::formats::tensorflow
