/* The stock filter, as data. A name that this architecture lacks is passed over. */
#include "seccomp/tables.h"

#include <fcntl.h>
#include <linux/ioprio.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/resource.h>

#include "seccomp/filter.h"

const char filter_allowed[] =
	/* Files and descriptors. */
	"read write open openat openat2 creat close close_range lseek pread64 pwrite64 readv writev "
	"preadv pwritev preadv2 pwritev2 stat fstat lstat newfstatat statx statfs fstatfs access "
	"faccessat faccessat2 ioctl fcntl flock dup dup2 dup3 pipe pipe2 sendfile splice tee vmsplice "
	"copy_file_range fsync fdatasync sync syncfs sync_file_range truncate ftruncate fallocate "
	"fadvise64 readahead cachestat getdents getdents64 getcwd chdir fchdir rename renameat "
	"renameat2 mkdir mkdirat rmdir link linkat unlink unlinkat symlink symlinkat readlink "
	"readlinkat chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat umask mknod mknodat "
	"utime utimes futimesat utimensat setxattr lsetxattr fsetxattr getxattr lgetxattr fgetxattr "
	"listxattr llistxattr flistxattr removexattr lremovexattr fremovexattr setxattrat getxattrat "
	"listxattrat removexattrat name_to_handle_at inotify_init inotify_init1 inotify_add_watch "
	"inotify_rm_watch memfd_create io_setup io_destroy io_getevents io_pgetevents io_submit "
	"io_cancel "
	/* Waiting, and time. */
	"poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait "
	"epoll_pwait2 eventfd eventfd2 signalfd signalfd4 timerfd_create timerfd_settime "
	"timerfd_gettime futex futex_waitv futex_wake futex_wait futex_requeue pause nanosleep "
	"clock_nanosleep getitimer setitimer alarm timer_create timer_settime timer_gettime "
	"timer_getoverrun timer_delete time gettimeofday clock_gettime clock_getres times adjtimex "
	"clock_adjtime "
	/* Memory. */
	"brk mmap munmap mremap mprotect msync mincore madvise mlock mlock2 munlock mlockall "
	"munlockall remap_file_pages membarrier mbind get_mempolicy set_mempolicy "
	"set_mempolicy_home_node pkey_mprotect pkey_alloc pkey_free map_shadow_stack mseal "
	/* Processes. The pid namespace and the kernel's own checks bound whom they reach. */
	"clone fork vfork execve execveat exit exit_group wait4 waitid getpid getppid gettid getpgid "
	"getpgrp setpgid getsid setsid set_tid_address set_robust_list get_robust_list rseq "
	"restart_syscall prctl arch_prctl personality set_thread_area get_thread_area getrlimit "
	"setrlimit prlimit64 getrusage getpriority setpriority ioprio_get ioprio_set getcpu "
	"sched_yield sched_getaffinity sched_setaffinity sched_getparam sched_setparam "
	"sched_getscheduler sched_setscheduler sched_getattr sched_setattr sched_get_priority_max "
	"sched_get_priority_min sched_rr_get_interval pidfd_open pidfd_send_signal pidfd_getfd ptrace "
	"process_vm_readv process_vm_writev kcmp uname sysinfo getrandom uretprobe uprobe "
	/* Signals. */
	"kill tkill tgkill rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigtimedwait "
	"rt_sigqueueinfo rt_tgsigqueueinfo rt_sigsuspend sigaltstack "
	/* Identity, and confining oneself further. */
	"getuid geteuid getgid getegid getresuid getresgid getgroups setuid setgid setreuid setregid "
	"setresuid setresgid setfsuid setfsgid setgroups capget capset seccomp "
	"landlock_create_ruleset landlock_add_rule landlock_restrict_self "
	/* Sockets, and the ipc namespace. */
	"socket socketpair bind listen accept accept4 connect shutdown getsockname getpeername "
	"getsockopt setsockopt sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg shmget shmat shmdt "
	"shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl mq_open mq_unlink "
	"mq_timedsend mq_timedreceive mq_notify mq_getsetattr "
	/* For init alone: see its guard. */
	"clone3";

const char filter_refused[] =
	"unshare setns mount umount2 pivot_root chroot open_tree open_tree_attr move_mount fsopen "
	"fsconfig fsmount fspick mount_setattr open_by_handle_at add_key request_key keyctl bpf "
	"perf_event_open userfaultfd fanotify_init fanotify_mark syslog acct settimeofday "
	"clock_settime swapon swapoff reboot sethostname setdomainname iopl ioperm modify_ldt vhangup "
	"init_module finit_module delete_module kexec_load kexec_file_load quotactl quotactl_fd "
	"migrate_pages move_pages process_madvise process_mrelease";

const char filter_for_namespaces[] = "unshare chroot";

const char filter_for_mounts[] =
	"mount umount2 pivot_root open_tree open_tree_attr move_mount fsopen fsconfig fsmount fspick "
	"mount_setattr sethostname setdomainname";

const char filter_needed[] =
	"read write close close_range openat newfstatat getdents64 dup2 dup3 fcntl ioctl chdir "
	"epoll_ctl epoll_wait epoll_pwait sendmsg recvmsg pread64 brk mmap munmap mremap clone execve "
	"exit exit_group wait4 waitid kill setsid prlimit64 rt_sigprocmask futex tgkill getpid "
	"sched_yield landlock_restrict_self";

const char filter_for_gateway[] =
	"read write readv writev pread64 close dup fcntl ioctl lseek openat newfstatat fstat pipe2 "
	"splice socket accept accept4 bind connect shutdown getsockname getpeername getsockopt setsockopt "
	"sendto sendmsg recvfrom recvmsg epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 "
	"poll ppoll brk mmap munmap mremap madvise futex clock_gettime gettimeofday getrandom getpid "
	"getuid geteuid getgid getegid uname sysinfo memfd_create rt_sigreturn "
	"restart_syscall exit exit_group";

const struct recent_syscall filter_recent[] = {
#ifdef __x86_64__
	{ "uretprobe", 335 },     { "uprobe", 336 },
#else
	{ "uretprobe", __NR_SCMP_UNDEF }, { "uprobe", __NR_SCMP_UNDEF },
#endif
	{ "cachestat", 451 },     { "fchmodat2", 452 },      { "map_shadow_stack", 453 },
	{ "futex_wake", 454 },    { "futex_wait", 455 },     { "futex_requeue", 456 },
	{ "statmount", 457 },     { "listmount", 458 },      { "mseal", 462 },
	{ "setxattrat", 463 },    { "getxattrat", 464 },     { "listxattrat", 465 },
	{ "removexattrat", 466 }, { "open_tree_attr", 467 }, { NULL, 0 },
};

/* clang-format off */
/* The kernel reads only the low half of an int argument, so only that half may be compared. */
#define INT_IS(argument, value) { argument, SCMP_CMP_MASKED_EQ, 0xffffffff, value }
#define HAS(argument, bits) { argument, SCMP_CMP_MASKED_EQ, bits, bits }
#define ABOVE(argument, value) { argument, SCMP_CMP_GT, value, 0 }
#define NOT_INIT { 5, SCMP_CMP_NE, FILTER_COOKIE_MARK, 0 }

#define NO_NAMESPACE(flag) { "clone", EPERM, 1, { HAS(0, flag) }, GUARD_FLAT }
#define NO_TABLES(name, level, test) { name, ENOPROTOOPT, 2, { INT_IS(1, level), test }, GUARD_NESTED }
#define EITHER(argument, even) { argument, SCMP_CMP_MASKED_EQ, 0xfffffffe, even }
#define NO_FAMILY(family) { "socket", EAFNOSUPPORT, 1, { INT_IS(0, family) }, GUARD_STOCK }
#define SPARE_INIT(name) { name, EPERM, 1, { INT_IS(0, 1) }, GUARD_ALWAYS }
#define SPARE_INIT_AS(name, process, group, user) \
	{ name, EPERM, 2, { INT_IS(0, process), INT_IS(1, 1) }, GUARD_ALWAYS }, \
	{ name, EPERM, 2, { INT_IS(0, group), INT_IS(1, 1) }, GUARD_ALWAYS }, \
	{ name, EPERM, 1, { INT_IS(0, user) }, GUARD_ALWAYS }
#define NO_SETID(name, mode) \
	{ name, EPERM, 1, { HAS(mode, S_ISUID) }, GUARD_SETID }, \
	{ name, EPERM, 1, { HAS(mode, S_ISGID) }, GUARD_SETID }
#define NO_SETID_WITH(name, flags, flag, mode) \
	{ name, EPERM, 2, { HAS(flags, flag), HAS(mode, S_ISUID) }, GUARD_SETID }, \
	{ name, EPERM, 2, { HAS(flags, flag), HAS(mode, S_ISGID) }, GUARD_SETID }

const struct guard filter_guards[] = {
	/* No new namespaces. clone3 keeps its flags in memory, where a filter cannot see them. */
	NO_NAMESPACE(CLONE_NEWUSER),
	NO_NAMESPACE(CLONE_NEWNS),
	NO_NAMESPACE(CLONE_NEWPID),
	NO_NAMESPACE(CLONE_NEWNET),
	NO_NAMESPACE(CLONE_NEWIPC),
	NO_NAMESPACE(CLONE_NEWUTS),
	NO_NAMESPACE(CLONE_NEWCGROUP),
	{ "clone3", ENOSYS, 1, { NOT_INIT }, GUARD_STOCK },
	{ "clone", EPERM, 1, { HAS(0, CLONE_NEWCGROUP) }, GUARD_CGROUPS },
	{ "unshare", EPERM, 1, { HAS(0, CLONE_NEWCGROUP) }, GUARD_CGROUPS },

	/* In a network namespace of its own, a command has the right to use packet sockets, and the
	 * socket options of iptables and its kin. For IPv4 those are all from 64 up. */
	{ "socket", EAFNOSUPPORT, 1, { { 1, SCMP_CMP_MASKED_EQ, 0xf, SOCK_PACKET } }, GUARD_NESTED },
	NO_TABLES("setsockopt", SOL_IP, ABOVE(2, 63)),
	NO_TABLES("getsockopt", SOL_IP, ABOVE(2, 63)),
	NO_TABLES("setsockopt", SOL_IPV6, EITHER(2, 64)),
	NO_TABLES("getsockopt", SOL_IPV6, EITHER(2, 64)),
	NO_TABLES("getsockopt", SOL_IPV6, EITHER(2, 68)),

	/* Succeeds and does nothing, so that an overmount which is renewed still reaches it. */
	{ "mount", 0, 1, { { 3, SCMP_CMP_MASKED_EQ, ~(uint32_t)(MS_REC | MS_SILENT), MS_PRIVATE } }, GUARD_MOUNTS },

	/* No typing into a terminal, and no line disciplines, which load kernel modules. */
	{ "ioctl", EPERM, 1, { INT_IS(1, TIOCSTI) }, GUARD_ALWAYS },
	{ "ioctl", EPERM, 1, { INT_IS(1, TIOCLINUX) }, GUARD_ALWAYS },
	{ "ioctl", EPERM, 1, { INT_IS(1, TIOCSETD) }, GUARD_STOCK },

	/* Unix (1), IPv4 (2), IPv6 (10), and netlink (16) for routes and for socket lists. */
	NO_FAMILY(0),
	NO_FAMILY(3),
	{ "socket", EAFNOSUPPORT, 1, { { 0, SCMP_CMP_MASKED_EQ, 0xfffffffc, 4 } }, GUARD_STOCK },
	NO_FAMILY(8),
	NO_FAMILY(9),
	NO_FAMILY(11),
	{ "socket", EAFNOSUPPORT, 1, { { 0, SCMP_CMP_MASKED_EQ, 0xfffffffc, 12 } }, GUARD_STOCK },
	{ "socket", EAFNOSUPPORT, 1, { ABOVE(0, AF_NETLINK) }, GUARD_STOCK },
	{ "socket", EAFNOSUPPORT, 2, { INT_IS(0, AF_NETLINK), HAS(2, 1) }, GUARD_STOCK },
	{ "socket", EAFNOSUPPORT, 2, { INT_IS(0, AF_NETLINK), HAS(2, 2) }, GUARD_STOCK },
	{ "socket",
	  EAFNOSUPPORT,
	  2,
	  { INT_IS(0, AF_NETLINK), ABOVE(2, NETLINK_SOCK_DIAG) },
	  GUARD_STOCK },
	{ "socketpair", EAFNOSUPPORT, 1, { ABOVE(0, AF_UNIX) }, GUARD_STOCK },
	/* Past ICMPv6 come SCTP, L2TP, MPTCP and SMC; DCCP is the one such protocol before it. */
	{ "socket", EAFNOSUPPORT, 1, { ABOVE(2, IPPROTO_ICMPV6) }, GUARD_STOCK },
	{ "socket", EAFNOSUPPORT, 1, { { 1, SCMP_CMP_MASKED_EQ, 0xf, SOCK_DCCP } }, GUARD_STOCK },

	/* Commands share init's user, so they could starve it of CPU time or descriptors. */
	{ "prlimit64", EPERM, 2, { INT_IS(0, 1), ABOVE(2, 0) }, GUARD_ALWAYS },
	SPARE_INIT("sched_setaffinity"),
	SPARE_INIT("sched_setparam"),
	SPARE_INIT("sched_setscheduler"),
	SPARE_INIT("sched_setattr"),
	SPARE_INIT_AS("setpriority", PRIO_PROCESS, PRIO_PGRP, PRIO_USER),
	SPARE_INIT_AS("ioprio_set", IOPRIO_WHO_PROCESS, IOPRIO_WHO_PGRP, IOPRIO_WHO_USER),

	/* RLIMIT_LOCKS, which the kernel no longer uses, tags the processes of each command. */
	{ "setrlimit", EPERM, 1, { INT_IS(0, RLIMIT_LOCKS) }, GUARD_ALWAYS },
	{ "prlimit64", EPERM, 3, { INT_IS(1, RLIMIT_LOCKS), ABOVE(2, 0), NOT_INIT }, GUARD_ALWAYS },

	/* openat2 keeps its mode in memory. mkdir needs no guard: it ignores these bits. */
	NO_SETID("chmod", 1),
	NO_SETID("fchmod", 1),
	NO_SETID("fchmodat", 2),
	NO_SETID("fchmodat2", 2),
	NO_SETID("creat", 1),
	NO_SETID("mknod", 1),
	NO_SETID("mknodat", 2),
	NO_SETID_WITH("open", 1, O_CREAT, 2),
	NO_SETID_WITH("open", 1, O_TMPFILE, 2),
	NO_SETID_WITH("openat", 2, O_CREAT, 3),
	NO_SETID_WITH("openat", 2, O_TMPFILE, 3),
	{ "openat2", ENOSYS, 1, { NOT_INIT }, GUARD_SETID_ALONE },
	{ "openat2", EPERM, 1, { NOT_INIT }, GUARD_SETID_MOUNTS }, /* for the listener to answer */
	{ "io_uring_setup", ENOSYS, 0, { { 0 } }, GUARD_SETID },

	/* No mount has a say over a memory file, so it could hold a program. */
	{ "memfd_create", EPERM, 0, { { 0 } }, GUARD_PROGRAMS },
	{ 0 },
};
/* clang-format on */

/* It is in the host's network namespace, where a Unix socket could reach the host's services. */
const struct guard filter_gateway_guards[] = { NO_FAMILY(AF_UNIX), { 0 } };
