#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/syntax.h"
#include "cli/text.h"
#include "lamina/lamina.hpp"

namespace lamina::cli {

void shapes(const ModelArguments& model, const ShapesArguments& arguments) {
  const Shapes inferred = Shapes::infer(Source::file(model.path), parse_options(model));
  // Whatever can fail comes before the file is written.
  inferred.require_known(arguments.known_operators);
  const std::string report = model.json            ? inferred.json(arguments.explained)
                             : arguments.explained ? inferred.explain(*arguments.explained)
                             : arguments.all       ? inferred.table()
                                                   : inferred.summary();
  if (const auto& path = arguments.output_path) write_uninterrupted(*path, [&] { inferred.save(*path); });
  print(report);
}

}  // namespace lamina::cli
