#include <CLI/CLI.hpp>
#include <cstdio>
#include <new>

#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/text.h"
#include "lamina/lamina.hpp"
#include "report/similar_names.h"

namespace lamina::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;

/// An option that may be given several times, each with one value.
void add_list(CLI::App& command, const char* names, std::vector<std::string>& values, const char* syntax,
              const char* help) {
  command.add_option(names, values, help)->type_name(syntax)->allow_extra_args(false);
}

CLI::App& add_command(CLI::App& app, const char* name, const char* help, ModelArguments& model) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.add_option("MODEL", model.path, "An ONNX file, a TensorFlow GraphDef or a SavedModel folder")
      ->type_name("")
      ->required();
  add_list(command, "--dim", model.dims, "NAME=SIZE", "Fix a dim (seq=128) or bound it (seq=1:512)");
  add_list(command, "--shape", model.shapes, "INPUT=DIMS",
           "Replace an input's shape (image=1,3,height,width)");
  add_list(command, "--output", model.outputs, "TENSOR", "Use this tensor in place of the model's outputs");
  command.add_option("--signature", model.signature, "A SavedModel's signature (default: serving_default)")
      ->type_name("NAME");
  command.add_option("--function", model.function, "Take one function of a TensorFlow model on its own")
      ->type_name("NAME")
      ->excludes("--signature");
  command.add_flag("--json", model.json, "Print one JSON document");
  return command;
}

/// The options that shape a call's plan.
void add_plan_options(CLI::App& command, ModelArguments& model, CallArguments& call) {
  add_list(command, "--region", call.regions, "SLICE", "Compute only this part of an output ('y[:, 0:64]')");
  command.add_option("--threads", model.threads, "Default: the CPUs that the process may use")
      ->check(CLI::Range(1, 1024).description(""))
      ->type_name("N");
  command.add_option("--memory-budget", model.memory_budget, "Limit the working memory (256MiB, 1.5GB)")
      ->type_name("SIZE");
  command.add_flag("--deterministic", model.deterministic,
                   "The same bits for any threads, budget and region");
}

void add_call_options(CLI::App& command, ModelArguments& model, CallArguments& call) {
  add_list(command, "-i,--input", call.inputs, "NAME=FILE",
           "Read an input from a .npy or ONNX .pb file; -i FILE.npz reads inputs by name");
  add_plan_options(command, model, call);
  command.add_option("--profile", call.trace_path, "Write a Chrome trace of the kernels")
      ->type_name("TRACE.json");
}

void add_target_option(CLI::App& command, CallArguments& call) {
  command.add_option("--target", call.target, "Report for this device: cpu (default), ascend, or a profile")
      ->type_name("NAME|FILE");
}

/// A line that names the command which the first stray word may have meant, or nothing.
std::string command_hint(const CLI::App& app) {
  const std::vector<std::string> words = app.remaining();
  if (words.empty() || !app.get_subcommands().empty()) return "";
  std::vector<std::string> commands;
  for (const CLI::App* command : app.get_subcommands({})) commands.push_back(command->get_name());
  const std::vector<std::string> similar = report::similar_names(words[0], commands);
  return similar.empty() ? "" : "Did you mean `lamina " + similar[0] + "`?\n";
}

int parse_and_run(int argc, char** argv) {
  ModelArguments model;
  CallArguments call;
  RunArguments run_arguments;
  ShapesArguments shapes_arguments;
  std::optional<std::string> largest;
  std::optional<std::string> page;
  int runs = 0;
  double seconds = 2;

  CLI::App app("Lamina runs a neural network on the CPU, at any input size.", "lamina");
  app.set_version_flag("--version", "lamina " + std::string(version()));
  app.get_formatter()->column_width(28);
  app.require_subcommand(0, 1);
  // A complaint repeats the arguments, which may be names from a model.
  app.failure_message([](const CLI::App* failed, const CLI::Error& error) {
    return one_line(error.what()) + "\n" + command_hint(*failed) + "Run with --help for more information.\n";
  });

  CLI::App& run_command =
      add_command(app, "run", "Run a model on .npy, .npz or .pb files, or made-up inputs", model);
  add_call_options(run_command, model, call);
  run_command.add_flag("--random", call.random, "Make up the inputs that -i leaves out; --dim sizes them");
  run_command.add_option("-o,--output-dir", run_arguments.output_folder, "Write each output as DIR/NAME.npy")
      ->type_name("DIR");
  run_command
      .add_option("--time-limit", call.time_limit, "Fail if the call, or the check, takes more seconds")
      ->check(CLI::Range(0.0, 1e9).description(""))
      ->type_name("S");
  add_list(run_command, "--dump", run_arguments.dumps, "TENSOR",
           "Give this tensor too; a glob gives several");
  run_command.add_flag("--check-finite", run_arguments.checks_finite,
                       "Fail, naming the first node that makes a NaN");
  run_command.callback([&] { run(model, call, run_arguments); });
  run_command.footer(R"(Examples:
  lamina run unet.onnx -i image=cells.npy -o results
  lamina run unet.onnx -i image=slide.npy -o results --memory-budget 128MiB
  lamina run unet.onnx -i image=cells.npy -o results --region 'logits[:, :, 0:64, 128:192]'
  lamina run unet.onnx -i image=cells.npy -o results --dump 'join*' --check-finite
  lamina run bert.onnx --random --dim batch=1 --dim seq=128)");

  CLI::App& shapes_command =
      add_command(app, "shapes", "Print shapes as formulas, and the rules that inputs must obey", model);
  shapes_command.add_flag("--all", shapes_arguments.all,
                          "List every tensor, not only the inputs and outputs");
  shapes_command
      .add_option("--explain", shapes_arguments.explained, "Trace where each dim of a tensor comes from")
      ->type_name("TENSOR")
      ->excludes("--all");
  shapes_command
      .add_option("--require-known", shapes_arguments.known_operators,
                  "Fail if such an operator has an unknown dim")
      ->type_name("OP,OP")
      ->delimiter(',')
      ->allow_extra_args(false);
  shapes_command
      .add_option("-o,--write", shapes_arguments.output_path, "Write the model with all shapes in it")
      ->type_name("PATH");
  shapes_command.callback([&] { shapes(model, shapes_arguments); });
  shapes_command.footer(R"(Examples:
  lamina shapes unet.onnx
  lamina shapes unet.onnx --all --dim height=256
  lamina shapes unet.onnx --explain logits
  lamina shapes unet.onnx --require-known Conv,Resize -o annotated.onnx
  lamina shapes resnet.onnx --shape image=batch,3,height,width --json
  lamina shapes frozen.pb --output logits -o annotated.pb)");

  CLI::App& plan_command =
      add_command(app, "plan", "Forecast a call's memory, arithmetic and tiles, without running it", model);
  add_plan_options(plan_command, model, call);
  add_target_option(plan_command, call);
  add_list(plan_command, "--exact-size", call.exact_sizes, "TENSOR", "Neither round up nor pad this tensor");
  plan_command.add_option("--largest", largest, "Find the largest size of this dim that fits the budget")
      ->type_name("DIM")
      ->needs("--memory-budget");
  plan_command.add_option("--html", page, "Write the plan as a web page too")->type_name("FILE");
  plan_command.callback([&] { plan(model, call, largest, page); });
  plan_command.footer(R"(Examples:
  lamina plan unet.onnx --dim height=4096 --dim width=4096 --memory-budget 128MiB
  lamina plan unet.onnx --dim height=4096 --dim width=4096 --html plan.html
  lamina plan bert.onnx --dim batch=1 --memory-budget 16MiB --largest seq --json)");

  CLI::App& slice_command =
      add_command(app, "slice", "Find the part of each input that a part of an output needs", model);
  add_list(slice_command, "--region", call.regions, "SLICE",
           "The part of an output ('y[:, 0:64]'); default: all");
  add_target_option(slice_command, call);
  std::optional<std::string> node;
  bool stored = false;
  slice_command.add_option("--node", node, "Slice only this node, and list its splittable axes")
      ->type_name("NAME");
  slice_command.add_flag("--stored", stored, "Read --region in the target's storage format")->needs("--node");
  slice_command.callback([&] { node ? slice_node(model, call, *node, stored) : slice(model, call); });
  slice_command.footer(R"(Examples:
  lamina slice unet.onnx --dim height=1024 --dim width=1024 --region 'logits[:, :, 256:320, 0:64]'
  lamina slice resnet.onnx --dim batch=1 --node conv1 --region '[:, :, 0:56]' --target ascend)");

  CLI::App& bench_command =
      add_command(app, "bench", "Time a model; inputs that -i leaves out are made up", model);
  add_call_options(bench_command, model, call);
  bench_command.add_option("--seconds", seconds, "How long to keep calling (default: 2)")
      ->check(CLI::Range(0.0, 1e6).description(""))
      ->type_name("S");
  bench_command.add_option("--runs", runs, "Time exactly this many calls")
      ->check(CLI::Range(1, 100'000'000).description(""))
      ->type_name("N")
      ->excludes("--seconds");
  bench_command.callback([&] { bench(model, call, runs, seconds); });
  bench_command.footer(R"(Examples:
  lamina bench bert.onnx --dim batch=1 --dim seq=128
  lamina bench unet.onnx -i image=cells.npy --threads 1 --runs 20 --json)");

  app.footer(R"(`lamina COMMAND --help` has each command's options, with examples.
Exit status: 0; 1 for a bad model, input or budget; 2 for wrong usage; 130 if interrupted.)");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kWrongUsage;
  }
  if (!app.get_subcommands().empty()) return 0;
  std::fputs(app.help().c_str(), stderr);
  return kWrongUsage;
}

int complain(const std::string& message, int status) {
  std::fflush(stdout);
  std::fprintf(stderr, "lamina: %s\n", message.c_str());
  return status;
}

}  // namespace
}  // namespace lamina::cli

int main(int argc, char** argv) {
  using namespace lamina::cli;
  exit_on_interrupt();
  try {
    const int status = parse_and_run(argc, argv);
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
    return complain("cannot write to standard output", kFailure);
  } catch (const UsageError& error) {
    return complain(lamina::message_of(error), kWrongUsage);
  } catch (const std::bad_alloc&) {
    return complain("out of memory", kFailure);
  } catch (const std::exception& error) {
    return complain(lamina::message_of(error), kFailure);
  }
}
