// libFuzzer's entry points. One program holds all targets, and `--target=NAME` chooses one.

#include <cstdio>
#include <cstdlib>

#include "fuzz/mutator.h"
#include "fuzz/targets.h"

namespace lamina::fuzz {
namespace {

struct Target {
  std::string_view option;
  void (*run)(std::string_view);
  /// How many of ten mutations keep the input a protocol buffer.
  unsigned structured;
};

constexpr Target kTargets[] = {
    {"--target=onnx", read_model, 6},      {"--target=tensorflow", read_model, 7},
    {"--target=bundle", read_bundle, 3},   {"--target=arrays", read_arrays, 2},
    {"--target=profile", read_profile, 0}, {"--target=options", read_options, 0},
    {"--target=graphs", run_graph, 10},
};

const Target* chosen = nullptr;

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

size_t LLVMFuzzerMutate(std::uint8_t* data, size_t size, size_t capacity);

int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  for (int index = 1; index < *count; ++index) {
    for (const Target& target : kTargets) {
      if (target.option == (*arguments)[index]) chosen = &target;
    }
  }
  if (chosen != nullptr) return 0;
  std::fputs("expected one of:\n", stderr);
  for (const Target& target : kTargets) std::fprintf(stderr, "  %s\n", target.option.data());
  std::exit(2);
}

int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  attempt([&] { chosen->run({reinterpret_cast<const char*>(data), size}); });
  return 0;
}

size_t LLVMFuzzerCustomMutator(std::uint8_t* data, size_t size, size_t capacity, unsigned seed) {
  if (seed % 10 >= chosen->structured) return LLVMFuzzerMutate(data, size, capacity);
  static Mutator mutator;
  auto* letters = reinterpret_cast<char*>(data);
  const std::string mutant = mutator.mutate({letters, size}, seed);
  return mutant.size() <= capacity ? mutant.copy(letters, capacity) : size;
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace lamina::fuzz
