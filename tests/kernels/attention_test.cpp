#include "kernels/attention/attention.h"

#include <cmath>
#include <cstring>

#include "base/memory.h"
#include "each_target.h"
#include "kernels/attention/rotary.h"
#include "math_fixture.h"

namespace lamina::kernels {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr int64_t kBatch = 2;

struct Sizes {
  int64_t heads;
  int64_t key_heads;
  int64_t queries;
  int64_t keys;
  int64_t size;
  int64_t value_size;
};

/// An attention with a bias for each head and a boolean mask for each item of the batch.
class Problem {
 public:
  explicit Problem(Sizes sizes)
      : n(sizes),
        q({kBatch, n.heads, n.queries, n.size}, {3, 1, 2, 0}, 1),
        k({kBatch, n.key_heads, n.keys, n.size}, {3, 1, 2, 0}, 2),
        v({kBatch, n.key_heads, n.keys, n.value_size}, {}, 3),
        bias({n.heads, n.queries, n.keys}, {}, 4),
        keep(kBatch * n.keys) {
    for (size_t i = 0; i < keep.size(); ++i) keep[i] = i % 5 != 3 ? 1 : 0;
  }

  std::vector<float> run(int cut_axis = 0, int64_t cut_at = 0) {
    Array y({kBatch, n.queries, n.heads, n.value_size});
    const Dims keep_shape{kBatch, 1, 1, n.keys};
    const Dims keep_strides = row_major_strides(keep_shape);
    const View masks[] = {
        bias.view(), {reinterpret_cast<std::byte*>(keep.data()), DType::boolean, keep_shape, keep_strides}};
    const MaskRule rules[] = {{MaskRule::Kind::add, 0.5F}, {MaskRule::Kind::keep, fill}};
    const Attention attention{q.view(), k.view(), v.view(), y.view(), 0.25F, masks, rules, offset, zeroes};
    for (const Box& box : cut(y.box(), cut_axis, cut_at)) {
      if (is_empty(box)) continue;
      const int64_t bytes = attention_cost(attention, box).scratch_bytes;
      const auto scratch = allocate(bytes);
      std::memset(scratch.get(), 0xff, bytes);  // NaNs.
      attend(attention, box, scratch.get());
    }
    return y.values();
  }

  void check() {
    std::vector<double> expected;
    for (int64_t row = 0; row < kBatch * n.queries * n.heads; ++row) {
      append_row(row / n.heads / n.queries, row / n.heads % n.queries, row % n.heads, expected);
    }
    on_each_target([&] {
      const std::vector<float> actual = run();
      for (size_t i = 0; i < actual.size(); ++i) {
        ASSERT_EQ(std::isnan(actual[i]), std::isnan(expected[i])) << i;
        ASSERT_FALSE(std::abs(actual[i] - expected[i]) > 2e-5)
            << i << ": " << actual[i] << ", " << expected[i];
      }
      for (const int axis : {0, 1, 2}) {
        ASSERT_EQ(std::memcmp(run(axis, 1).data(), actual.data(), actual.size() * sizeof(float)), 0) << axis;
      }
    });
  }

  Sizes n;
  Array q;
  Array k;
  Array v;
  Array bias;
  std::vector<uint8_t> keep;
  float fill = -kInfinity;
  std::optional<int64_t> offset;
  bool zeroes = false;

 private:
  void append_row(int64_t item, int64_t query, int64_t head, std::vector<double>& result) {
    const int64_t first_key = (item * n.key_heads + head / (n.heads / n.key_heads)) * n.keys;
    std::vector<double> scores;
    double largest = -kInfinity;
    for (int64_t key = 0; key < n.keys && (!offset || key <= query + *offset); ++key) {
      double score = 0.5 * bias[(head * n.queries + query) * n.keys + key];
      for (int64_t i = 0; i < n.size; ++i) {
        score += 0.25 * q[((item * n.heads + head) * n.queries + query) * n.size + i] *
                 k[(first_key + key) * n.size + i];
      }
      scores.push_back(keep[item * n.keys + key] != 0 ? score : fill);
      largest = std::max(largest, scores.back());
    }
    double total = 0;
    for (double& score : scores) total += score = std::exp(score - largest);
    for (int64_t i = 0; i < n.value_size; ++i) {
      double sum = 0;
      for (int64_t key = 0; key < std::ssize(scores); ++key)
        sum += scores[key] * v[(first_key + key) * n.value_size + i];
      result.push_back(!(total > 0) && (zeroes || n.keys == 0) ? 0 : sum / total);
    }
  }
};

// Few rows and many, with several blocks of keys.
constexpr Sizes kBothPaths[] = {{4, 2, 1, 300, 20, 16}, {2, 1, 11, 300, 8, 19}};

TEST(Attention, MatchesTheDefinitionWithTheSameBitsInAnyRegion) {
  for (const Sizes sizes : {Sizes{3, 3, 1, 1, 1, 1},
                            {6, 2, 2, 37, 64, 80},
                            {2, 2, 5, 530, 7, 3},
                            {4, 1, 17, 70, 33, 130},
                            {2, 1, 400, 9, 5, 4},
                            {1, 1, 8, 0, 4, 4},
                            {1, 1, 8, 5, 0, 4}}) {
    Problem(sizes).check();
  }
}

TEST(Attention, MasksWholeRowsAndWholeBlocks) {
  for (const Sizes sizes : kBothPaths) {
    Problem problem(sizes);
    std::fill_n(problem.keep.begin(), sizes.keys + 200, 0);
    problem.check();
    problem.zeroes = true;
    problem.check();
    problem.fill = std::numeric_limits<float>::lowest();
    problem.check();
  }
}

TEST(Attention, PassesOnScoresThatAreNotFinite) {
  for (const Sizes sizes : kBothPaths) {
    Problem problem(sizes);
    problem.bias[1] = std::nanf("");
    problem.bias[2 * sizes.keys - 1] = kInfinity;
    problem.check();
  }
}

TEST(Attention, CausalRowsIgnoreLaterKeys) {
  for (const Sizes sizes : kBothPaths) {
    for (const int64_t offset : {-3, 0, 155, 295, 1000}) {
      Problem problem(sizes);
      problem.offset = offset;
      problem.v[163 * sizes.value_size] = std::nanf("");
      problem.check();
    }
  }
}

void check_rotary(int64_t rotated, int64_t size, bool interleaved, bool per_pair) {
  const int64_t width = per_pair ? rotated / 2 : rotated;
  Array x({2, 3, size}, {2, 0, 1});
  Array cos({3, width}, {}, 2);
  Array sin({1, 3, width}, {}, 3);
  std::vector<float> expected = x.values();
  for (int64_t line = 0; line < 6; ++line) {
    for (int64_t pair = 0; pair < rotated / 2; ++pair) {
      const int64_t a = interleaved ? 2 * pair : pair;
      const int64_t b = interleaved ? a + 1 : a + rotated / 2;
      const auto turn = [&](int64_t own, float other) {
        const int64_t entry = line % 3 * width + (per_pair ? pair : own);
        expected[line * size + own] = x[line * size + own] * cos[entry] + other * sin[entry];
      };
      turn(a, -x[line * size + b]);
      turn(b, x[line * size + a]);
    }
  }
  on_each_target([&] {
    Array y({2, 3, size});
    for (const Box& box : cut(y.box(), 1, 1))
      rotate_pairs({x.view(), cos.view(), sin.view(), y.view(), rotated, interleaved}, box);
    EXPECT_EQ(y.values(), expected);
  });
}

TEST(Rotary, MatchesTheDefinitionExactly) {
  for (const bool interleaved : {false, true}) {
    for (const bool per_pair : {false, true}) {
      check_rotary(2, 2, interleaved, per_pair);
      check_rotary(64, 64, interleaved, per_pair);
      check_rotary(38, 45, interleaved, per_pair);
    }
  }
}

}  // namespace
}  // namespace lamina::kernels
