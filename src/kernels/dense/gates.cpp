#include "kernels/dense/gates.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/gates.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/math/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::kernels::HWY_NAMESPACE {
namespace {

HWY_NOINLINE Floats unusual_activation(const Activation& activation, Floats x) {
  float lanes[kFloatLanes];
  store(x, lanes);
  kernels::activate(activation, lanes, kFloatLanes);
  return load(lanes);
}

/// One vector's worth of hidden units, or the fewer that are left at the end.
struct Units {
  const Gates& gates;
  int64_t first;
  int64_t count;

  HWY_INLINE Floats read(const float* array, int gate = 0) const {
    if (array == nullptr) return splat(0);
    const float* from = array + gate * gates.size + first;
    return count == kFloatLanes ? load(from) : load_first(from, count);
  }

  HWY_INLINE void write(Floats value, float* array) const {
    if (count == kFloatLanes) return store(value, array + first);
    store_first(value, array + first, count);
  }

  HWY_INLINE Floats from_input(int gate) const {
    return hn::Add(read(gates.projected, gate), read(gates.input_bias, gate));
  }
  HWY_INLINE Floats sum(int gate) const { return hn::Add(from_input(gate), read(gates.recurrent, gate)); }

  /// Each place in a cell has the function that it usually gets compiled in.
  template <Activation::Kind Usual>
  HWY_INLINE Floats apply(int index, Floats x) const {
    if (gates.activations[index].kind != Usual) return unusual_activation(gates.activations[index], x);
    return Usual == Activation::Kind::sigmoid ? sigmoid(x) : tanh(x);
  }
  HWY_INLINE Floats clipped(Floats x) const { return clamp(x, splat(-gates.clip), splat(gates.clip)); }
  HWY_INLINE Floats gate(Floats x) const { return apply<Activation::Kind::sigmoid>(0, clipped(x)); }
  HWY_INLINE Floats squash(int index, Floats x) const { return apply<Activation::Kind::tanh>(index, x); }
};

template <class Step>
HWY_INLINE void for_all_units(const Gates& gates, Step step) {
  for (int64_t first = 0; first < gates.size; first += kFloatLanes) {
    step(Units{gates, first, std::min(kFloatLanes, gates.size - first)});
  }
}

}  // namespace

void rnn_step(const Gates& gates) {
  for_all_units(gates, [&](const Units& units) {
    units.write(units.squash(0, units.clipped(units.sum(0))), gates.hidden);
  });
}

void lstm_step(const Gates& gates) {
  enum Gate : uint8_t { kInput, kOutput, kForget, kCandidate };
  const auto open = [&](const Units& units, Gate gate, Floats cell) {
    const Floats sum = units.sum(gate);
    return units.gate(gates.peepholes == nullptr ? sum
                                                 : hn::MulAdd(units.read(gates.peepholes, gate), cell, sum));
  };
  // Two passes, because short chains of dependent steps overlap better.
  for_all_units(gates, [&](const Units& units) {
    const Floats cell = units.read(gates.cell);
    const Floats input = open(units, kInput, cell);
    const Floats forget = gates.input_forget ? hn::Sub(splat(1), input) : open(units, kForget, cell);
    const Floats candidate = units.squash(1, units.clipped(units.sum(kCandidate)));
    units.write(hn::MulAdd(forget, cell, hn::Mul(input, candidate)), gates.cell);
  });
  for_all_units(gates, [&](const Units& units) {
    const Floats cell = units.read(gates.cell);
    units.write(hn::Mul(open(units, kOutput, cell), units.squash(2, cell)), gates.hidden);
  });
}

void gru_reset(const Gates& gates) {
  for_all_units(gates, [&](const Units& units) {
    units.write(hn::Mul(units.gate(units.sum(1)), units.read(gates.hidden)), gates.cell);
  });
}

void gru_step(const Gates& gates) {
  enum Gate : uint8_t { kUpdate, kReset, kCandidate };
  for_all_units(gates, [&](const Units& units) {
    Floats recurrent = units.read(gates.recurrent, kCandidate);
    if (gates.linear_before_reset) recurrent = hn::Mul(recurrent, units.gate(units.sum(kReset)));
    const Floats candidate = units.squash(1, units.clipped(hn::Add(units.from_input(kCandidate), recurrent)));
    const Floats update = units.gate(units.sum(kUpdate));
    const Floats kept = hn::Mul(update, units.read(gates.hidden));
    units.write(hn::MulAdd(hn::Sub(splat(1), update), candidate, kept), gates.hidden);
  });
}

}  // namespace lamina::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::kernels {

HWY_EXPORT(rnn_step);
HWY_EXPORT(lstm_step);
HWY_EXPORT(gru_reset);
HWY_EXPORT(gru_step);

void rnn_step(const Gates& gates) { HWY_DYNAMIC_DISPATCH(rnn_step)(gates); }
void lstm_step(const Gates& gates) { HWY_DYNAMIC_DISPATCH(lstm_step)(gates); }
void gru_reset(const Gates& gates) { HWY_DYNAMIC_DISPATCH(gru_reset)(gates); }
void gru_step(const Gates& gates) { HWY_DYNAMIC_DISPATCH(gru_step)(gates); }

}  // namespace lamina::kernels
#endif
