// Einsum becomes views, sums and matrix products, taking its operands from left to right.
#include <map>

#include "ops/layout/families.h"
#include "ops/layout/rules.h"

namespace lamina::ops::layout {
namespace {

/// One character an axis: its letter, or for an axis of the ellipsis, its place there counted from the end.
using Labels = std::string;
constexpr std::string_view kEllipsis = "...";

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

Labels filter(Labels labels, const Labels& others, bool shared) {
  std::erase_if(labels, [&](char label) { return has(others, label) != shared; });
  return labels;
}
Labels common(const Labels& labels, const Labels& others) { return filter(labels, others, true); }
Labels without(const Labels& labels, const Labels& others) { return filter(labels, others, false); }

Labels distinct(const Labels& labels) {
  Labels result;
  for (const char label : labels) {
    if (!has(result, label)) result += label;
  }
  return result;
}

/// Where in `labels` each of `wanted` is.
std::vector<int64_t> positions(const Labels& wanted, const Labels& labels) {
  std::vector<int64_t> result;
  for (const char label : wanted) result.push_back(static_cast<int64_t>(labels.find(label)));
  return result;
}

/// One side of a comma or an arrow.
class Term {
 public:
  explicit Term(std::string spelling) : letters_(std::move(spelling)), ellipsis_(letters_.find(kEllipsis)) {
    if (has_ellipsis()) letters_.erase(ellipsis_, kEllipsis.size());
    for (const char c : letters_) {
      if ((c < 'a' || c > 'z') && (c < 'A' || c > 'Z')) {
        fail<ModelError>("a term of the equation may hold only letters and one '...'");
      }
    }
  }

  bool has_ellipsis() const { return ellipsis_ != Labels::npos; }
  int letter_count() const { return static_cast<int>(letters_.size()); }

  Labels labels(int ellipsis_rank) const {
    Labels result = letters_;
    for (int place = 1; has_ellipsis() && place <= ellipsis_rank; ++place) {
      result.insert(ellipsis_, 1, static_cast<char>(place));
    }
    return result;
  }

 private:
  Labels letters_;
  size_t ellipsis_;
};

std::vector<Term> split_terms(const std::string& list) {
  std::vector<Term> terms;
  for (size_t begin = 0; begin <= list.size();) {
    const size_t end = std::min(list.find(',', begin), list.size());
    terms.emplace_back(list.substr(begin, end - begin));
    begin = end + 1;
  }
  return terms;
}

class Einsum final : public Operator {
 public:
  void infer(Inference& node) override {
    const DType dtype = node.common_dtype(0, node.input_count());
    if (!node.attributes().has("equation")) fail<ModelError>("attribute 'equation' is missing");
    std::string equation = node.attributes().get_string("equation", "");
    std::erase(equation, ' ');
    const size_t arrow = equation.find("->");
    const int ellipsis_rank = read_inputs(node, split_terms(equation.substr(0, arrow)));
    output_ = Term(arrow == std::string::npos ? implicit_output() : equation.substr(arrow + 2))
                  .labels(ellipsis_rank);
    if (distinct(output_) != output_ || !without(output_, labels_from(0)).empty()) {
      fail<ModelError>("each output letter of '{}' must appear once there, and in some input", equation);
    }
    node.set_output(0, dtype, shape_of(output_));
  }

  bool lower(Builder& builder) const override {
    Operand result = summed(builder, operand(builder, 0), output_ + labels_from(1));
    for (size_t index = 1; index < inputs_.size(); ++index) {
      const Labels needed = output_ + labels_from(index + 1);
      const Operand next = summed(builder, operand(builder, index), needed + result.labels);
      result = product(builder, result, next, needed);
    }
    builder.replace_output(0, arranged(builder, result, output_));
    return true;
  }

 private:
  struct Operand {
    ValueId value;
    Labels labels;
  };

  /// Returns the number of axes in the ellipsis.
  int read_inputs(Inference& node, const std::vector<Term>& terms) {
    if (terms.size() != node.input_count()) {
      fail<ModelError>("the equation has {} terms, but the node has {} inputs", terms.size(),
                       node.input_count());
    }
    int ellipsis_rank = 0;
    for (size_t index = 0; index < terms.size(); ++index) {
      const Term& term = terms[index];
      const int spare = term.has_ellipsis() ? std::max(node.rank(index) - term.letter_count(), 0) : 0;
      const Shape shape = node.shape(index, term.letter_count() + spare);
      ellipsis_rank = std::max(ellipsis_rank, spare);
      const Labels& labels = inputs_.emplace_back(term.labels(spare));
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        node.require(equal(shape[axis], shape[labels.find(labels[axis])]),
                     "the axes of a diagonal must agree");
        Expr& dim = dims_.try_emplace(labels[axis], shape[axis]).first->second;
        dim = node.broadcast(Shape(1, dim), Shape(1, shape[axis]))[0];
      }
    }
    return ellipsis_rank;
  }

  std::string implicit_output() const {
    const Labels all = labels_from(0);
    std::string spelling(kEllipsis);
    for (const auto& entry : dims_) {
      if (entry.first >= 'A' && std::count(all.begin(), all.end(), entry.first) == 1) spelling += entry.first;
    }
    return spelling;
  }

  Labels labels_from(size_t first_input) const {
    Labels labels;
    for (size_t index = first_input; index < inputs_.size(); ++index) labels += inputs_[index];
    return labels;
  }

  Shape shape_of(const Labels& labels) const {
    Shape shape;
    for (const char label : labels) shape.push_back(dims_.at(label));
    return shape;
  }

  /// An input with each label once, at its full size.
  Operand operand(Builder& builder, size_t index) const {
    Operand result{builder.input(index), distinct(inputs_[index])};
    if (result.labels != inputs_[index]) {
      result.value = builder.add("lamina.Diagonal", {result.value},
                                 {{"targets", positions(inputs_[index], result.labels)}});
    }
    const Shape shape = shape_of(result.labels);
    if (*builder.type(result.value).shape != shape) {
      result.value = builder.add("Expand", {result.value, builder.ints(shape)});
    }
    return result;
  }

  static Operand summed(Builder& builder, const Operand& from, const Labels& kept) {
    const std::vector<int64_t> axes = positions(without(from.labels, kept), from.labels);
    if (axes.empty()) return from;
    return {
        builder.add("ReduceSum", {from.value, builder.constant(int_list(axes))}, {{"keepdims", int64_t{0}}}),
        common(from.labels, kept)};
  }

  static ValueId arranged(Builder& builder, const Operand& from, const Labels& order) {
    return transpose(builder, from.value, positions(order, from.labels));
  }

  Operand product(Builder& builder, const Operand& a, const Operand& b, const Labels& needed) const {
    const Labels batch = common(common(a.labels, b.labels), needed);
    const Labels inner = without(common(a.labels, b.labels), needed);
    const Labels rows = without(a.labels, b.labels);
    const Labels columns = without(b.labels, a.labels);
    const auto matrices = [&](const Operand& from, const Labels& down, const Labels& across) {
      Shape shape = shape_of(batch);
      shape.push_back(sym::product(shape_of(down)));
      shape.push_back(sym::product(shape_of(across)));
      return builder.reshape(arranged(builder, from, batch + down + across), shape);
    };
    const ValueId result = builder.add(inner.empty() ? "Mul" : "MatMul",
                                       {matrices(a, rows, inner), matrices(b, inner, columns)});
    const Labels labels = batch + rows + columns;
    return {builder.reshape(result, shape_of(labels)), labels};
  }

  std::vector<Labels> inputs_;
  Labels output_;
  std::map<char, Expr> dims_;
};

}  // namespace
}  // namespace lamina::ops::layout

void lamina::ops::register_einsum(Registry& registry) {
  registry.add<layout::Einsum>("Einsum", {1, Arity::kMany});
}
