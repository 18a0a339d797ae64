#include "support/confinement.hpp"

#include <fcntl.h>
#include <linux/landlock.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <memory>

#include "support/error.hpp"
#include "support/text.hpp"

namespace hawkeye {
namespace {

constexpr std::array kSystemReadable = {"/usr/bin",
                                        "/usr/sbin",
                                        "/usr/lib",
                                        "/usr/lib64",
                                        "/usr/libexec",
                                        "/usr/include",
                                        "/usr/share",
                                        "/usr/local/bin",
                                        "/usr/local/include",
                                        "/usr/local/lib",
                                        "/bin",
                                        "/lib",
                                        "/lib64",
                                        "/sys",
                                        "/etc/ld.so.cache",
                                        "/etc/ld.so.conf",
                                        "/etc/ld.so.conf.d",
                                        "/etc/localtime",
                                        "/etc/os-release",
                                        "/dev/urandom",
                                        "/dev/random"};
// Not all of /proc: there root may read any process's environment, whatever Landlock says.
constexpr std::array kProcReadable = {"/proc/self",    "/proc/cpuinfo",     "/proc/meminfo",
                                      "/proc/stat",    "/proc/version",     "/proc/devices",
                                      "/proc/modules", "/proc/filesystems", "/proc/driver",
                                      "/proc/sys",     "/proc/bus/pci"};
constexpr std::array kSystemWritable = {"/dev/null", "/dev/zero"};
constexpr std::array kKeptVariables = {
    "PATH=", "LD_LIBRARY_PATH=", "CUDA_", "NVIDIA_", "NVCC_", "HIP_", "HSA_", "ROCM_", "ROCR_",
    "OMP_",  "HAWKEYE_CONFINE="};
constexpr rlim_t kLargestFile = rlim_t{256} << 20;

bool switched_off() { return environment_variable("HAWKEYE_CONFINE") == "off"; }

// Rights and fields that are newer than the oldest kernel headers we build with.
constexpr uint64_t kLandlockRefer = 1U << 13U;
constexpr uint64_t kLandlockTruncate = 1U << 14U;
constexpr uint64_t kLandlockScopeSignal = 1U << 1U;
struct LandlockRuleset {
  uint64_t files, network, scopes;
};

long landlock_version() {
  return ::syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION);
}

void allow_path(int ruleset, const std::string& path, uint64_t rights) {
  const Descriptor opened(::open(path.c_str(), O_PATH | O_CLOEXEC));
  if (!opened) return;
  if (std::error_code ignored; !fs::is_directory(path, ignored)) {
    rights &= LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE |
              LANDLOCK_ACCESS_FS_WRITE_FILE | kLandlockTruncate;
  }
  const landlock_path_beneath_attr rule{.allowed_access = rights, .parent_fd = opened.get()};
  ::syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
}

void restrict_files(const Confinement& confinement) {
  const long version = landlock_version();
  if (version < 1) return;
  const uint64_t all = (kLandlockRefer - 1) | (version >= 2 ? kLandlockRefer : 0) |
                       (version >= 3 ? kLandlockTruncate : 0);
  const uint64_t read =
      LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR;
  const uint64_t write = all & ~(LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_BLOCK);
  const LandlockRuleset handled{
      .files = all, .network = 0, .scopes = version >= 6 ? kLandlockScopeSignal : 0};
  const Descriptor ruleset(::syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0));
  for (const char* path : kSystemReadable) allow_path(ruleset.get(), path, read);
  for (const char* path : kProcReadable) allow_path(ruleset.get(), path, read);
  for (const char* path : kSystemWritable) allow_path(ruleset.get(), path, write);
  for (const auto& path : confinement.readable) allow_path(ruleset.get(), path, read);
  for (const auto& path : confinement.writable) allow_path(ruleset.get(), path, write);
  if (::syscall(SYS_landlock_restrict_self, ruleset.get(), 0) != 0) {
    throw machine_lacks(
        "Landlock refused to confine a process: {}. HAWKEYE_CONFINE=off runs without.",
        std::strerror(errno));
  }
}

class SystemCallFilter {
 public:
  void deny(std::initializer_list<const char*> names, int error = EPERM) {
    for (const char* name : names) add(name, error, nullptr);
  }
  void deny_if(const char* name, const scmp_arg_cmp& condition) { add(name, EPERM, &condition); }

  void load() {
    seccomp_attr_set(filter_.get(), SCMP_FLTATR_CTL_TSYNC, 1);
    if (const int error = seccomp_load(filter_.get()); error != 0) {
      throw machine_lacks(
          "seccomp refused to confine a process: {}. HAWKEYE_CONFINE=off runs without.",
          std::strerror(-error));
    }
  }

 private:
  // A call that this processor or library does not know needs no rule.
  void add(const char* name, int error, const scmp_arg_cmp* condition) {
    seccomp_rule_add_array(filter_.get(), SCMP_ACT_ERRNO(error), seccomp_syscall_resolve_name(name),
                           condition != nullptr ? 1 : 0, condition);
  }

  std::unique_ptr<void, decltype(&seccomp_release)> filter_{seccomp_init(SCMP_ACT_ALLOW),
                                                            seccomp_release};
};

bool has_seccomp() { return seccomp_api_get() >= 2; }

void restrict_system_calls(const Confinement& confinement) {
  if (!has_seccomp()) return;
  SystemCallFilter filter;
  // Other processes, the machine's state, and ways round the other rules.
  filter.deny({"ptrace",
               "process_vm_readv",
               "process_vm_writev",
               "pidfd_getfd",
               "pidfd_send_signal",
               "mount",
               "umount2",
               "fsopen",
               "move_mount",
               "pivot_root",
               "unshare",
               "setns",
               "open_by_handle_at",
               "io_uring_setup",
               "bpf",
               "keyctl",
               "add_key",
               "request_key",
               "init_module",
               "finit_module",
               "delete_module",
               "kexec_load",
               "kexec_file_load",
               "reboot",
               "swapon",
               "swapoff",
               "settimeofday",
               "clock_settime",
               "adjtimex",
               "clock_adjtime",
               "sethostname",
               "setdomainname",
               "iopl",
               "ioperm"});
  // Staying in the process group is what lets one signal end every descendant.
  filter.deny({"setsid", "setpgid"});
  if (confinement.local_sockets) {
    filter.deny_if("socket", {0, SCMP_CMP_NE, AF_UNIX, 0});
  } else {
    filter.deny({"socket", "socketpair", "connect"});
  }
  if (!confinement.starts_programs) {
    filter.deny({"fork", "vfork", "execve", "execveat"});
    filter.deny_if("clone", {0, SCMP_CMP_MASKED_EQ, CLONE_THREAD, 0});
    filter.deny({"clone3"}, ENOSYS);  // Its flags cannot be checked; libc falls back to clone.
    const auto self = static_cast<scmp_datum_t>(::getpid());
    for (const char* name : {"kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo"}) {
      filter.deny_if(name, {0, SCMP_CMP_NE, self, 0});
    }
    filter.deny_if("prlimit64", {0, SCMP_CMP_NE, 0, 0});
    filter.deny_if("prctl", {0, SCMP_CMP_EQ, PR_SET_PDEATHSIG, 0});
    // Changes to files that Landlock does not govern.
    filter.deny({"chmod",     "fchmod",      "fchmodat",     "fchmodat2",    "chown",
                 "fchown",    "lchown",      "fchownat",     "truncate",     "utime",
                 "utimes",    "futimesat",   "utimensat",    "setxattr",     "lsetxattr",
                 "fsetxattr", "removexattr", "lremovexattr", "fremovexattr", "setpriority"});
  }
  filter.load();
}

void limit_resource(int resource, rlim_t most) {
  const rlimit limit{.rlim_cur = most, .rlim_max = most};
  ::setrlimit(resource, &limit);
}

}  // namespace

HAWKEYE_DEFINE_JSON(Confinement, readable, writable, starts_programs, local_sockets,
                    address_space_bytes)

void confine(const Confinement& confinement) {
  limit_resource(RLIMIT_CORE, 0);
  limit_resource(RLIMIT_FSIZE, kLargestFile);
  if (confinement.address_space_bytes != 0)
    limit_resource(RLIMIT_AS, confinement.address_space_bytes);
  if (switched_off()) return;
  ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  restrict_files(confinement);
  restrict_system_calls(confinement);
}

Command confined_command(Confinement confinement, const fs::path& scratch,
                         const std::vector<std::string>& arguments) {
  confinement.writable.push_back(scratch.string());
  for (const auto& folder : split(environment_variable("LD_LIBRARY_PATH").value_or(""), ':')) {
    if (contains(fs::path(folder).lexically_normal().string(), "/lib"))
      confinement.readable.push_back(folder);
  }
  Command command{.arguments = {executable_path().string(), "confine", to_text(confinement)},
                  .directory = scratch};
  command.arguments.insert(command.arguments.end(), arguments.begin(), arguments.end());
  std::erase_if(command.environment, [](const std::string& entry) {
    return std::ranges::none_of(kKeptVariables,
                                [&](const char* kept) { return entry.starts_with(kept); });
  });
  command.environment.insert(command.environment.end(), {"HOME=" + scratch.string(),
                                                         "TMPDIR=" + scratch.string(), "LC_ALL=C"});
  return command;
}

void exec_confined(const std::string& settings, const std::vector<std::string>& arguments) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::signal(SIGPIPE, SIG_DFL);
  confine(Json::parse(settings).get<Confinement>());
  ::execvp(arguments.at(0).c_str(), c_strings(arguments).data());
  throw machine_lacks(
      "cannot start {} under confinement: {}. If it is installed in an unusual place, "
      "HAWKEYE_CONFINE=off runs without.",
      arguments[0], std::strerror(errno));
}

std::vector<std::string> confinement_gaps() {
  if (switched_off())
    return {"HAWKEYE_CONFINE=off: kernels are compiled and run with all your rights."};
  std::vector<std::string> gaps;
  if (landlock_version() < 1) {
    gaps.emplace_back(
        "This host has no Landlock (Linux 5.13 or later), so a kernel can read and write your "
        "files.");
  }
  if (!has_seccomp()) {
    gaps.emplace_back(
        "This host has no seccomp, so a kernel can use the network and start processes.");
  }
  return gaps;
}

}  // namespace hawkeye
