#pragma once

#include "compile/analysis.h"

namespace lamina::report {

/// One place on the way back from a dim to where it comes from.
struct Step {
  std::string size;  ///< Empty where the rank is unknown.
  std::string tensor;
  std::optional<int> axis;
  std::optional<int> element;
  std::string node;  ///< Empty for an input or a constant.
  std::string why;
  std::string advice;  ///< Only where knowledge is lost.
};

struct Explanation {
  std::string tensor;
  const Type* type;
  std::vector<std::vector<Step>> dims;
  std::vector<Step> rank;  ///< Why it is unknown, if it is.
};

/// Throws InputError, with similar names, if there is no such tensor.
Explanation explain(const compile::Analysis& analysis, const std::string& tensor);

std::string explanation_text(const Explanation& explanation);

}  // namespace lamina::report
