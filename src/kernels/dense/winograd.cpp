// Patches are taken in rounds of a few dozen, across rows and images. A round transforms its windows once,
// and then, for a few panels of output channels at a time, multiplies and finishes them. So the transformed
// data stays in the cache, and the filter streams through once a round.

#include "kernels/dense/winograd.h"

#include "kernels/dense/weight_memory.h"
#include "kernels/dense/winograd_steps.h"

namespace lamina::kernels {
namespace {

using Form = Winograd::Form;
using winograd::kDepthStep;

constexpr int64_t kFloat = sizeof(float);
constexpr int64_t kGroupPanels = kTileColumns / kPanel;
constexpr int64_t kMostPatches = 48;
/// A larger filter does not stay in the shared cache from one round to the next.
constexpr int64_t kCachedFilterBytes = 4 << 20;
/// What a core gets from the shared cache, and from main memory while others read too.
constexpr double kCacheBytesACycle = 16;
constexpr double kMemoryBytesACycle = 4;

double real(int64_t value) { return static_cast<double>(value); }

int64_t depth_of(const Form& form) { return round_up(form.inputs, kDepthStep); }
int64_t panel_floats(const Form& form) { return checked_mul(depth_of(form), form.points() * kPanel); }
int64_t filter_bytes(const Form& form) {
  return checked_mul(panel_floats(form), ceil_div(form.outputs, kPanel) * kFloat);
}

/// Enough patches to hide the reading of the filter, and no more, since they compete with it for L2.
int64_t round_limit(const Form& form) { return filter_bytes(form) > kCachedFilterBytes ? kMostPatches : 18; }

/// The places of the arrays in scratch, in floats.
struct ScratchLayout {
  ScratchLayout(const Form& form, BoxSpan box) {
    const int64_t patches = std::min(form.patches(box), round_limit(form));
    const int64_t lines = ceil_div(form.inputs, kPanel);
    // A range of channels may start anywhere in a panel.
    const int64_t panels =
        std::min({kGroupPanels, ceil_div(form.outputs, kPanel), ceil_div(box[1].size() - 1, kPanel) + 1});
    // An odd number of cache lines spreads the points over the cache's sets.
    point_step = ((lines * patches) | 1) * kPanel;
    sums = form.points() * point_step;
    zeros = sums + patches * panels * form.points() * kPanel;
    floats = zeros + lines * kPanel;
  }

  int64_t point_step, sums, zeros, floats;
};

/// A rough time for the arithmetic alone.
double compute_cycles(const Form& form, BoxSpan box) {
  const double lanes = real(strip_lanes());
  const double patches = real(form.patches(box));
  const double inputs = real(round_up(form.inputs, kPanel)) / lanes;
  const double outputs = real(round_up(box[1].size(), kPanel)) / lanes;
  // Fewer than four patches wait for the FMA's latency.
  const double products = 0.55 * std::max(patches, 4.0) * real(depth_of(form)) * outputs;
  const double transforms = patches * (4 * (inputs + outputs) + 4);
  return 300 + form.points() * (products + transforms);
}

class Pass {
 public:
  Pass(const Form& form, const float* filter, const Convolution::Operands& operands, BoxSpan box,
       std::byte* scratch)
      : form_(form),
        filter_(filter),
        operands_(operands),
        box_(box),
        layout_(form, box),
        scratch_(reinterpret_cast<float*>(scratch)) {
    std::fill(scratch_ + layout_.zeros, scratch_ + layout_.floats, 0.0F);
    for (int axis = 0; axis < 2; ++axis) {
      const Interval range = box[2 + axis];
      const int64_t pad = operands.pads[axis];
      next_.corner[axis] = range.begin;
      readable_[axis] = intersect({0, operands.x.shape[2 + axis]},
                                  {range.begin - pad, range.end - pad + 2 * form.dilations[axis]});
    }
    next_.image = box[0].begin;
  }

  void run() {
    int64_t left = form_.patches(box_);
    for (int64_t rounds = ceil_div(left, round_limit(form_)); left > 0; --rounds) {
      const int64_t count = std::min(left, round_up(ceil_div(left, rounds), kTileRows));
      run_round(count);
      left -= count;
    }
  }

 private:
  /// Where a patch's first pixel lies in the output.
  struct Place {
    int64_t image;
    std::array<int64_t, 2> corner;
  };

  Place take_place() {
    const Place place = next_;
    for (int axis = 1; axis >= 0; --axis) {
      int64_t& corner = next_.corner[axis];
      // After the last of the patches that interleave, skip what they covered.
      if (++phases_[axis] == form_.dilations[axis]) {
        corner += form_.grain(axis) - form_.dilations[axis];
        phases_[axis] = 0;
      }
      if (++corner < box_[2 + axis].end) return place;
      corner = box_[2 + axis].begin;
      phases_[axis] = 0;
    }
    ++next_.image;
    return place;
  }

  void run_round(int64_t count) {
    Place places[kMostPatches];
    for (int64_t index = 0; index < count; ++index) {
      places[index] = take_place();
      transform(places[index], index, count);
    }
    const Interval panels{box_[1].begin / kPanel, ceil_div(box_[1].end, kPanel)};
    const int64_t panel_size = panel_floats(form_);
    float* const sums = scratch_ + layout_.sums;
    for (int64_t first = panels.begin; first < panels.end; first += kGroupPanels) {
      const int64_t end = std::min(first + kGroupPanels, panels.end);
      winograd::multiply_points(
          {.points = form_.points(),
           .patches = count,
           .depth = depth_of(form_),
           .panels = end - first,
           .windows = scratch_,
           .point_step = layout_.point_step,
           .filter = filter_ + first * panel_size,
           .next_filter = filter_ + (end < panels.end ? end : panels.begin) * panel_size,
           .sums = sums});
      for (int64_t index = 0; index < count; ++index) {
        finish(places[index], sums + index * (end - first) * form_.points() * kPanel,
               intersect(box_[1], {first * kPanel, end * kPanel}));
      }
    }
  }

  void transform(const Place& place, int64_t index, int64_t count) const {
    const View& x = operands_.x;
    const int span = form_.side + 2;
    const float* const image = x.data<float>() + place.image * x.strides[0];
    const float* const zeros = scratch_ + layout_.zeros;
    const auto [row_step, column_step] = form_.dilations;
    const auto [rows, columns] = readable_;
    const int64_t left = place.corner[1] - operands_.pads[1];
    const int64_t stride = x.strides[3];
    winograd::Window window;  // NOLINT(*-member-init): clearing the pixels first would take as long again.
    const float** pixel = window.pixels;
    for (int64_t i = 0, row = place.corner[0] - operands_.pads[0]; i < span; ++i, row += row_step) {
      const bool has_row = row >= rows.begin && row < rows.end;
      const float* const start = has_row ? image + row * x.strides[2] : zeros;
      for (int64_t j = 0, column = left; j < span; ++j, column += column_step) {
        *pixel++ =
            has_row && column >= columns.begin && column < columns.end ? start + column * stride : zeros;
      }
    }
    window.channels = form_.inputs;
    window.next = form_.grain(1) * stride;
    window.points = scratch_ + index * kPanel;
    window.point_step = layout_.point_step;
    window.line_step = count * kPanel;
    winograd::transform_window(form_.side, window);
  }

  template <class T>
  winograd::Patch::Pixels<T> pixels_of(const View& view, const Place& place) const {
    if (!view) return {};
    const DimSpan strides = view.strides;
    return {view.data<T>() + place.image * strides[0] + place.corner[0] * strides[2] +
                place.corner[1] * strides[3],
            form_.dilations[0] * strides[2], form_.dilations[1] * strides[3]};
  }

  void finish(const Place& place, const float* sums, Interval channels) const {
    const auto inside = [&](int axis) {
      const int64_t room = box_[2 + axis].end - place.corner[axis];
      return room >= form_.grain(axis) ? form_.side : static_cast<int>(ceil_div(room, form_.dilations[axis]));
    };
    winograd::finish_patch(form_.side,
                           {sums, channels, inside(0), inside(1), pixels_of<float>(operands_.y, place),
                            pixels_of<const float>(operands_.residual, place)},
                           operands_.epilogue);
  }

  const Form& form_;
  const float* const filter_;
  const Convolution::Operands& operands_;
  const BoxSpan box_;
  const ScratchLayout layout_;
  float* const scratch_;
  /// The rows and columns of the input that the box needs. Windows see zeros everywhere else.
  std::array<Interval, 2> readable_;
  Place next_{};
  std::array<int64_t, 2> phases_{};
};

/// Copies the taps of some input channels for one panel, as [channel][tap][kPanel].
void gather_taps(const View& filter, int64_t panel, Interval inputs, float* taps) {
  const DimSpan strides = filter.strides;
  Weights weights{.data = filter.origin, .column_stride = strides[0], .channel_stride = strides[3]};
  if (strides[1] == 9 * strides[3] && strides[2] == 3 * strides[3]) {
    weights.channels = 9 * filter.shape[1];
  } else {
    weights.channels = 3;
    weights.tap_axes = {{filter.shape[1], strides[1]}, {3, strides[2]}};
  }
  pack_block(weights, 0, {9 * inputs.begin, 9 * inputs.end},
             intersect({0, filter.shape[0]}, {panel * kPanel, (panel + 1) * kPanel}), taps, 0);
}

}  // namespace

int64_t Form::patches_along(int axis, int64_t length) const {
  return length / grain(axis) * dilations[axis] + std::min(length % grain(axis), dilations[axis]);
}

int64_t Form::patches(BoxSpan box) const {
  return box[0].size() * patches_along(0, box[2].size()) * patches_along(1, box[3].size());
}

std::optional<Form> Winograd::choose(const Convolution::Form& convolution, DimSpan filter_shape,
                                     DimSpan output_shape) {
  if (convolution.transposed || convolution.groups != 1 || filter_shape.size() != 4) return {};
  for (size_t axis = 0; axis < 2; ++axis) {
    if (filter_shape[2 + axis] != 3 || convolution.strides[axis] != 1) return {};
  }
  const int64_t outputs = filter_shape[0];
  const int64_t inputs = filter_shape[1];
  if (inputs < kPanel / 2 || outputs == 0) return {};

  // Between calls the rest of a model pushes the filter out of the caches. Reading it again overlaps with
  // the arithmetic, but not fully.
  const auto with_reading = [](double cycles, double bytes) {
    const double reading = bytes / kMemoryBytesACycle;
    return std::max(cycles, reading) + 0.25 * std::min(cycles, reading);
  };
  const Box box = whole_box(output_shape);
  const ProductSize direct{
      .rows = volume(box) / outputs, .columns = outputs, .taps = 9, .channels = inputs, .packed = true};
  // A narrow win is not worth the memory and the rounding.
  double least = 0.9 * with_reading(estimate_cycles(direct), 9 * real(inputs) * real(outputs) * kFloat);
  std::optional<Form> best;
  for (const int side : {2, 4}) {
    const Form form{side, inputs, outputs, {convolution.dilations[0], convolution.dilations[1]}};
    const double cycles = with_reading(compute_cycles(form, box), real(filter_bytes(form)));
    if (cycles < least) {
      least = cycles;
      best = form;
    }
  }
  return best;
}

int64_t Winograd::packed_bytes() const { return filter_bytes(form_); }

void Winograd::pack(const View& filter, ParallelFor parallel_for) {
  packed_ = allocate_weights(packed_bytes());
  const int64_t depth = depth_of(form_);
  parallel_for(ceil_div(form_.outputs, kPanel), [&](int64_t panel) {
    float* const points = reinterpret_cast<float*>(packed_.get()) + panel * panel_floats(form_);
    float taps[kDepthStep * 9 * kPanel];
    for (int64_t first = 0; first < depth; first += kDepthStep) {
      const Interval inputs{first, std::min(first + kDepthStep, form_.inputs)};
      gather_taps(filter, panel, inputs, taps);
      std::fill(taps + inputs.size() * 9 * kPanel, std::end(taps), 0.0F);
      winograd::transform_filter(form_.side, taps, points + first * kPanel, depth * kPanel);
    }
  });
}

Convolution::Cost Winograd::cost(BoxSpan box) const {
  const double rounds = real(ceil_div(form_.patches(box), round_limit(form_)));
  const double filter = real(panel_floats(form_) * ceil_div(box[1].size(), kPanel) * kFloat);
  return {.flops = 18 * real(volume(box)) * real(form_.inputs),
          .cycles = std::max(compute_cycles(form_, box), rounds * filter / kCacheBytesACycle),
          .scratch_bytes = ScratchLayout(form_, box).floats * kFloat};
}

void Winograd::run(const Convolution::Operands& operands, BoxSpan box, std::byte* scratch) const {
  Pass(form_, reinterpret_cast<const float*>(packed_.get()), operands, box, scratch).run();
}

}  // namespace lamina::kernels
