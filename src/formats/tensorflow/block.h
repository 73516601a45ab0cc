#pragma once

#include <unordered_map>

#include "base/function_ref.h"
#include "graph/graph.h"

namespace lamina::formats::tensorflow {

class Block;

/// What stands for one of TensorFlow's tensors: some values of one block.
struct Item {
  enum class Kind : std::uint8_t {
    tensor,
    variable,  ///< A handle, as the variable's value.
    complex,   ///< The real parts and the imaginary ones.
    list,      ///< A TensorList or a TensorArray's flow: see ListPart.
    nothing,   ///< A TensorArray's handle, since the flow says all.
  };

  /// A list is the sequence of its items up to the last that was written, and its size. The other two may be
  /// absent. All its items in one tensor are far cheaper than the sequence, which is dropped if unused.
  enum ListPart : std::uint8_t { kItems, kSize, kItemShape, kStacked };

  Kind kind = Kind::nothing;
  const Block* block = nullptr;
  ValueIds parts;

  // For a list.
  bool grows = false;     ///< A write past its end makes it longer.
  bool is_blank = false;  ///< Nothing has been written.
  /// Computing kStacked fails if the items differ in shape, so only what would then fail too may read it.
  bool may_be_ragged = false;
  /// In a loop's body: the variable that it came in as, and the index and item of the one write since.
  int variable = -1;
  ValueIds write;

  /// The parts that a loop or a branch passes on.
  size_t passed() const { return kind == Kind::list ? 2 : parts.size(); }
};
using Items = std::vector<Item>;

/// A graph being built: the model's, or that of a branch or a loop's body.
class Block {
 public:
  explicit Block(Block* outer = nullptr, bool is_branch = false) : outer_(outer), is_branch_(is_branch) {}
  Block(const Block&) = delete;

  Graph graph;
  /// A bool from each node that must run though no output needs it.
  ValueIds checks;

  bool is_nested() const { return outer_ != nullptr; }
  bool is_branch() const { return is_branch_; }
  ValueIds add_node(std::string op, const std::string& label, ValueIds inputs, Attributes attributes,
                    size_t output_count);
  ValueId add(std::string op, const std::string& label, ValueIds inputs, Attributes attributes = {}) {
    return add_node(std::move(op), label, std::move(inputs), std::move(attributes), 1)[0];
  }
  ValueId add_scalar(DType dtype, double value);
  void add_check(const std::string& label, ValueId condition, std::string message);
  Item tensor(ValueId value) const { return {Item::Kind::tensor, this, {value}}; }

  /// An item of this block or of one around it, as this block sees it.
  Item reach(Item item);

  /// Adds an If. `branch` fills the block for each side.
  Items add_branch(const std::string& label, ValueId condition, FunctionRef<Items(Block&, bool side)> branch);

  /// Adds Ifs that take one of `count` branches by an int32 index, or the last if that is out of range.
  Items add_cases(const std::string& label, ValueId index, size_t count,
                  FunctionRef<Items(Block&, size_t)> branch);

  /// Adds a Loop over `entry`, and returns its last values. `condition` is asked about the entry values, and
  /// at the end of each trip. `body` gets, and must give back, those that are `invariant` as they are.
  Items add_loop(const std::string& label, const Items& entry, const std::vector<bool>& invariant,
                 FunctionRef<ValueId(Block&, const Items&)> condition,
                 FunctionRef<Items(Block&, const Items&)> body);

 private:
  ValueId capture(ValueId outer_value);
  ValueId all_checks(const std::string& label, ValueId first);
  void close(Node node, std::span<Block* const> inner);

  Block* outer_;
  bool is_branch_;
  std::vector<ValueId> captured_;                  ///< Values of the block around.
  std::unordered_map<ValueId, ValueId> captures_;  ///< Their stand-ins.
};

}  // namespace lamina::formats::tensorflow
