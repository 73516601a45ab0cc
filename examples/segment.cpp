// Runs a U-Net on a made-up image within a memory budget: segment examples/tiny_unet.onnx

#include <iostream>
#include <lamina/lamina.hpp>

namespace {

constexpr std::int64_t kSide = 256;

/// A bright disc on a dark ground.
lamina::Tensor make_image(std::int64_t channels) {
  lamina::Tensor image(lamina::DType::float32, {1, channels, kSide, kSide});
  for (std::int64_t index = 0; index < image.size(); ++index) {
    const std::int64_t x = index % kSide - kSide / 2;
    const std::int64_t y = index / kSide % kSide - kSide / 2;
    image.data<float>()[index] = x * x + y * y < kSide * kSide / 16 ? 1.0F : 0.0F;
  }
  return image;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: segment MODEL\n";
    return 2;
  }
  lamina::Options options;
  options.memory_budget = lamina::parse_bytes("2MiB");
  const auto model = lamina::Model::load(lamina::Source::file(argv[1]), options);
  std::cout << model.plan({{"batch", 1}, {"height", kSide}, {"width", kSide}}).summary << '\n';

  const lamina::TensorInfo& input = model.inputs().at(0);
  const lamina::Tensor image = make_image(std::get<std::int64_t>(input.shape.value().at(1)));
  for (const lamina::NamedTensor& output : model.run({{input.name, image}})) {
    std::cout << output.name << ": " << lamina::name_of(output.tensor.dtype());
    for (const std::int64_t size : output.tensor.shape()) std::cout << ' ' << size;
    std::cout << '\n';
  }
  return 0;
} catch (const lamina::Error& error) {
  std::cerr << "segment: " << error.what() << '\n';
  return 1;
}
