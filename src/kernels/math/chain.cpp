#include "kernels/math/chain.h"

#include <algorithm>
#include <cstring>

namespace lamina::kernels {
namespace {

constexpr int64_t kBlock = 512;
constexpr size_t kBlockBytes = kBlock * sizeof(double);

using Kind = Chain::Operand::Kind;

/// A kernel of one operand takes no uniform one, so it gets a single element, whose result is then repeated.
void run_step(const Chain::Step& step, Row row) {
  if (step.operand_count > 1 || row.uniform == 0) return step.kernel(row);
  step.kernel({row.inputs, 0, row.output, 1});
  auto* output = static_cast<std::byte*>(row.output);
  const int64_t size = size_of(step.kernel.output);
  for (int64_t done = 1; done < row.count; done *= 2)
    std::memcpy(output + done * size, output, static_cast<size_t>(std::min(done, row.count - done) * size));
}

}  // namespace

void Chain::operator()(const Rows& rows) const {
  alignas(64) std::byte results[kMaxSteps][kBlockBytes];
  for (int64_t begin = 0; begin < rows.count; begin += kBlock) {
    for (size_t position = 0; position < steps.size(); ++position) {
      const Step& step = steps[position];
      Row row{.output = position + 1 < steps.size()
                            ? results[position]
                            : static_cast<std::byte*>(rows.output) + begin * size_of(output),
              .count = std::min(kBlock, rows.count - begin)};
      for (size_t i = 0; i < step.operand_count; ++i) {
        const Operand& operand = step.operands[i];
        if (operand.kind == Kind::step) {
          row.inputs[i] = results[operand.index];
        } else if (operand.kind == Kind::number || ((rows.uniform >> operand.index) & 1) != 0) {
          row.inputs[i] = operand.kind == Kind::number ? &operand.number : rows.inputs[operand.index];
          row.uniform |= std::uint32_t{1} << i;
        } else {
          row.inputs[i] = static_cast<const std::byte*>(rows.inputs[operand.index]) +
                          begin * size_of(inputs[operand.index]);
        }
      }
      run_step(step, row);
    }
  }
}

}  // namespace lamina::kernels
