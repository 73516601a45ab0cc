// Ranges and random numbers. The stateless random operators are left out: they promise one exact stream.

#include <bit>

#include "ops/dtype_attribute.h"
#include "ops/math/checks.h"
#include "ops/random/identity.h"
#include "ops/tensorflow/terms.h"

namespace lamina::ops::tensorflow {
namespace {

constexpr const char* kDirection = "'delta' must lead from 'start' towards 'limit'";

void range(Expander& x) {
  // Old graphs have lists of one element here.
  const Term start = term(x, 0).reshape({});
  const Term limit = term(x, 1).reshape({});
  const Term delta = term(x, 2).reshape({});
  if (!is_float(start.dtype())) {
    const auto value = [&](size_t input) { return x.ints(x.input(input))[0]; };
    const Expr span = value(1) - value(0);
    x.require(sym::less_equal(0, sym::select(sym::less(0, value(2)), span, -span)), kDirection);
    return x.set_output(0, x("Range", {start.id(), limit.id(), delta.id()}));
  }
  // Unlike ONNX's, this quotient is rounded to the inputs' type, which can make the range one shorter.
  const Term steps = (limit - start) / delta;
  const Term count =
      steps.checked((steps >= 0) & !delta.equals(0), kDirection).apply("Ceil").cast(DType::int64);
  (iota_term(x, x.ints(count.id())[0]).cast(start.dtype()) * delta + start).set_output();
}

void linear_space(Expander& x) {
  const Term start = ranked_term(x, 0, 0, "start");
  const Term stop = ranked_term(x, 1, 0, "stop");
  const DType dtype = check_domain(start.dtype(), Domain::floats);
  const Expr count = integer_input(x, 2, "num");
  x.require(sym::less(0, count), "'num' must be positive");
  const Term index = iota_term(x, count);
  const Term steps = integer_term(x, sym::max(count - 1, 1));
  (index.cast(dtype) * ((stop - start) / steps.cast(dtype)) + start)
      .unless(index.equals(steps), stop)
      .set_output();
}

/// Draws independent float32 tensors for one node. Seeds are ignored: they could not give TensorFlow's
/// numbers, and there too each call draws new ones.
class Source {
 public:
  Source(Expander& x, Shape shape) : x_(x), shape_(std::move(shape)) {}
  /// The shape is the first input's value.
  explicit Source(Expander& x) : x_(x) {
    for (const Expr dim : x.ints(ranked_term(x, 0, 1, "shape").id())) {
      x.require(sym::less_equal(0, dim), "a dim must not be negative");
      shape_.push_back(dim);
    }
  }

  /// Multiples of 2^-24, from 0 to below 1.
  Term uniform() { return draw(false); }
  Term normal() { return draw(true); }

 private:
  Term draw(bool normal) {
    const auto stream = std::bit_cast<int64_t>(kernels::random_bits(identity_of(x_.node()), draws_++));
    const Term key(x_, x_("lamina.RandomKey", {}, {{"stream", stream}}));
    return key.apply("lamina.Noise", Term(x_, x_.list(shape_)), {{"normal", int64_t{normal}}});
  }

  Expander& x_;
  Shape shape_;
  std::uint64_t draws_ = 0;
};

DType float_dtype(const Expander& x) {
  return check_domain(dtype_attribute(x.attributes(), "dtype"), Domain::floats);
}

/// Dropout computes floor(keep + u), so 1 + u must not round to 2.
void random_uniform(Expander& x) {
  const DType dtype = float_dtype(x);
  const double levels = dtype == DType::bfloat16 ? 0x1p7 : dtype == DType::float16 ? 0x1p10 : 0x1p23;
  ((Source(x).uniform() * levels).apply("Floor") * (1 / levels)).cast(dtype).set_output();
}

void random_integers(Expander& x) {
  Source source(x);
  const Term low = ranked_term(x, 1, 0, "minval");
  const Term high = ranked_term(x, 2, 0, "maxval");
  const DType dtype = check_domain(low.dtype(), Domain::integers);
  const auto word = [&] { return (source.uniform() * 0x1p24).cast(DType::uint64); };
  Term bits = word();
  for (int more = 0; more < 2; ++more) bits = bits * 0x1p24 + word();
  // All of this wraps, so any two bounds will do.
  const Term span = high.checked(low < high, "'minval' must be below 'maxval'").cast(DType::uint64) -
                    low.cast(DType::uint64);
  (bits.apply("Mod", span).cast(dtype) + low).set_output();
}

/// A number beyond two deviations is drawn again. Fewer than one in 10^8 miss every time, and become 0.
void truncated_normal(Expander& x) {
  constexpr int kDraws = 6;
  Source source(x);
  Term result(x, x.number(DType::float32, 0));
  for (int draw = 0; draw < kDraws; ++draw) {
    const Term candidate = source.normal();
    result = result.unless(candidate.apply("Abs") < 2, candidate);
  }
  result.cast(float_dtype(x)).set_output();
}

void multinomial(Expander& x) {
  const Term logits = ranked_term(x, 0, 2, "logits").cast(DType::float32);
  const Expr samples = integer_input(x, 1, "num_samples");
  x.require(sym::less_equal(0, samples), "'num_samples' must not be negative");
  x.require(sym::less(0, logits.shape()[1]), "there must be a class to draw");
  const DType dtype =
      check_domain(dtype_attribute(x.attributes(), "output_dtype", DType::int64), Domain::integers);
  logits.apply("lamina.Quantiles", Source(x, {logits.shape()[0], samples}).uniform())
      .cast(dtype)
      .set_output();
}

void shuffle(Expander& x) {
  const Term a = term(x, 0);
  if (a.rank() == 0) return a.set_output();
  const Shape rows(1, a.shape()[0]);
  Source source(x, rows);
  // With only 24 bits, many keys of a long list would tie and keep their order.
  const Term coarse = source.uniform().cast(DType::float64);
  const Term keys = coarse + source.uniform().cast(DType::float64) * 0x1p-24;
  a.apply("Gather", Term(x, x.add_node("TopK", {keys.id(), x.list(rows)}, {}, 2)[1])).set_output();
}

constexpr NamedRecipe kRecipes[] = {
    {"LinSpace", {3, 3}, linear_space},
    {"Multinomial", {2, 2}, multinomial},
    {"RandomShuffle", {1, 1}, shuffle},
    {"RandomStandardNormal",
     {1, 1},
     [](Expander& x) { Source(x).normal().cast(float_dtype(x)).set_output(); }},
    {"RandomUniform", {1, 1}, random_uniform},
    {"RandomUniformInt", {3, 3}, random_integers},
    {"Range", {3, 3}, range},
    {"TruncatedNormal", {1, 1}, truncated_normal},
};

}  // namespace

void register_generators(Registry& registry) { add_named_recipes(registry, kRecipes); }

}  // namespace lamina::ops::tensorflow
