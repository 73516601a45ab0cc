#include <numeric>
#include <random>

#include "kernels/copy.h"
#include "kernels/each_target.h"
#include "kernels/layout/resize.h"

namespace lamina::kernels {
namespace {

using Random = std::mt19937;

int64_t below(Random& random, int64_t limit) { return static_cast<int64_t>(random() % limit); }

/// Random bytes, seen as a tensor whose axes lie in a random order, some with gaps or backwards.
class Strided {
 public:
  Strided(Random& random, DType dtype, const Dims& shape, int64_t misalignment = 0)
      : dtype_(dtype), shape_(shape), strides_(shape.size()) {
    std::vector<size_t> order(shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), random);
    int64_t stride = 1;
    int64_t first = 0;
    for (const size_t axis : order) {
      if (below(random, 8) == 0) stride *= 2;
      strides_[axis] = below(random, 8) == 0 ? -stride : stride;
      if (strides_[axis] < 0) first += (shape[axis] - 1) * stride;
      stride *= shape[axis];
    }
    origin_ = first * size_of(dtype) + misalignment;
    bytes.resize(stride * size_of(dtype) + misalignment);
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  }

  View view() { return {bytes.data() + origin_, dtype_, shape_, strides_}; }
  void broadcast(size_t axis) { strides_[axis] = 0; }

  std::byte* at(const Dims& index) {
    return view().origin +
           std::inner_product(index.begin(), index.end(), strides_.begin(), int64_t{0}) * size_of(dtype_);
  }
  float& number(const Dims& index) { return *reinterpret_cast<float*>(at(index)); }

  std::vector<std::byte> bytes;

 private:
  DType dtype_;
  Dims shape_;
  Dims strides_;
  int64_t origin_ = 0;
};

template <class Visit>
void for_each_index(const Box& box, Visit visit) {
  Dims index(box.size());
  for (int64_t flat = 0; flat < volume(box); ++flat) {
    int64_t rest = flat;
    for (size_t axis = 0; axis < box.size(); ++axis) {
      index[axis] = box[axis].begin + rest % box[axis].size();
      rest /= box[axis].size();
    }
    visit(index);
  }
}

Box random_box(Random& random, const Dims& shape) {
  Box box = whole_box(shape);
  for (Interval& range : box) {
    if (below(random, 3) != 0) continue;
    range.begin = below(random, range.end);
    range.end -= below(random, range.size());
  }
  return box;
}

TEST(CopyBox, CopiesTheBoxAndNothingElse) {
  on_each_target([] {
    Random random(1);
    constexpr std::array kSizes{1, 2, 3, 3, 4, 9, 37, 70};
    constexpr std::array kTypes{DType::uint8, DType::int16, DType::float32, DType::float32, DType::int64};
    for (int trial = 0; trial < 600; ++trial) {
      Dims shape(below(random, 5));
      for (int64_t& size : shape) size = kSizes[below(random, kSizes.size())];
      if (checked_product(shape) > 20000) continue;
      const DType dtype = kTypes[below(random, kTypes.size())];
      Strided from(random, dtype, shape, below(random, 5) == 0 ? 1 : 0);
      if (!shape.empty() && below(random, 4) == 0) from.broadcast(below(random, std::ssize(shape)));
      Strided to(random, dtype, shape);
      Strided expected = to;
      const Box box = random_box(random, shape);
      for_each_index(box, [&](const Dims& i) { std::copy_n(from.at(i), size_of(dtype), expected.at(i)); });
      copy_box(from.view(), to.view(), box);
      ASSERT_TRUE(to.bytes == expected.bytes) << "trial " << trial;
    }
  });
}

/// One output element, straight from the definition.
double sample_element(Strided& from, std::span<const Sampler> samplers, Dims index, size_t axis = 0) {
  if (axis == samplers.size()) return from.number(index);
  std::vector<int64_t> sources(samplers[axis].taps());
  std::vector<float> weights(sources.size());
  samplers[axis].sample(index[axis], sources.data(), weights.data());
  double sum = 0;
  for (size_t k = 0; k < sources.size(); ++k) {
    index[axis] = sources[k];
    sum += weights[k] * sample_element(from, samplers, index, axis + 1);
  }
  return sum;
}

TEST(Resize, GivesTheSameBitsInAnyBoxAndLayout) {
  on_each_target([] {
    Random random(2);
    for (int trial = 0; trial < 60; ++trial) {
      const ResizeMethod method{.filter = static_cast<Filter>(trial % 3), .antialias = trial % 2 == 0};
      const Dims in{1 + below(random, 36), 1 + below(random, 5), 1 + below(random, 40)};
      const Dims out{in[0], 1 + below(random, 6), 1 + below(random, 24)};
      std::vector<Sampler> samplers;
      for (size_t axis = 0; axis < in.size(); ++axis) {
        samplers.push_back(
            {method, in[axis], out[axis], static_cast<float>(out[axis]) / static_cast<float>(in[axis])});
      }
      const auto resized = [&](Strided& from, const Box& box) {
        Strided to(random, DType::float32, out);
        std::vector<std::byte> scratch(resize_scratch_bytes(samplers, box));
        resize(from.view(), to.view(), box, samplers, scratch.data());
        return to;
      };
      Strided from(random, DType::float32, in);
      for_each_index(whole_box(in),
                     [&](const Dims& i) { from.number(i) = static_cast<float>(below(random, 99)) / 7; });
      Strided whole = resized(from, whole_box(out));

      // The second input holds only what the samplers ask for; the rest is random bytes.
      const Box box = random_box(random, out);
      Box needed;
      for (size_t axis = 0; axis < box.size(); ++axis) needed.push_back(samplers[axis].sources(box[axis]));
      Strided tile(random, DType::float32, in);
      copy_box(from.view(), tile.view(), needed);
      Strided part = resized(tile, box);
      for_each_index(box, [&](const Dims& i) {
        ASSERT_EQ(part.number(i), whole.number(i)) << "trial " << trial;
        ASSERT_NEAR(part.number(i), sample_element(from, samplers, i), 1e-4) << "trial " << trial;
      });
    }
  });
}

}  // namespace
}  // namespace lamina::kernels
