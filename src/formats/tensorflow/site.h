#pragma once

#include "formats/tensorflow/block.h"
#include "formats/tensorflow/messages.h"

namespace lamina::formats::tensorflow {

/// One node on its way into a block.
struct Site {
  Block& block;
  const Bytes& file;
  NodeDef node;      ///< With a function's attributes filled in.
  std::string name;  ///< With the calls around it.
  std::string label;
  Items inputs;
  size_t output_count = 1;

  AttrValue attr(std::string_view attribute) const { return find_attr(node.attrs, attribute); }
  bool flag(std::string_view attribute) const;
  /// 0 if there is none.
  int64_t type_attr(std::string_view attribute) const;

  /// Throws ModelError if there is no such input.
  const Item& input(size_t index) const;
  /// An input that must be a plain tensor or a variable.
  ValueId value(size_t index) const;

  ValueId add(std::string op, ValueIds operands, Attributes attributes = {}) const {
    return block.add(std::move(op), label, std::move(operands), std::move(attributes));
  }
  ValueId cast(ValueId operand, DType to) const {
    return add("Cast", {operand}, {{"to", static_cast<int64_t>(to)}});
  }

  /// Adds the node as "tf.NAME", on these operands.
  ValueIds add_as_is(ValueIds operands) const;
  /// Adds it under a name that nothing implements, so that it is reported if an output needs it.
  Items add_unsupported(std::string_view why) const;
  Items tensors(const ValueIds& values) const;
};

// Each gives nothing for a node that is not its kind.
std::optional<Items> import_list_operator(const Site& site);
std::optional<Items> import_complex_operator(const Site& site);

}  // namespace lamina::formats::tensorflow
