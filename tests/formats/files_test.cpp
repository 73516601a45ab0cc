#include <gtest/gtest.h>
#include <sys/resource.h>

#include <csignal>

#include "base/atomic_file.h"
#include "base/mapped_file.h"
#include "formats/scratch_folder.h"

namespace lamina {
namespace {

constexpr size_t kLarge = size_t{5} << 20;

void write(const std::string& path, std::string_view contents) {
  write_file_atomically(path, {&contents, 1});
}

TEST(MappedFile, HoldsTheContentsAtAnySize) {
  const ScratchFolder folder;
  for (const size_t size : {size_t{0}, size_t{7}, kLarge}) {
    const std::string contents(size, 'x');
    write(folder.file("data"), contents);
    EXPECT_TRUE(map_file(folder.file("data")).view == contents) << size;
  }
}

TEST(MappedFile, RefusesAMissingFileAndAFolder) {
  const ScratchFolder folder;
  EXPECT_THROW(map_file(folder.file("missing")), std::system_error);
  EXPECT_THROW(map_file(folder.file(".")), std::system_error);
}

TEST(MappedFile, ReleasingPagesLosesNothing) {
  const ScratchFolder folder;
  const std::string heap(kLarge, 'x');
  write(folder.file("data"), heap);
  const Bytes mapped = map_file(folder.file("data"));
  release_mapped_pages(mapped.view.data() + 100, kLarge - 100);
  release_mapped_pages(heap.data(), kLarge);
  EXPECT_EQ(heap.find_first_not_of('x'), std::string::npos);
  EXPECT_TRUE(mapped.view == heap);
}

TEST(AtomicFile, ReplacesAFileThatIsStillMapped) {
  const ScratchFolder folder;
  write(folder.file("data"), std::string(kLarge, 'x'));
  const Bytes old = map_file(folder.file("data"));
  write(folder.file("data"), "new");
  EXPECT_EQ(old.view.back(), 'x');
  EXPECT_EQ(map_file(folder.file("data")).view, "new");
  EXPECT_EQ(folder.file_count(), 1);
}

TEST(AtomicFile, AFailedWriteLeavesTheOldFileAndNothingElse) {
  const ScratchFolder folder;
  write(folder.file("data"), "old");

  rlimit usual{};
  ASSERT_EQ(::getrlimit(RLIMIT_FSIZE, &usual), 0);
  const rlimit tight{size_t{1} << 20, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &tight), 0);
  EXPECT_THROW(write(folder.file("data"), std::string(kLarge, 'x')), std::system_error);
  ::setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);

  EXPECT_EQ(map_file(folder.file("data")).view, "old");
  EXPECT_EQ(folder.file_count(), 1);
}

}  // namespace
}  // namespace lamina
