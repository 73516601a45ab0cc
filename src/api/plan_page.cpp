#include <array>
#include <filesystem>
#include <system_error>

#include "api/load.h"
#include "api/model.h"
#include "base/atomic_file.h"
#include "report/page.h"

namespace lamina {
namespace {

std::string title_of(const Source& source) {
  const std::filesystem::path path(source.path());
  return (path.has_filename() ? path : path.parent_path()).filename().string();
}

}  // namespace

void Model::save_plan_page(const Report& plan, const std::string& path) const {
  const auto page_within = [&](const compile::DimBounds& bounds) {
    const compile::Analysis analysis(api::load_graph(impl_->file, impl_->path, impl_->load_options), bounds);
    return report::plan_page(title_of(impl_->origin), plan.json, analysis);
  };
  std::string page;
  try {
    page = page_within({});  // A dim that is fixed would have no rules left to show.
  } catch (const Error&) {
    page = page_within(api::dim_bounds(impl_->load_options));
  }
  try {
    write_file_atomically(path, std::array{std::string_view(page)});
  } catch (const std::system_error& error) {
    fail<Error>("{}: cannot write the page: {}", path, error.code().message());
  }
}

}  // namespace lamina
