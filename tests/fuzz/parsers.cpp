#include <unistd.h>

#include <bit>
#include <filesystem>
#include <fstream>

#include "base/error.h"
#include "cli/syntax.h"
#include "formats/arrays.h"
#include "formats/import.h"
#include "formats/tensorflow/bundle.h"
#include "formats/wire.h"
#include "fuzz/message.h"
#include "fuzz/targets.h"
#include "lamina/lamina.hpp"
#include "plan/target.h"

namespace lamina::fuzz {
namespace {

/// The files of this process's checkpoint.
class CheckpointFolder {
 public:
  CheckpointFolder() { std::filesystem::create_directory(path_); }
  ~CheckpointFolder() { std::filesystem::remove_all(path_); }

  std::string file(const std::string& name) const { return path_ / name; }
  void write(const std::string& name, std::string_view contents) const {
    std::ofstream(file(name), std::ios::binary) << contents;
  }

 private:
  std::filesystem::path path_ = std::filesystem::temp_directory_path() / text("lamina-fuzz-{}", getpid());
};

/// Appends a block with a right checksum, which no mutation would find. Returns its handle.
std::string append_block(std::string& table, std::string_view block, char compression) {
  std::string handle = varint(table.size()) + varint(block.size());
  const std::string checked = std::string(block) + compression;
  std::uint32_t crc = ~0U;
  for (const char byte : checked) {
    crc ^= static_cast<std::uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1U ^ (crc & 1U) * 0x82f63b78U;
  }
  table += checked + bytes_of(std::rotr(~crc, 15) + 0xa282ead8U);
  return handle;
}

std::string table_of(std::string_view block, char compression) {
  std::string table;
  const std::string handle = append_block(table, block, compression);
  const std::string index = varint(0) + varint(0) + varint(handle.size()) + handle + bytes_of(0U);
  std::string footer = varint(0) + varint(0) + append_block(table, index, 0);
  footer.resize(40);
  return table + footer + "\x57\xfb\x80\x8b\x24\x75\x47\xdb";
}

}  // namespace

void read_model(std::string_view input) {
  for (const Value& value : formats::import_model({input, nullptr}, {}).values) touch(value.constant);
  const Shapes shapes = Shapes::infer(Source::bytes(std::string(input)));
  shapes.json();
  shapes.summary();
}

void read_bundle(std::string_view input) {
  namespace tf = formats::tensorflow;
  attempt([&] { tf::read_table(input); });

  std::string_view block;
  std::string_view part;
  std::vector<std::string_view> shards;
  char compression = 0;
  formats::for_each_field(input, [&](const formats::Field& field) {
    if (field.number() == 1) block = field.bytes();
    if (field.number() == 2 && shards.size() < 4) shards.push_back(field.bytes());
    if (field.number() == 3) part = field.bytes();
    if (field.number() == 4) compression = static_cast<char>(field.integer());
  });
  const std::string index = table_of(block, compression);
  const tf::Table table = tf::read_table(index);

  const CheckpointFolder folder;
  folder.write("saved.index", index);
  for (size_t shard = 0; shard < shards.size(); ++shard)
    folder.write(text("saved.data-{:05}-of-{:05}", shard, shards.size()), shards[shard]);
  tf::Bundle bundle(formats::ModelPath(folder.file("saved.meta")), "saved");
  for (const auto& entry : table) {
    attempt([&] { touch(bundle.read(entry.first)); });
    attempt([&] { touch(bundle.read(entry.first, part)); });
    attempt([&] { text("{}", bundle.read_string(entry.first)); });
  }
}

void read_arrays(std::string_view input) {
  for (const auto& [name, array] : formats::parse_arrays({input, nullptr}, {})) touch(array);
}

void read_profile(std::string_view input) {
  const plan::Target target = plan::Target::parse(input);
  const std::vector<int64_t> shape = {2, 3, 0, 5, 7};
  for (const int bits : {4, 8, 32}) {
    for (int rank = 0; rank <= 5; ++rank) {
      target.tensor_bytes(bits, DimSpan(shape).first(rank));
      for (const auto& [op, operands] : target.formats)
        target.format_of(op, rank % 2 == 0, bits / 8, bits, rank);
    }
  }
}

void read_options(std::string_view input) {
  const std::vector<std::string> values = {std::string(input)};
  const std::vector<TensorInfo> outputs = {{"y", DType::float32, std::vector<Dim>{"n", 3, "h", "w"}},
                                           {"z:0"}};
  const auto parse = [](FunctionRef<void()> step) {
    try {
      attempt(step);
    } catch (const cli::UsageError&) {  // NOLINT(bugprone-empty-catch): the command's own kind of refusal.
    }
  };
  parse([&] { cli::parse_options({.dims = values}); });
  parse([&] { cli::parse_options({.shapes = values}); });
  parse([&] { cli::parse_options({.memory_budget = values[0]}); });
  parse([&] { cli::parse_regions(values, outputs); });
  parse([&] { cli::parse_regions(values, {outputs[0]}); });
}

}  // namespace lamina::fuzz
