#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "plan/launch.h"

namespace lamina::plan {

/// What ran when, over one or more calls. Times are microseconds since the trace was made.
struct Trace {
  struct Piece {
    int worker;
    double begin;
    double end;
  };
  /// One launch, or one dynamic node.
  struct Step {
    std::string op;
    std::string node;
    double flops = 0;
    double bytes = 0;  ///< Of the operands and weights that it reads and writes, each counted once.
    double begin = 0;
    double end = 0;
    std::vector<Piece> pieces;
  };

  double now() const {
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  }

  /// A step for a launch with these operands, but for its times.
  Step& add(const Launch& launch, const ops::Operands& operands);

  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
  std::vector<Step> steps;
  int64_t calls = 0;
};

}  // namespace lamina::plan
