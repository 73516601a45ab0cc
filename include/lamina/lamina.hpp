#pragma once

// Lamina's C++ interface. A failure is an Error: see error.hpp. Tensors are described in tensor.hpp.

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "lamina/error.hpp"
#include "lamina/tensor.hpp"

namespace lamina {

/// Such as "0.1.0".
LAMINA_API std::string_view version();

/// Reads a size such as "256MiB", "1.5GB", "64M" or "4096". kB, MB, GB and TB are powers of 1000; KiB and K,
/// MiB and M and so on are powers of 1024. Throws InputError.
LAMINA_API std::int64_t parse_bytes(std::string_view size);

/// Where a model comes from. Its format is told by its content.
class LAMINA_API Source {
 public:
  /// A file or a SavedModel's folder, which must not be changed in place while a Model made from it is alive.
  static Source file(std::string path) { return {std::move(path), nullptr}; }
  /// A file's contents. Such a model cannot have external data or variables.
  static Source bytes(std::string contents) {
    return {{}, std::make_shared<const std::string>(std::move(contents))};
  }

  /// Empty for `bytes`.
  const std::string& path() const { return path_; }
  /// Null for `file`.
  const std::shared_ptr<const std::string>& contents() const { return contents_; }

 private:
  Source(std::string path, std::shared_ptr<const std::string> contents)
      : path_(std::move(path)), contents_(std::move(contents)) {}

  std::string path_;
  std::shared_ptr<const std::string> contents_;
};

/// The sizes that a dim may take, both ends included. Equal ends fix it.
struct DimRange {
  std::int64_t min = 0;
  std::optional<std::int64_t> max;
};

/// A size, or the name of one.
using Dim = std::variant<std::int64_t, std::string>;

/// How a model is loaded. They hold for all its calls.
struct Options {
  /// 0: as many as the CPUs that the process may use.
  int threads = 0;
  /// The most working memory that a call may use, in bytes: all but the weights, its inputs and its outputs.
  /// By default, what the process can have.
  std::optional<std::int64_t> memory_budget;
  /// Gives the same bits whatever the thread count, budget and region, on one CPU type and build.
  bool deterministic = false;
  /// Fixes or bounds dims of the inputs, by name.
  std::map<std::string, DimRange> dims;
  /// Replaces the declared shapes of inputs. An overridable input that is named here becomes a plain one.
  /// A TensorFlow graph is cut at any other tensor that is named here.
  std::map<std::string, std::vector<Dim>> input_shapes;
  /// The tensors to compute; if empty, the model's own outputs.
  std::vector<std::string> outputs;
  /// How many plans to keep; 0 plans every call anew.
  std::int64_t cache_capacity = 10'000;
  /// The most memory that those plans may take.
  std::int64_t cache_bytes = std::int64_t{16} << 20;
  /// If false, the model loads at once and can be planned and sliced, but not run.
  bool loads_weights = true;
  /// The signature of a SavedModel; if empty, "serving_default", or the only one.
  std::string signature;
  /// A function of a TensorFlow model, to be taken on its own. Its arguments are the inputs.
  std::string function;
};

/// An input or output of a model. A dim that is no number is a Python expression over the input dims.
struct TensorInfo {
  std::string name;
  DType dtype = DType::undefined;
  std::optional<std::vector<Dim>> shape;  ///< Absent when the rank is unknown.
  bool is_sequence = false;  ///< Then `dtype` and `shape` describe each item, with -1 for a dim that varies.
  bool is_optional = false;  ///< Of ONNX's optional type: it may be empty.
  bool is_needed = true;     ///< False for an input on which no output depends. A call may leave it out.
};

/// The tensor of this name, or null. As in TensorFlow, "x" and "x:0" name the same one, here and in all
/// calls.
LAMINA_API const TensorInfo* find_tensor(const std::vector<TensorInfo>& tensors, std::string_view name);

/// What an ONNX file says about itself.
struct Metadata {
  std::string producer_name;
  std::string graph_name;
  std::string domain;
  std::string description;  ///< The model's `doc_string`.
  std::string graph_description;
  std::optional<std::int64_t> version;        ///< Its `model_version`.
  std::map<std::string, std::string> custom;  ///< Its `metadata_props`.
  /// Of the inputs and outputs, with the file's own names for dims, and -1 for a free dim that has none.
  std::map<std::string, std::vector<Dim>> declared_shapes;
};

/// Compiles nothing. A TensorFlow model's is empty. Throws ModelError.
LAMINA_API Metadata read_metadata(const Source& source);

/// The inputs of a call, by name, in any strides.
using Feeds = std::map<std::string, Tensor, std::less<>>;

/// An output. An empty optional has neither a tensor nor a sequence.
struct NamedTensor {
  std::string name;
  Tensor tensor;
  std::optional<std::vector<Tensor>> sequence;
};

/// The half-open range [begin, end) of an axis, as a slice in NumPy: negative ends count from the back,
/// and ends beyond the axis are clipped.
struct Slice {
  std::int64_t begin = 0;
  std::int64_t end = INT64_MAX;
};

/// Parts of tensors, by name. Axes after the last slice are whole.
using Regions = std::map<std::string, std::vector<Slice>>;

/// Sizes of input dims, by name.
using DimValues = std::map<std::string, std::int64_t>;

/// The same findings for programs and for people. docs/memory.md describes the fields. In the summary,
/// control characters in names are escaped.
struct Report {
  std::string json;
  std::string summary;
};

/// The times of the kernels of some calls, which must not run at once. Copies share it.
class LAMINA_API Profile {
 public:
  Profile();

  /// The mean time of a call by operator and by node, with the GFLOP/s and GB/s that each achieved.
  Report report() const;
  /// Writes what each thread ran when, for chrome://tracing or Perfetto.
  void save_trace(const std::string& path) const;

 private:
  friend class Model;
  struct Impl;
  std::shared_ptr<Impl> impl_;
};

/// A call was cancelled, or passed its time limit. The model stays usable.
class LAMINA_API CancelledError : public Error {
 public:
  using Error::Error;
};

/// What one call computes, where it puts it, and how it is watched.
struct RunOptions {
  /// If not empty, only these parts of these outputs are computed and returned.
  Regions regions;
  /// The inputs that are sequences. An optional input that is given neither here nor in the feeds is empty.
  std::map<std::string, std::vector<Tensor>> sequences;
  /// The caller's storage for outputs, or for their regions, in any strides. It must not overlap an input.
  std::map<std::string, Tensor> out;
  /// Called often, on the calling thread, with the share of the work that is done. It may throw to stop the
  /// call.
  std::function<void(double)> progress;
  /// Computes only this rank's share of the outputs, or of their regions: see Model::output_regions.
  int rank = 0;
  int world_size = 1;
  /// The sizes of the whole inputs. With them, a feed may hold only the region that the call needs of it.
  std::optional<DimValues> dims;
  /// The call adds its kernels' times to it.
  std::optional<Profile> profile;
  /// After this many seconds the call throws CancelledError. The arrays of `out` are then partly written.
  std::optional<double> time_limit;
  /// So it does once another thread sets this flag, which must outlive the call.
  const std::atomic<bool>* cancel = nullptr;
};

/// The device that a report is for. Only "cpu" can run; docs/targets.md describes the others.
struct TargetOptions {
  /// "cpu", "ascend", or the path of a profile.
  std::string target = "cpu";
  /// Tensors that are neither rounded up to the target's alignment nor padded.
  std::vector<std::string> exact_sizes;
};

/// The state of a model's cache of plans.
struct CacheInfo {
  std::int64_t hits = 0;     ///< Look-ups that found a plan.
  std::int64_t misses = 0;   ///< Look-ups that found none.
  std::int64_t entries = 0;  ///< Plans that are kept now.
  std::int64_t bytes = 0;    ///< The memory that they take.
};

/// A compiled model. It runs at any input size that its rules allow, and from several threads at once.
/// Copies share it.
class LAMINA_API Model {
 public:
  /// Throws ModelError, UnsupportedError, or InputError for options that do not suit the model.
  static Model load(const Source& source, const Options& options = {});

  /// In the model's order, without the overridable ones.
  const std::vector<TensorInfo>& inputs() const;
  /// The inputs for which the file has a value. They are constants, unless a call feeds some: the model is
  /// then compiled once more for that set of names. Shapes are as the file declares them, with -1 for a free
  /// dim.
  const std::vector<TensorInfo>& overridable_inputs() const;
  /// In the model's order, or that of Options::outputs.
  const std::vector<TensorInfo>& outputs() const;

  /// Returns the outputs in the model's order, row-major and owned by the caller. Throws InputError,
  /// BudgetError or CancelledError.
  std::vector<NamedTensor> run(const Feeds& feeds, const RunOptions& options = {}) const;

  /// Runs the model node by node, and throws an InputError that names the first to make a NaN, or a +inf that
  /// reaches an output. It compiles the model anew and stores each tensor whole, so it may throw BudgetError.
  /// Of `options`, only `sequences`, `progress`, `time_limit` and `cancel` apply.
  void check_finite(const Feeds& feeds, const RunOptions& options = {}) const;

  /// The shapes that `run` would return, for those outputs whose shapes follow from the shapes of the feeds.
  std::map<std::string, std::vector<std::int64_t>> output_shapes(const Feeds& feeds,
                                                                 const Regions& regions = {}) const;

  // These run nothing. `dims` may leave out a dim that is fixed, or that follows from the others.

  /// A rank's share of each output, or of the given regions. The shares of all ranks are disjoint and cover
  /// them. One may be empty, and only rank 0 has a scalar.
  Regions output_regions(const DimValues& dims, int rank, int world_size, const Regions& regions = {}) const;
  /// The part of each input that these parts of outputs depend on.
  Regions input_regions(const Regions& outputs, const DimValues& dims) const;
  /// The same, with the halo and the alignment of each axis.
  Report slice(const Regions& outputs, const DimValues& dims, const TargetOptions& target = {}) const;
  /// The memory, arithmetic and tiles of a call. Throws BudgetError as the call would. If a dim is left out
  /// that Options::dims gives a range, the sizes are upper bounds over that range.
  Report plan(const DimValues& dims, const Regions& regions = {}, const TargetOptions& target = {}) const;
  /// The plan for the largest valid size of one dim that fits the memory budget.
  Report plan_largest(const std::string& dim, const DimValues& others, const Regions& regions = {},
                      const TargetOptions& target = {}) const;
  /// Writes a report from `plan` or `plan_largest` as a web page that needs no other file.
  void save_plan_page(const Report& plan, const std::string& path) const;

  CacheInfo cache_info() const;
  /// Gives back the working memory and the plans that are kept between calls.
  void trim() const;

 private:
  friend struct Internals;
  struct Impl;
  explicit Model(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}
  std::shared_ptr<Impl> impl_;
};

/// The shape of every tensor of a model, and the rules that its inputs must obey. Weights are not read.
class LAMINA_API Shapes {
 public:
  /// Of `options`, only `dims`, `input_shapes`, `outputs`, `signature` and `function` apply. Throws as
  /// Model::load does, but an operator that Lamina cannot run only leaves shapes unknown.
  static Shapes infer(const Source& source, const Options& options = {});

  /// The document that `lamina shapes --json` prints, with the explanation of a tensor if one is named.
  std::string json(const std::optional<std::string>& explained = {}) const;
  /// For people: inputs, outputs, rules, and what is unresolved.
  std::string summary() const;
  /// For people: every tensor.
  std::string table() const;
  /// For people: where each dim of a tensor comes from, or why it is unknown. Throws InputError.
  std::string explain(const std::string& tensor) const;

  /// Throws ModelError if an output of one of these operators has an unknown dim or rank.
  void require_known(const std::vector<std::string>& operators) const;
  /// Writes the model with these shapes in it. The file, which may be the source, changes only once it is
  /// whole. For a SavedModel, `path` is a folder.
  void save(const std::string& path) const;

 private:
  friend struct Internals;
  struct Impl;
  explicit Shapes(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}
  std::shared_ptr<Impl> impl_;
};

/// How one node of a model can be cut into pieces, and what each piece reads: see docs/formats.md.
class LAMINA_API NodeSlicer {
 public:
  /// `node` is the name of a node, or of one of its outputs. `options` must fix the dims that it depends on.
  static NodeSlicer load(const Source& source, const std::string& node, const Options& options = {},
                         const TargetOptions& target = {});

  // With `stored`, shapes and regions are those of the outputs in the target's formats.
  std::vector<TensorInfo> outputs(bool stored = false) const;
  /// The splittable axes, and the slice of each input that `regions` need; by default, all outputs whole.
  Report slice(const Regions& regions = {}, bool stored = false) const;

 private:
  struct Impl;
  explicit NodeSlicer(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}
  std::shared_ptr<Impl> impl_;
};

/// Reads a NumPy .npy file. Throws InputError.
LAMINA_API Tensor load_npy(const std::string& path);
/// Reads a .npy file, a .npz archive or an ONNX .pb tensor, told apart by content. The arrays have the names
/// that the file gives them; that of a .npy file is empty. Throws InputError.
LAMINA_API Feeds load_arrays(const std::string& path);
/// Writes a NumPy .npy file, which appears under `path` only once it is whole.
LAMINA_API void save_npy(const std::string& path, const Tensor& tensor);

/// A .npy file that is filled in place, so it may be larger than memory. Copies share it.
class LAMINA_API NpyWriter {
 public:
  /// Reserves the space in a temporary file, which is removed unless it is committed.
  NpyWriter(const std::string& path, DType dtype, std::vector<std::int64_t> shape);

  /// The file's elements, for RunOptions::out.
  const Tensor& tensor() const;
  /// Where the file lies until it is committed, for a signal handler to remove.
  const std::string& temporary_path() const;
  /// Gives the file its name.
  void commit() const;

 private:
  struct Impl;
  std::shared_ptr<Impl> impl_;
};

/// Lets the system take back the resident pages of a tensor from `load_npy` or an NpyWriter. Its elements
/// stay as they are. Any other tensor is left alone.
LAMINA_API void release_pages(const Tensor& tensor);

}  // namespace lamina
