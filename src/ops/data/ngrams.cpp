#include "ops/data/families.h"
#include "ops/layout/rules.h"

namespace lamina::ops::data {
namespace {

/// The n-grams to count, as a tree of their prefixes. Prefix 0 is the empty one.
class Pool {
 public:
  static constexpr int64_t kNone = -1;

  void add(DimSpan gram, int64_t number) {
    int64_t prefix = 0;
    for (const int64_t token : gram)
      prefix = longer_.try_emplace({prefix, token}, std::ssize(longer_) + 1).first->second;
    numbers_.resize(longer_.size() + 1, kNone);
    if (numbers_[prefix] != kNone) fail<ModelError>("the pool has the n-gram {} twice", list_text(gram));
    numbers_[prefix] = number;
  }

  int64_t extend(int64_t prefix, int64_t token) const {
    const auto found = longer_.find({prefix, token});
    return found == longer_.end() ? kNone : found->second;
  }

  /// Which n-gram of the pool the prefix is, or kNone.
  int64_t number(int64_t prefix) const { return numbers_[prefix]; }

 private:
  std::map<std::pair<int64_t, int64_t>, int64_t> longer_;
  std::vector<int64_t> numbers_;
};

class TfIdfVectorizer final : public KernelOperator {
 public:
  void infer(Inference& node) override {
    const Attributes& attributes = node.attributes();
    if (node.dtype(0) != DType::int32 && node.dtype(0) != DType::int64)
      fail<ModelError>("the tokens must be int32 or int64, not {}", name_of(node.dtype(0)));
    if (attributes.has("pool_strings")) fail<ModelError>("'pool_strings' does not suit integer tokens");
    mode_ = layout::choice<Mode>(attributes, "mode", {"TF", "IDF", "TFIDF"});
    most_skipped_ = attributes.get_int("max_skip_count");
    if (most_skipped_ < 0)
      fail<ModelError>("'max_skip_count' is {}, but must not be negative", most_skipped_);
    const int64_t width = read_pool(attributes);
    if (mode_ != Mode::tf) weights_ = attributes.get_floats("weights");
    if (weights_.empty()) weights_.assign(columns_.size(), 1);
    if (weights_.size() != columns_.size())
      fail<ModelError>("'weights' has {} entries, but 'ngram_indexes' has {}", weights_.size(),
                       columns_.size());
    node.output(0).dtype = DType::float32;
    Shape shape = node.shape(0);
    if (shape.empty() || shape.size() > 2)
      fail<ModelError>("the tokens must have 1 or 2 axes, but are {}", shape_text(shape));
    shape.back() = width;
    node.set_output(0, DType::float32, shape);
  }

  void map_axes(const Operands& operands, AxisMap& map) const override {
    map.keep_whole(operands.outputs[0].rank() - 1);
    if (operands.outputs[0].rank() == 2) map.input(0)[0] = AxisUse::same(0);
  }

  Layout layout(const Operands& operands) const override {
    return {.unit_output = operands.outputs[0].rank() - 1};
  }

  void run(const Call& call) const override {
    const View& tokens = call.inputs[0];
    const View& output = call.outputs[0];
    const Interval rows = output.rank() == 2 ? call.box[0] : Interval{0, 1};
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const std::span counts(output.data<float>() + row * output.strides[0], output.shape.back());
      std::fill(counts.begin(), counts.end(), 0.0f);
      count(tokens, row * tokens.strides[0], counts);
    }
  }

 private:
  enum class Mode : std::uint8_t { tf, idf, tfidf };

  /// Keeps the n-grams of the lengths that count, and returns the width of the output.
  int64_t read_pool(const Attributes& attributes) {
    const int64_t shortest = attributes.get_int("min_gram_length");
    const int64_t longest = attributes.get_int("max_gram_length");
    if (shortest < 1 || longest < shortest)
      fail<ModelError>("the lengths of n-grams must rise from at least 1, but go from {} to {}", shortest,
                       longest);
    const std::vector<int64_t> tokens = attributes.get_ints("pool_int64s");
    columns_ = attributes.get_ints("ngram_indexes");
    if (columns_.empty() || *std::min_element(columns_.begin(), columns_.end()) < 0)
      fail<ModelError>("'ngram_indexes' must have entries, and no negative ones");
    std::vector<int64_t> starts = attributes.get_ints("ngram_counts");
    starts.push_back(std::ssize(tokens));
    if (starts[0] < 0 || !std::is_sorted(starts.begin(), starts.end()))
      fail<ModelError>("'ngram_counts' must rise, within the pool's {} tokens", tokens.size());
    size_t gram = 0;
    for (int64_t length = 1; length < std::ssize(starts); ++length) {
      if ((starts[length] - starts[length - 1]) % length != 0)
        fail<ModelError>("'ngram_counts' leaves an incomplete {}-gram in the pool", length);
      for (int64_t at = starts[length - 1]; at < starts[length]; at += length, ++gram) {
        if (gram == columns_.size())
          fail<ModelError>("the pool has more n-grams than the {} 'ngram_indexes'", gram);
        if (length >= shortest && length <= longest)
          pool_.add(DimSpan(tokens).subspan(at, length), static_cast<int64_t>(gram));
      }
    }
    return checked_add(*std::max_element(columns_.begin(), columns_.end()), 1);
  }

  void count(const View& tokens, int64_t start, std::span<float> counts) const {
    const int64_t length = tokens.shape.back();
    const auto token = [&](int64_t index) -> int64_t {
      const int64_t at = start + index * tokens.strides.back();
      return tokens.dtype == DType::int64 ? tokens.data<int64_t>()[at] : tokens.data<std::int32_t>()[at];
    };
    for (int64_t skipped = 0; skipped <= std::min(most_skipped_, length); ++skipped) {
      for (int64_t first = 0; first < length; ++first) {
        int64_t prefix = 0;
        for (int64_t at = first; at < length; at += skipped + 1) {
          prefix = pool_.extend(prefix, token(at));
          if (prefix == Pool::kNone) break;
          const int64_t gram = pool_.number(prefix);
          // A single token skips nothing, and so counts once.
          if (gram == Pool::kNone || (skipped > 0 && at == first)) continue;
          float& sum = counts[columns_[gram]];
          sum = weights_[gram] + (mode_ == Mode::idf ? 0 : sum);
        }
      }
    }
  }

  Pool pool_;
  Mode mode_ = Mode::tf;
  int64_t most_skipped_ = 0;
  // By n-gram.
  std::vector<int64_t> columns_;
  std::vector<float> weights_;
};

}  // namespace
}  // namespace lamina::ops::data

void lamina::ops::register_ngrams(Registry& registry) {
  registry.add<data::TfIdfVectorizer>("TfIdfVectorizer", {1, 1});
}
