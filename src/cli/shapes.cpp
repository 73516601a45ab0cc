#include "cli/commands.h"
#include "cli/syntax.h"
#include "cli/text.h"
#include "lamina/lamina.hpp"

namespace lamina::cli {

void shapes(const ModelArguments& model, bool all) {
  const Shapes inferred = Shapes::infer(Source::file(model.path), parse_options(model));
  if (model.json) return print(inferred.json());
  print(all ? inferred.table() : inferred.summary());
}

}  // namespace lamina::cli
