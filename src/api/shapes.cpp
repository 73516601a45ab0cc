#include "report/shapes.h"

#include "api/load.h"

namespace lamina {

struct Shapes::Impl {
  Impl(const Source& source, const Options& options)
      : file(api::read_source(source)),
        analysis(api::load_graph(file, source, options), api::dim_bounds(options)) {}

  Bytes file;
  compile::Analysis analysis;
};

Shapes Shapes::infer(const Source& source, const Options& options) {
  return Shapes(std::make_shared<Impl>(source, options));
}

std::string Shapes::json() const { return report::shapes_json(impl_->analysis); }
std::string Shapes::summary() const { return report::shapes_summary(impl_->analysis); }
std::string Shapes::table() const { return report::shapes_table(impl_->analysis); }

}  // namespace lamina
