#include "runtime/call_key.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace lamina::runtime {
namespace {

using Words = std::vector<int64_t>;
using Tensors = std::vector<lamina_tensor>;

constexpr int64_t kDims[] = {1, 2, 2};
constexpr lamina_tensor kA{LAMINA_FLOAT32, 1, kDims};
constexpr lamina_tensor kB{LAMINA_FLOAT32, 1, kDims + 1};
constexpr lamina_tensor kC{LAMINA_INT32, 1, kDims};

Words key_of(const lamina_operator& op, const lamina_call& call, InputMask deciding = 0) {
  Key key;
  add_operator(key, op);
  add_call(key, call);
  add_values(key, call, deciding);
  return {key.words().begin(), key.words().end()};
}

Words key_of(const std::vector<lamina_input>& inputs, InputMask deciding = 0) {
  return key_of({"Op"}, {inputs.size(), inputs.data()}, deciding);
}

Words key_of_attributes(const std::vector<lamina_attribute>& attributes, const char* name = "Op") {
  return key_of({name, attributes.size(), attributes.data()}, {});
}

lamina_input list(const Tensors& tensors) {
  return {LAMINA_TENSOR_LIST, 0, std::ssize(tensors), tensors.data()};
}
lamina_input one(const lamina_tensor& tensor) { return {LAMINA_TENSOR, 0, 1, &tensor}; }
lamina_attribute ints(const char* name, const Words& values) {
  return {name, LAMINA_ATTRIBUTE_INTS, std::ssize(values), values.data()};
}

TEST(CallKey, AttributesHaveLengths) {
  EXPECT_NE(key_of_attributes({ints("", {1, 2}), ints("", {3})}),
            key_of_attributes({ints("", {1}), ints("", {2, 3})}));
  EXPECT_NE(key_of_attributes({ints("bc", {})}, "a"), key_of_attributes({ints("c", {})}, "ab"));
}

TEST(CallKey, ListsHaveBoundaries) {
  EXPECT_NE(key_of({list({kA, kB}), list({kC})}), key_of({list({kA}), list({kB, kC})}));
  EXPECT_NE(key_of({list({kA, kA}), list({kA})}), key_of({list({kA}), list({kA, kA})}));
}

TEST(CallKey, RunsAreCodedAndDoNotWrap) {
  const Words single = key_of({list({kA})});
  for (const size_t count : {257, 65'537}) {
    EXPECT_NE(key_of({list(Tensors(count, kA))}), single);
    EXPECT_EQ(key_of({list(Tensors(count, kA))}).size(), single.size());
  }
  EXPECT_NE(key_of({list({kA, kA, kB})}), key_of({list({kA, kB, kB})}));
}

TEST(CallKey, ALeadingNullCounts) { EXPECT_NE(key_of({list({{}, kA})}), key_of({list({kA})})); }

TEST(CallKey, AFormatKeepsItsBlockAndGroups) {
  const auto in = [](lamina_format format) {
    return key_of({one({LAMINA_FLOAT32, 3, kDims, nullptr, 0, &format})});
  };
  EXPECT_NE(in({"FRACTAL_Z", 16, 1}), in({"FRACTAL_Z", 16, 2}));
  EXPECT_NE(in({"FRACTAL_Z", 16, 1}), in({"FRACTAL_Z", 32, 1}));
  EXPECT_NE(in({"NCHW"}), in({"NHWC"}));
}

TEST(CallKey, ViewsOfOneShapeDiffer) {
  EXPECT_NE(key_of({one({LAMINA_FLOAT32, 1, kDims + 1, kDims})}),
            key_of({one({LAMINA_FLOAT32, 1, kDims + 1, kDims + 1})}));
  EXPECT_NE(key_of({one({LAMINA_FLOAT32, 1, kDims, nullptr, 1})}), key_of({one(kA)}));
}

TEST(CallKey, ANullIsNoSeparatorAndRecordsHaveKinds) {
  EXPECT_NE(key_of({one(kA), {}}), key_of({one(kA)}));
  EXPECT_NE(key_of({lamina_input{}}), key_of({list({})}));
  EXPECT_NE(key_of({one(kA)}), key_of({list({kA})}));
  EXPECT_NE(key_of({one(kA)}), key_of({{LAMINA_SCALAR_LIST, LAMINA_FLOAT32, 1}}));
}

TEST(CallKey, OnlyDecidingValuesCount) {
  const auto with = [](int64_t value, InputMask deciding) {
    return key_of({{LAMINA_SCALAR, LAMINA_INT64, 0, nullptr, &value}}, deciding);
  };
  EXPECT_EQ(with(1, 0), with(2, 0));
  EXPECT_NE(with(1, 1), with(2, 1));
}

TEST(CallKey, HoldsTheSettings) {
  const auto with = [](int threads, const Options& options) {
    Key key;
    add_settings(key, Engine(threads, options));
    return Words(key.words().begin(), key.words().end());
  };
  EXPECT_EQ(with(1, {}), with(1, {}));
  EXPECT_NE(with(1, {}), with(2, {}));
  EXPECT_NE(with(1, {}), with(1, {.memory_budget = 0}));
  EXPECT_NE(with(1, {}), with(1, {.deterministic = true}));
}

/// A call made of few different numbers, so that an ambiguous key would soon collide, and of its choices.
class RandomCall {
 public:
  explicit RandomCall(std::mt19937& random) : random_(random) {
    const auto attributes = several<lamina_attribute>([&] {
      const int64_t count = pick(3);
      return lamina_attribute{name(), LAMINA_ATTRIBUTE_INTS, count, numbers(count)};
    });
    const auto inputs = several<lamina_input>([&] { return input(); });
    const auto outputs = several<lamina_output>([&] { return output(); });
    const lamina_operator op{name(), attributes.size(), attributes.data()};
    key = key_of(op, {inputs.size(), inputs.data(), outputs.size(), outputs.data(), pick(2), pick(2)},
                 ~InputMask());
  }

  Words key;
  std::string choices;  ///< Equal only for equal calls.

 private:
  /// Mostly 0, which keeps calls small and alike.
  int pick(int count) {
    const int choice = random_() % 2 == 0 ? 0 : static_cast<int>(random_() % count);
    choices += static_cast<char>(choice);
    return choice;
  }
  const char* name() { return &"aa"[pick(3)]; }
  const int64_t* numbers(int64_t count) {
    return made<int64_t>(count, [&] { return pick(3); }).data();
  }

  template <class T, class Make>
  std::span<const T> made(int64_t count, const Make& make) {
    auto items = std::make_shared<std::vector<T>>();
    items->reserve(count + 1);
    while (std::ssize(*items) < count) items->push_back(make());
    kept_.push_back(items);
    return *items;
  }
  template <class T, class Make>
  std::span<const T> several(const Make& make) {
    return made<T>(pick(4), make);
  }

  const lamina_format* format() {
    return pick(2) == 0 ? nullptr : made<lamina_format>(1, [&] {
                                      return lamina_format{name(), pick(2), pick(2)};
                                    }).data();
  }
  lamina_tensor tensor() {
    const int rank = pick(3);
    return {1 + pick(2), rank,    numbers(rank), rank > 0 && pick(2) == 1 ? numbers(rank) : nullptr,
            pick(2),     format()};
  }
  lamina_input input() {
    const int kind = pick(6);
    if (kind == LAMINA_ABSENT) return {};
    if (kind == LAMINA_TENSOR) return one(made<lamina_tensor>(1, [&] { return tensor(); })[0]);
    if (kind == LAMINA_TENSOR_LIST) {
      const auto members = several<lamina_tensor>([&] { return pick(2) == 0 ? tensor() : lamina_tensor(); });
      return {kind, 0, std::ssize(members), members.data()};
    }
    const int64_t count = kind == LAMINA_SCALAR ? 1 : pick(3);
    return {kind, LAMINA_INT64, count, nullptr,
            kind == LAMINA_INT_ARRAY || pick(2) == 0 ? numbers(count) : nullptr};
  }
  lamina_output output() {
    if (pick(2) == 1) return {1};
    const auto region = several<lamina_slice>([&] { return lamina_slice{pick(2), pick(2)}; });
    const int strides = pick(3);
    return {0,       static_cast<int32_t>(region.size()), region.data(), strides, numbers(strides), pick(2),
            format()};
  }

  std::mt19937& random_;
  std::vector<std::shared_ptr<const void>> kept_;
};

TEST(CallKey, CallsShareAKeyExactlyWhenTheyAreEqual) {
  constexpr size_t kCalls = 100'000;
  std::mt19937 random(1);
  std::map<Words, std::string> calls;
  std::map<std::string, Words> keys;
  for (size_t round = 0; round < kCalls; ++round) {
    const RandomCall call(random);
    ASSERT_EQ(calls.emplace(call.key, call.choices).first->second, call.choices);
    ASSERT_EQ(keys.emplace(call.choices, call.key).first->second, call.key);
  }
  EXPECT_GT(keys.size(), kCalls / 4);
  EXPECT_LT(keys.size(), kCalls);
}

}  // namespace
}  // namespace lamina::runtime
