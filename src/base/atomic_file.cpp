#include "base/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <atomic>
#include <chrono>
#include <cstdio>

#include "base/descriptor.h"
#include "base/format.h"

namespace lamina {
namespace {

void write_all(const Descriptor& file, std::span<const std::string_view> pieces) {
  for (std::string_view rest : pieces) {
    while (!rest.empty()) {
      const ssize_t count = ::write(file.number(), rest.data(), rest.size());
      if (count < 0 && errno != EINTR) throw_errno();
      if (count > 0) rest.remove_prefix(static_cast<size_t>(count));
    }
  }
}

/// In the same folder, because a rename cannot cross file systems.
std::string temporary_beside(const std::string& path) {
  static std::atomic<unsigned> counter = 0;
  return text("{}.lamina-{}-{:x}-{}.tmp", path.substr(0, path.rfind('/') + 1), ::getpid(),
              std::chrono::system_clock::now().time_since_epoch().count(), counter++);
}

}  // namespace

void write_file_atomically(const std::string& path, std::span<const std::string_view> pieces) {
  struct stat old {};
  const bool replaces = ::stat(path.c_str(), &old) == 0;
  if (replaces && !S_ISREG(old.st_mode)) {
    // A pipe or a device is to be written to, not replaced.
    write_all(Descriptor(::open(path.c_str(), O_WRONLY | O_CLOEXEC)), pieces);
    return;
  }
  const std::string temporary = temporary_beside(path);
  const Descriptor file(::open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  try {
    write_all(file, pieces);
    if (replaces) {
      ::fchmod(file.number(), old.st_mode & 0777);
      // A crash must not leave an empty file where there was a good one.
      if (::fsync(file.number()) != 0) throw_errno();
    }
    if (std::rename(temporary.c_str(), path.c_str()) != 0) throw_errno();
  } catch (...) {
    ::unlink(temporary.c_str());
    throw;
  }
}

}  // namespace lamina
