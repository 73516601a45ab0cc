#include "kernels/attention/attention.h"

#include <cmath>
#include <cstring>

#include "base/memory.h"
#include "each_target.h"
#include "kernels/attention/linear_attention.h"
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
        keep(kBatch * n.keys),
        begins(n.queries, INT64_MIN),
        ends(n.queries, INT64_MAX) {
    for (size_t i = 0; i < keep.size(); ++i) keep[i] = i % 5 != 3 ? 1 : 0;
  }

  std::vector<float> run(int cut_axis = 0, int64_t cut_at = 0) {
    Array y({kBatch, n.queries, n.heads, n.value_size});
    const Dims keep_shape{kBatch, 1, 1, n.keys};
    const Dims keep_strides = row_major_strides(keep_shape);
    const Dims bound_shape{n.queries, 1};
    const Dims bound_strides = row_major_strides(bound_shape);
    const auto bound = [&](std::vector<int64_t>& keys) {
      return View{reinterpret_cast<std::byte*>(keys.data()), DType::int64, bound_shape, bound_strides};
    };
    const View masks[] = {
        bias.view(),
        {reinterpret_cast<std::byte*>(keep.data()), DType::boolean, keep_shape, keep_strides},
        bound(begins),
        bound(ends)};
    const MaskRule rules[] = {{MaskRule::Kind::add, 0.5F},
                              {MaskRule::Kind::keep, fill},
                              {MaskRule::Kind::begin},
                              {MaskRule::Kind::end}};
    const Attention attention{q.view(), k.view(), v.view(), y.view(),
                              0.25F,    masks,    rules,    offset,
                              zeroes,   false,    softcap,  sinks ? sinks->view() : View{}};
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
  std::vector<int64_t> begins;
  std::vector<int64_t> ends;
  std::optional<Array> sinks;
  float softcap = 0;
  float fill = -kInfinity;
  std::optional<int64_t> offset;
  bool zeroes = false;

 private:
  void append_row(int64_t item, int64_t query, int64_t head, std::vector<double>& result) {
    const int64_t first_key = (item * n.key_heads + head / (n.heads / n.key_heads)) * n.keys;
    std::vector<double> scores;
    double largest = sinks ? (*sinks)[head] : -kInfinity;
    for (int64_t key = 0; key < n.keys && (!offset || key <= query + *offset); ++key) {
      double score = 0;
      for (int64_t i = 0; i < n.size; ++i) {
        score += 0.25 * q[((item * n.heads + head) * n.queries + query) * n.size + i] *
                 k[(first_key + key) * n.size + i];
      }
      if (softcap > 0) score = softcap * std::tanh(score / softcap);
      score += 0.5 * bias[(head * n.queries + query) * n.keys + key];
      if (keep[item * n.keys + key] == 0) score = fill;
      scores.push_back(key >= begins[query] && key < ends[query] ? score : -kInfinity);
      largest = std::max(largest, scores.back());
    }
    double total = sinks ? std::exp((*sinks)[head] - largest) : 0;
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

TEST(Attention, BoundsTheKeysOfEachRow) {
  for (const Sizes sizes : kBothPaths) {
    for (const int64_t first : {-50, 0, 155, 290}) {
      Problem problem(sizes);
      for (int64_t query = 0; query < sizes.queries; ++query) {
        problem.begins[query] = first + query * 37 % 100;
        problem.ends[query] = first + 60 + query * 53 % 170;
      }
      problem.check();
    }
  }
}

TEST(Attention, CapsScoresAndCountsSinks) {
  for (const Sizes sizes : kBothPaths) {
    Problem problem(sizes);
    problem.softcap = 1.5F;
    problem.check();
    problem.sinks.emplace(Dims(1, sizes.heads));
    problem.check();
  }
}

/// One item, with two heads that have two queries each.
void check_linear_attention(int64_t size, int64_t columns, bool is_gated_delta) {
  constexpr int64_t kSteps = 4;
  Array q({1, kSteps, 2, 2, size}, {}, 1);
  Array k({1, kSteps, 2, size}, {1, 2, 3, 0}, 2);
  Array v({1, kSteps, 2, columns}, {}, 3);
  Array past({1, 2, size, columns}, {2, 3, 1, 0}, 4);
  Array decay({1, kSteps, 2, size}, {}, 5);
  Array beta({1, kSteps, 2}, {}, 6);
  for (int64_t i = 0; i < k.size(); ++i) k[i] /= 4;

  std::vector<float> last = is_gated_delta ? past.values() : std::vector<float>(past.size());
  std::vector<float> answers(kSteps * 4 * columns);
  for (int64_t token = 0; token < kSteps * 2; ++token) {
    for (int64_t column = 0; column < columns; ++column) {
      const auto cell = [&](int64_t row) -> float& {
        return last[(token % 2 * size + row) * columns + column];
      };
      float value = v[token * columns + column];
      if (is_gated_delta) {
        for (int64_t row = 0; row < size; ++row)
          value -= (cell(row) *= decay[token * size + row]) * k[token * size + row];
        value *= beta[token];
      }
      for (int64_t row = 0; row < size; ++row) {
        cell(row) += k[token * size + row] * value;
        for (const int64_t query : {2 * token, 2 * token + 1})
          answers[query * columns + column] += 0.5F * q[query * size + row] * cell(row);
      }
    }
  }

  const auto optional = [&](Array& array) { return is_gated_delta ? array.view() : View{}; };
  const auto run = [&](int64_t cut_at) {
    Array state({1, 2, size, columns});
    Array y({1, kSteps, 2, 2, columns});
    const auto scratch = allocate(linear_attention_scratch_bytes(size));
    for (const Box& box : cut(state.box(), 3, cut_at)) {
      attend_linearly({q.view(), k.view(), v.view(), optional(past), optional(decay), optional(beta),
                       state.view(), y.view(), 0.5F},
                      box, scratch.get());
    }
    return std::pair(state.values(), y.values());
  };
  on_each_target([&] {
    const auto actual = run(0);
    for (size_t i = 0; i < last.size(); ++i) ASSERT_NEAR(actual.first[i], last[i], 1e-3) << i;
    for (size_t i = 0; i < answers.size(); ++i) ASSERT_NEAR(actual.second[i], answers[i], 1e-3) << i;
    EXPECT_EQ(run(1), actual);
  });
}

TEST(LinearAttention, MatchesTheDefinitionWithTheSameBitsInAnyRegion) {
  for (const bool is_gated_delta : {false, true}) {
    check_linear_attention(1, 1, is_gated_delta);
    check_linear_attention(7, 70, is_gated_delta);
    check_linear_attention(8, 64, is_gated_delta);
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
