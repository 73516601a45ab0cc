#pragma once

// The commands, and their arguments as the user typed them. main.cpp alone knows the option parser.

#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace lamina::cli {

/// An argument is malformed, whatever the model.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct ModelArguments {
  std::string path;
  std::vector<std::string> dims;
  std::vector<std::string> shapes;
  std::vector<std::string> outputs;
  std::string signature;
  std::string function;
  std::optional<std::string> memory_budget;
  int threads = 0;
  bool deterministic = false;
  bool json = false;
};

/// What one call of a model is given.
struct CallArguments {
  std::vector<std::string> inputs;
  std::vector<std::string> regions;
  bool random = false;
  std::string trace_path;
  std::optional<double> time_limit;
  std::string target = "cpu";
  std::vector<std::string> exact_sizes;
};

struct RunArguments {
  std::string output_folder;
  std::vector<std::string> dumps;
  bool checks_finite = false;
};

void run(const ModelArguments& model, const CallArguments& call, const RunArguments& arguments);

struct ShapesArguments {
  bool all = false;
  std::optional<std::string> explained;
  std::vector<std::string> known_operators;
  std::optional<std::string> output_path;
};

void shapes(const ModelArguments& model, const ShapesArguments& arguments);

/// `largest` names the dim to search for, if any, and `page` a file for the web page.
void plan(const ModelArguments& model, const CallArguments& call, const std::optional<std::string>& largest,
          const std::optional<std::string>& page);

void slice(const ModelArguments& model, const CallArguments& call);
/// With `stored`, the regions index the outputs as the target stores them.
void slice_node(const ModelArguments& model, const CallArguments& call, const std::string& node, bool stored);

/// Times `runs` calls; if that is 0, as many as fit in `seconds`.
void bench(const ModelArguments& model, CallArguments call, int runs, double seconds);

}  // namespace lamina::cli
