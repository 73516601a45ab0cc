// Agreement with NumPy itself is tested in tests/python/test_cli.py.

#include "formats/npy.h"

#include <gtest/gtest.h>

#include "base/tensor.h"

namespace lamina::formats {
namespace {

Tensor parse(std::string contents) {
  const auto owner = std::make_shared<std::string>(std::move(contents));
  return parse_npy({*owner, owner});
}

std::string with_header(const std::string& dict) {
  return std::string("\x93NUMPY\x01\0", 8) + static_cast<char>(dict.size()) + '\0' + dict;
}

TEST(Npy, ReadsWhatItWritesAndRefusesEveryTruncation) {
  const Tensor tensor = tensor_of_ints(DType::int16, Dims{2, 3}, Dims{1, -2, 3, 4, 5, 600});
  const std::string header = npy_header(tensor);
  EXPECT_EQ(header.size() % 64, 0);
  const std::string file = header + std::string(tensor.data<char>(), byte_size(tensor));
  const Tensor read = parse(file);
  EXPECT_EQ(read.dtype(), tensor.dtype());
  EXPECT_EQ(read.shape(), tensor.shape());
  EXPECT_EQ(to_ints(read), to_ints(tensor));
  for (size_t size = 0; size < file.size(); ++size)
    EXPECT_THROW(parse(file.substr(0, size)), InputError) << size;
}

TEST(Npy, AlignsElementsThatFollowAnOddHeader) {
  const Tensor read =
      parse(with_header("{'descr': '<i2', 'fortran_order': False, 'shape': (1L,)} ") + "\x01\x02");
  EXPECT_TRUE(is_aligned(read));
  EXPECT_EQ(to_ints(read), std::vector<int64_t>{0x0201});
}

TEST(Npy, RefusesBadHeaders) {
  for (const char* rest : {"'<f4'", "'<f4', 'shape': (", "'<f4', 'shape': (-1,)", "'|O', 'shape': ()", "'",
                           "[('a', '<f4')], 'shape': ()", "'<f4', 'shape': (4611686018427387904, 4)"}) {
    EXPECT_THROW(parse(with_header(std::string("{'fortran_order': False, 'descr': ") + rest) + "12345678"),
                 InputError)
        << rest;
  }
}

}  // namespace
}  // namespace lamina::formats
