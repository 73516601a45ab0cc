// Agreement with NumPy itself is tested in tests/python/test_arrays.py.

#include "formats/zip.h"

#include <gtest/gtest.h>

#include <vector>

#include "lamina/error.hpp"

namespace lamina::formats {
namespace {

using namespace std::string_view_literals;

// Written by Python's zipfile, with zip64 records: "a" is stored, and "b" is deflated.
constexpr std::string_view kArchive =
    "\120\113\3\4\55\0\0\0\0\0\0\0\41\0\13\371\103\126\377\377\377\377\377\377\377\377\1\0\24\0\141\1"
    "\0\20\0\6\0\0\0\0\0\0\0\6\0\0\0\0\0\0\0\163\164\157\162\145\144\120\113\3\4\55\0\0"
    "\0\10\0\0\0\41\0\245\262\257\255\377\377\377\377\377\377\377\377\1\0\24\0\142\1\0\20\0\144\0\0\0"
    "\0\0\0\0\6\0\0\0\0\0\0\0\253\252\242\75\0\0\120\113\1\2\55\3\55\0\0\0\0\0\0\0"
    "\41\0\13\371\103\126\377\377\377\377\377\377\377\377\1\0\24\0\0\0\0\0\0\0\0\0\200\1\0\0\0\0"
    "\141\1\0\20\0\6\0\0\0\0\0\0\0\6\0\0\0\0\0\0\0\120\113\1\2\55\3\55\0\0\0\10"
    "\0\0\0\41\0\245\262\257\255\377\377\377\377\377\377\377\377\1\0\34\0\0\0\0\0\0\0\0\0\200\1\377"
    "\377\377\377\142\1\0\30\0\144\0\0\0\0\0\0\0\6\0\0\0\0\0\0\0\71\0\0\0\0\0\0\0"
    "\120\113\6\6\54\0\0\0\0\0\0\0\55\0\55\0\0\0\0\0\0\0\0\0\2\0\0\0\0\0\0\0"
    "\2\0\0\0\0\0\0\0\216\0\0\0\0\0\0\0\162\0\0\0\0\0\0\0\120\113\6\7\0\0\0\0"
    "\0\1\0\0\0\0\0\0\1\0\0\0\120\113\5\6\0\0\0\0\2\0\2\0\216\0\0\0\162\0\0\0"
    "\0\0"sv;

std::vector<std::string> contents_of(std::string_view archive) {
  // An allocation of the exact size lets a sanitizer see any read beyond it.
  const std::vector<char> copy(archive.begin(), archive.end());
  std::vector<std::string> members;
  for_each_zip_member({{copy.data(), copy.size()}, nullptr},
                      [&](std::string_view, const Bytes& member) { members.emplace_back(member.view); });
  return members;
}

const std::vector<std::string> kContents = {"stored", std::string(100, 'z')};

TEST(Zip, RefusesEveryTruncation) {
  EXPECT_EQ(contents_of(kArchive), kContents);
  for (size_t size = 0; size < kArchive.size(); ++size)
    EXPECT_THROW(contents_of(kArchive.substr(0, size)), InputError) << size;
}

TEST(Zip, NoChangedByteGivesOtherContents) {
  for (size_t index = 0; index < kArchive.size(); ++index) {
    for (const int flipped : {0x01, 0x80, 0xff}) {
      std::string changed(kArchive);
      changed[index] = static_cast<char>(changed[index] ^ flipped);
      try {
        EXPECT_EQ(contents_of(changed), kContents) << index;
      } catch (const InputError&) {
        continue;
      }
    }
  }
}

}  // namespace
}  // namespace lamina::formats
