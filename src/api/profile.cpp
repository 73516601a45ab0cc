#include "api/profile.h"

#include <system_error>

#include "base/atomic_file.h"
#include "base/error.h"
#include "report/profile.h"

namespace lamina {

Profile::Profile() : impl_(std::make_shared<Impl>()) {}

Report Profile::report() const { return report::profile_report(*impl_); }

void Profile::save_trace(const std::string& path) const try {
  const std::string trace = report::chrome_trace(*impl_);
  const std::string_view whole = trace;
  write_file_atomically(path, {&whole, 1});
} catch (const std::system_error& error) {
  fail<Error>("{}: cannot write the trace: {}", path, error.code().message());
}

}  // namespace lamina
