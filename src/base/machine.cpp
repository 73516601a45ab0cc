#include "base/machine.h"

#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "base/checked.h"

namespace lamina {
namespace {

/// The folders of the process's control group and its ancestors, for either version of cgroups.
std::vector<std::string> control_groups(const std::string& controller) {
  std::vector<std::string> folders;
  std::ifstream file("/proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {  // "id:controllers:path"
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    const bool listed = ("," + controllers + ",").find("," + controller + ",") != std::string::npos;
    if (!controllers.empty() && !listed) continue;
    const std::string root = "/sys/fs/cgroup/" + controllers;
    for (std::string path = line.substr(second + 1); path.starts_with('/'); path.resize(path.rfind('/'))) {
      folders.push_back(root + path + "/");
    }
    folders.push_back(root + "/");
  }
  return folders;
}

/// The numbers at the start of a file; none if it is missing or says "max".
std::vector<int64_t> numbers_in(const std::string& path) {
  std::vector<int64_t> numbers;
  std::ifstream file(path);
  for (int64_t number = 0; file >> number;) numbers.push_back(number);
  return numbers;
}

/// The number after a word, in a file with a line for each; 0 if there is none.
int64_t field_of(const std::string& path, const std::string& word) {
  std::ifstream file(path);
  int64_t number = 0;
  for (std::string token; file >> token;) {
    if (token == word && file >> number) break;
  }
  return number;
}

}  // namespace

int64_t available_memory() {
  const int64_t free = field_of("/proc/meminfo", "MemAvailable:") * 1024;
  int64_t bytes = free > 0 ? free : INT64_MAX / 2;
  for (const std::string& folder : control_groups("memory")) {
    for (const auto& [file, used] :
         {std::pair{"memory.max", "anon"}, {"memory.high", "anon"}, {"memory.limit_in_bytes", "total_rss"}}) {
      for (const int64_t limit : numbers_in(folder + file))
        bytes = std::min(bytes, limit - field_of(folder + "memory.stat", used));
    }
  }
  for (const auto& [resource, used] : {std::pair{RLIMIT_AS, "VmSize:"}, {RLIMIT_DATA, "VmData:"}}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur > static_cast<rlim_t>(INT64_MAX)) continue;
    bytes =
        std::min(bytes, static_cast<int64_t>(limit.rlim_cur) - field_of("/proc/self/status", used) * 1024);
  }
  return std::max<int64_t>(bytes, 0);
}

int64_t free_swap() { return field_of("/proc/meminfo", "SwapFree:") * 1024; }

int usable_cpus() {
  int64_t cpus = std::thread::hardware_concurrency();
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) cpus = CPU_COUNT(&allowed);
#endif
  for (const std::string& folder : control_groups("cpu")) {
    std::vector<int64_t> quota_and_period;
    for (const char* name : {"cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"}) {
      for (const int64_t number : numbers_in(folder + name)) quota_and_period.push_back(number);
    }
    if (quota_and_period.size() == 2 && quota_and_period[0] > 0 && quota_and_period[1] > 0) {
      cpus = std::min(cpus, ceil_div(quota_and_period[0], quota_and_period[1]));
    }
  }
  return static_cast<int>(std::max<int64_t>(cpus, 1));
}

}  // namespace lamina
