// Conversions between RGB and HSV, and adjustments of contrast, hue and saturation.

#include "ops/tensorflow/families.h"

namespace lamina::ops::tensorflow {
namespace {

/// Formulas on the first input, whose last axis holds three channels.
class Colors {
 public:
  explicit Colors(Expander& x) : x_(x), axis_(x.rank(x.input(0)) - 1), dtype_(x.dtype(x.input(0))) {
    if (axis_ < 0 || !is_float(dtype_)) fail<ModelError>("the input must be floats with at least 1 axis");
    x.require(equal(x.shape(x.input(0))[axis_], 3), "a color has 3 channels");
  }

  struct Hsv {
    ValueId hue;
    ValueId saturation;
    ValueId value;
    ValueId chroma;  ///< The largest channel less the smallest.
  };

  ValueId channel(int index) const { return x_.narrow(x_.input(0), axis_, index, 1); }
  ValueId number(double value) const { return x_.number(dtype_, value); }
  ValueId amount() const { return x_.cast(x_.with_rank(x_.input(1), 0, "the amount"), dtype_); }
  ValueId clip(ValueId value) const { return x_("Clip", {value, number(0), number(1)}); }
  ValueId wrap(ValueId hue) const { return x_("Sub", {hue, x_("Floor", {hue})}); }
  void set_output(const ValueIds& channels) const {
    x_.set_output(0, x_("Concat", channels, {{"axis", int64_t{axis_}}}));
  }

  Hsv to_hsv() const {
    const ValueIds rgb{channel(0), channel(1), channel(2)};
    const ValueId value = x_("Max", rgb);
    const ValueId chroma = x_("Sub", {value, x_("Min", rgb)});
    const auto around = [&](int top) {
      const ValueId lean = x_("Div", {x_("Sub", {rgb[(top + 1) % 3], rgb[(top + 2) % 3]}), chroma});
      return x_("Add", {x_("Mul", {lean, number(1.0 / 6)}), number(top / 3.0)});
    };
    ValueId hue = around(2);
    for (const int top : {1, 0}) hue = x_("Where", {x_("Equal", {rgb[top], value}), around(top), hue});
    const auto if_positive = [&](ValueId test, ValueId then) {
      return x_("Where", {x_("Greater", {test, number(0)}), then, number(0)});
    };
    return {if_positive(chroma, wrap(hue)), if_positive(value, x_("Div", {chroma, value})), value, chroma};
  }

  void set_rgb(ValueId hue, ValueId value, ValueId chroma) const {
    const ValueId sixths = x_("Mul", {hue, number(6)});
    const auto distance = [&](double from) { return x_("Abs", {x_("Sub", {sixths, number(from)})}); };
    const auto lowered = [&](ValueId share) { return x_("Sub", {value, x_("Mul", {chroma, clip(share)})}); };
    set_output({lowered(x_("Sub", {number(2), distance(3)})), lowered(x_("Sub", {distance(2), number(1)})),
                lowered(x_("Sub", {distance(4), number(1)}))});
  }

 private:
  Expander& x_;
  int axis_;
  DType dtype_;
};

void rgb_to_hsv(Expander& x) {
  const Colors colors(x);
  const Colors::Hsv hsv = colors.to_hsv();
  colors.set_output({hsv.hue, hsv.saturation, hsv.value});
}

void hsv_to_rgb(Expander& x) {
  const Colors colors(x);
  const ValueId value = colors.channel(2);
  colors.set_rgb(colors.channel(0), value, x("Mul", {colors.channel(1), value}));
}

void adjust_hue(Expander& x) {
  const Colors colors(x);
  const Colors::Hsv hsv = colors.to_hsv();
  colors.set_rgb(colors.wrap(x("Add", {hsv.hue, colors.amount()})), hsv.value, hsv.chroma);
}

void adjust_saturation(Expander& x) {
  const Colors colors(x);
  const Colors::Hsv hsv = colors.to_hsv();
  const ValueId saturation = colors.clip(x("Mul", {hsv.saturation, colors.amount()}));
  colors.set_rgb(hsv.hue, hsv.value, x("Mul", {saturation, hsv.value}));
}

void adjust_contrast(Expander& x) {
  const ValueId images = x.input(0);
  if (x.rank(images) < 3)
    fail<ModelError>("the images need at least 3 axes, but their shape is {}", shape_text(x.shape(images)));
  const ValueId factor = x.cast(x.with_rank(x.input(1), 0, "contrast_factor"), x.dtype(images));
  const ValueId mean = x("ReduceMean", {images, x.list({-3, -2})});
  x.set_output(0, x("Add", {x("Mul", {x("Sub", {images, mean}), factor}), mean}));
}

}  // namespace

void register_colors(Registry& registry) {
  registry.add<Expansion>("tf.RGBToHSV", {1, 1}, rgb_to_hsv);
  registry.add<Expansion>("tf.HSVToRGB", {1, 1}, hsv_to_rgb);
  registry.add<Expansion>("tf.AdjustHue", {2, 2}, adjust_hue);
  registry.add<Expansion>("tf.AdjustSaturation", {2, 2}, adjust_saturation);
  registry.add<Expansion>("tf.AdjustContrastv2", {2, 2}, adjust_contrast);
}

}  // namespace lamina::ops::tensorflow
