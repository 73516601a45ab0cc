#include "base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <map>
#include <mutex>

#include "base/descriptor.h"
#include "base/lock.h"
#include "base/memory.h"

namespace lamina {
namespace {

/// Below this, reading is as quick as mapping, and the file is free to change afterwards.
constexpr size_t kSmallestMapping = size_t{4} << 20;

struct Mappings {
  std::mutex mutex;
  std::map<std::uintptr_t, std::uintptr_t> begin_by_end;
};

/// Never destroyed, because a static Model may outlive it.
Mappings& mappings() {
  static auto* const instance = new Mappings;
  return *instance;
}

/// Returns less than `size` only at the end of the file.
size_t read_up_to(const Descriptor& file, char* buffer, size_t size) {
  size_t done = 0;
  while (done < size) {
    const ssize_t count = ::read(file.number(), buffer + done, size - done);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) throw_errno();
    if (count > 0) done += static_cast<size_t>(count);
  }
  return done;
}

Bytes read_small(const Descriptor& file, size_t size) {
  std::shared_ptr<std::byte> memory = allocate(static_cast<std::int64_t>(size));
  char* data = reinterpret_cast<char*>(memory.get());
  return {{data, read_up_to(file, data, size)}, std::move(memory)};
}

Bytes read_pipe(const Descriptor& file) {
  constexpr size_t kChunk = size_t{1} << 20;
  auto contents = std::make_shared<std::string>();
  for (size_t count = kChunk; count == kChunk;) {
    const size_t done = contents->size();
    contents->resize(done + kChunk);
    count = read_up_to(file, contents->data() + done, kChunk);
    contents->resize(done + count);
  }
  return {*contents, contents};
}

std::shared_ptr<char> map(const Descriptor& file, size_t size, int protection, int flags) {
  void* address = ::mmap(nullptr, size, protection, flags, file.number(), 0);
  if (address == MAP_FAILED) throw_errno();  // NOLINT(performance-no-int-to-ptr)
  const auto begin = reinterpret_cast<std::uintptr_t>(address);
  std::shared_ptr<char> owner(static_cast<char*>(address), [begin, size](char* mapped) {
    const Lock lock(mappings().mutex);
    mappings().begin_by_end.erase(begin + size);
    ::munmap(mapped, size);
  });
  const Lock lock(mappings().mutex);
  mappings().begin_by_end[begin + size] = begin;
  return owner;
}

}  // namespace

Bytes map_file(const std::string& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  if (::fstat(file.number(), &status) != 0) throw_errno();
  if (S_ISDIR(status.st_mode)) throw_errno(EISDIR);
  if (S_ISFIFO(status.st_mode)) return read_pipe(file);
  const auto size = static_cast<size_t>(status.st_size);
  if (size < kSmallestMapping) return read_small(file, size);
  const std::shared_ptr<char> memory = map(file, size, PROT_READ, MAP_PRIVATE);
  return {{memory.get(), size}, memory};
}

bool is_mapped(const Bytes& file) {
  const Lock lock(mappings().mutex);
  return mappings().begin_by_end.contains(reinterpret_cast<std::uintptr_t>(file.view.data()) +
                                          file.view.size());
}

std::shared_ptr<char> map_for_writing(const Descriptor& file, std::int64_t bytes) {
  // Without the reservation, a full disk would be a SIGBUS in the middle of a kernel.
  if (const int code = ::posix_fallocate(file.number(), 0, bytes); code != 0) throw_errno(code);
  return map(file, static_cast<size_t>(bytes), PROT_READ | PROT_WRITE, MAP_SHARED);
}

void release_mapped_pages(const void* data, std::int64_t bytes) {
  if (bytes <= 0) return;
  const auto begin = reinterpret_cast<std::uintptr_t>(data);
  const std::uintptr_t end = begin + static_cast<std::uintptr_t>(bytes);
  const Lock lock(mappings().mutex);
  const auto mapping = mappings().begin_by_end.lower_bound(end);
  if (mapping == mappings().begin_by_end.end() || mapping->second > begin) return;
  // Rounding outwards is harmless: a neighbour's bytes come back from the file too.
  const std::uintptr_t lead = begin % static_cast<std::uintptr_t>(::sysconf(_SC_PAGESIZE));
  ::madvise(const_cast<char*>(static_cast<const char*>(data)) - lead, end - begin + lead, MADV_DONTNEED);
}

}  // namespace lamina
