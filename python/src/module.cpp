// lamina._core: include/lamina/lamina.hpp in plain Python types. The package around it is the public face.

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "api/internals.h"
#include "arrays.h"
#include "base/printable.h"
#include "inspection.h"
#include "lamina/lamina.hpp"
#include "operators.h"
#include "signals.h"

namespace nb = nanobind;

namespace lamina::python {
namespace {

using Intervals = std::map<std::string, std::vector<std::pair<std::int64_t, std::int64_t>>>;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

template <class... Details>
void set_error(const char* class_name, const Error& error, Details... details) {
  const nb::object type = nb::module_::import_("lamina._errors").attr(class_name);
  PyErr_SetObject(type.ptr(), type(to_str(message_of(error)), details...).ptr());
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const ModelError& error) {
    set_error("ModelError", error);
  } catch (const UnsupportedError& error) {
    set_error("UnsupportedError", error);
  } catch (const InputError& error) {
    set_error("InputError", error);
  } catch (const BudgetError& error) {
    set_error("BudgetError", error, error.minimum_bytes());
  } catch (const CancelledError& error) {
    set_error("CancelledError", error);
  } catch (const Error& error) {
    set_error("Error", error);
  }
}

Regions to_regions(const Intervals& intervals) {
  Regions regions;
  for (const auto& [name, box] : intervals) {
    std::vector<Slice>& slices = regions[name];
    for (const auto& [begin, end] : box) slices.push_back({begin, end});
  }
  return regions;
}

Intervals to_intervals(const Regions& regions) {
  Intervals intervals;
  for (const auto& [name, slices] : regions) {
    auto& box = intervals[name];
    for (const Slice& slice : slices) box.emplace_back(slice.begin, slice.end);
  }
  return intervals;
}

nb::list describe(const std::vector<TensorInfo>& tensors) {
  nb::list result;
  for (const TensorInfo& info : tensors) {
    result.append(nb::make_tuple(to_str(info.name), to_str(name_of(info.dtype)), info.shape));
  }
  return result;
}

nb::object to_python(const NamedTensor& output) {
  if (!output.sequence) return output.tensor ? to_numpy(output.tensor) : nb::none();
  nb::list items;
  for (const Tensor& item : *output.sequence) items.append(to_numpy(item));
  return items;
}

std::string to_name(nb::handle key, const std::string& owner) {
  std::string name;
  if (!nb::try_cast(key, name))
    throw InputError("the name of " + owner + " must be a string, not " + nb::repr(key).c_str());
  return name;
}

nb::dict run(const Model& model, const nb::dict& arrays, const Intervals& regions, const nb::dict& targets,
             int rank, int world_size, std::optional<DimValues> dims, std::optional<double> timeout,
             nb::handle cancel) {
  BorrowedArrays borrowed;
  Feeds feeds;
  RunOptions options{.rank = rank, .world_size = world_size, .dims = std::move(dims), .time_limit = timeout};
  for (const auto& [key, array] : arrays) {
    std::string name = to_name(key, "an input");
    const TensorInfo* info = Internals::find_input(model, name);
    const DType dtype = info != nullptr ? info->dtype : DType::undefined;
    if (info != nullptr && (info->is_optional || !info->is_needed) && array.is_none()) continue;
    if (info != nullptr && info->is_sequence &&
        (nb::isinstance<nb::list>(array) || nb::isinstance<nb::tuple>(array))) {
      std::vector<Tensor>& items = options.sequences[name];
      for (const nb::handle item : array) items.push_back(borrowed.borrow(name, item, dtype));
    } else {
      Tensor tensor = borrowed.borrow(name, array, dtype);
      feeds.emplace(std::move(name), std::move(tensor));
    }
  }
  for (const auto& [key, array] : targets) {
    const std::string name = to_name(key, "an output");
    options.out[name] = borrowed.borrow_target(name, array);
  }
  options.regions = to_regions(regions);
  SignalCheck check_signals(cancel);
  options.progress = [&](double /*done*/) { check_signals(); };
  std::vector<NamedTensor> outputs;
  {
    const nb::gil_scoped_release released;
    outputs = model.run(feeds, options);
  }
  nb::dict result;
  for (const NamedTensor& output : outputs) {
    const nb::object name = to_str(output.name);
    result[name] = options.out.contains(output.name) ? nb::object(targets[name]) : to_python(output);
  }
  return result;
}

Intervals input_regions(const Model& model, const Intervals& outputs, const DimValues& dims) {
  return to_intervals(model.input_regions(to_regions(outputs), dims));
}

Intervals output_regions(const Model& model, const DimValues& dims, int rank, int world_size,
                         const Intervals& regions) {
  return to_intervals(model.output_regions(dims, rank, world_size, to_regions(regions)));
}

std::string plan(const Model& model, const DimValues& dims, const Intervals& intervals,
                 const std::optional<std::string>& largest, const std::string& target,
                 const std::vector<std::string>& exact, const std::optional<std::string>& page) {
  const TargetOptions options{target, exact};
  const Regions regions = to_regions(intervals);
  const Report report =
      largest ? model.plan_largest(*largest, dims, regions, options) : model.plan(dims, regions, options);
  if (page) model.save_plan_page(report, *page);
  return report.json;
}

nb::dict cache_info(const Model& model) {
  const CacheInfo info = model.cache_info();
  nb::dict result;
  result["hits"] = info.hits;
  result["misses"] = info.misses;
  result["entries"] = info.entries;
  result["bytes"] = info.bytes;
  return result;
}

void bound_dim(Options& options, const std::string& name, std::int64_t min, std::optional<std::int64_t> max) {
  options.dims[name] = {min, max};
}

void define(nb::module_& module) {
  nb::register_exception_translator(translate);
  module.attr("__version__") = to_str(version());
  module.def("parse_bytes", [](const std::string& size) { return parse_bytes(size); });

  nb::class_<Source>(module, "Source")
      .def_static("file",
                  [](const nb::bytes& path) {
                    return Source::file({path.c_str(), path.size()});
                  })
      .def_static("contents", [](const nb::bytes& data) {
        return Source::bytes({data.c_str(), data.size()});
      });

  nb::class_<Options>(module, "Options")
      .def(nb::init<>())
      .def_rw("threads", &Options::threads)
      .def_rw("memory_budget", &Options::memory_budget)
      .def_rw("deterministic", &Options::deterministic)
      .def_rw("input_shapes", &Options::input_shapes)
      .def_rw("outputs", &Options::outputs)
      .def_rw("signature", &Options::signature)
      .def_rw("function", &Options::function)
      .def_rw("cache_capacity", &Options::cache_capacity)
      .def_rw("cache_bytes", &Options::cache_bytes)
      .def("bound_dim", bound_dim, nb::arg("name"), nb::arg("min"), nb::arg("max").none());

  nb::class_<Model>(module, "Model")
      .def_static("load", Model::load, WithoutGil())
      .def("inputs", [](const Model& model) { return describe(model.inputs()); })
      .def("needed_inputs",
           [](const Model& model) {
             std::vector<TensorInfo> inputs = model.inputs();
             std::erase_if(inputs, [](const TensorInfo& input) { return !input.is_needed; });
             return describe(inputs);
           })
      .def("overridable_inputs", [](const Model& model) { return describe(model.overridable_inputs()); })
      .def("outputs", [](const Model& model) { return describe(model.outputs()); })
      .def("run", run, nb::arg("feeds"), nb::arg("regions"), nb::arg("out"), nb::arg("rank"),
           nb::arg("world_size"), nb::arg("dims").none(), nb::arg("timeout").none() = nb::none(),
           nb::arg("cancel").none() = nb::none())
      .def("output_regions", output_regions, WithoutGil())
      .def("input_regions", input_regions, WithoutGil())
      .def("plan", plan, nb::arg("dims"), nb::arg("regions"), nb::arg("largest").none(), nb::arg("target"),
           nb::arg("exact_sizes"), nb::arg("page").none(), WithoutGil())
      .def("cache_info", cache_info)
      .def("trim", &Model::trim, WithoutGil());

  define_inspection(module);
  define_operators(module);

  nb::class_<Shapes>(module, "Shapes")
      .def_static("infer", Shapes::infer, WithoutGil())
      .def("json", &Shapes::json, nb::arg("explained").none(), WithoutGil())
      .def("require_known", &Shapes::require_known, WithoutGil())
      .def("save", [](const Shapes& shapes, const nb::bytes& path) {
        const std::string name(path.c_str(), path.size());
        const nb::gil_scoped_release released;
        shapes.save(name);
      });
}

}  // namespace
}  // namespace lamina::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  // A model that a module-level variable still holds at exit is no leak.
  nb::set_leak_warnings(false);
  lamina::python::define(module);
}
