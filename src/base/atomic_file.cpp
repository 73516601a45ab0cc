#include "base/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <filesystem>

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

/// A link stays, and the file that it leads to is made or replaced.
std::string through_links(const std::string& given) {
  namespace fs = std::filesystem;
  // The system refuses a cycle here, and a stranger's link in a shared folder.
  if (struct stat status{}; ::stat(given.c_str(), &status) != 0 && errno != ENOENT) throw_errno();
  fs::path path = given;
  for (std::error_code ignored; fs::is_symlink(path, ignored);)
    path = path.parent_path() / fs::read_symlink(path);
  return path.string();
}

}  // namespace

PendingFile::PendingFile(const std::string& path)
    : path_(through_links(path)),
      temporary_(temporary_beside(path_)),
      file_(::open(temporary_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) {}

PendingFile::~PendingFile() {
  if (!is_committed_) ::unlink(temporary_.c_str());
}

void PendingFile::commit() {
  if (is_committed_) return;
  if (struct stat old{}; ::stat(path_.c_str(), &old) == 0) {
    ::fchmod(file_.number(), old.st_mode & 0777);
    // A crash must not leave an empty file where there was a good one.
    if (::fsync(file_.number()) != 0) throw_errno();
  }
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) throw_errno();
  is_committed_ = true;
}

void write_file_atomically(const std::string& path, std::span<const std::string_view> pieces) {
  if (struct stat old{}; ::stat(path.c_str(), &old) == 0 && !S_ISREG(old.st_mode)) {
    // A pipe or a device is to be written to, not replaced.
    write_all(Descriptor(::open(path.c_str(), O_WRONLY | O_CLOEXEC)), pieces);
    return;
  }
  PendingFile file(path);
  write_all(file.descriptor(), pieces);
  file.commit();
}

}  // namespace lamina
