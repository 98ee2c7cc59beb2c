/*
 * Makes the named system call, with arguments that do no harm anywhere, and prints "ok" or the
 * name of the error.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/keyctl.h>
#include <linux/netlink.h>
#include <linux/openat2.h>
#include <linux/userfaultfd.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define HIGH_BITS (0xdeadL << 32)

static int report(long result)
{
	puts(result < 0 ? strerrorname_np(errno) : "ok");
	return 0;
}

#ifdef __x86_64__
static long i386_getpid(void)
{
	int result;

	__asm__ volatile("int $0x80" : "=a"(result) : "a"(20) : "r8", "r9", "r10", "r11");
	errno = -result;
	return result;
}
#endif

int main(int argc, char **argv)
{
	struct open_how how = { .flags = O_PATH };
	char zeroes[128] = { 0 };
	const struct {
		const char *name;
		long number, args[5];
	} calls[] = {
		{ "unshare", SYS_unshare, { CLONE_NEWUSER } },
		/* With CLONE_FS the kernel refuses the flags, so no child is made. */
		{ "clone-newuser", SYS_clone, { CLONE_NEWUSER | CLONE_FS } },
		{ "clone-newns", SYS_clone, { CLONE_NEWNS | CLONE_FS } },
		{ "clone3", SYS_clone3, { 0 } },
		{ "setns", SYS_setns, { -1 } },
		{ "mount", SYS_mount, { 0 } },
		{ "umount2", SYS_umount2, { 0, -1 } },
		{ "open_tree", SYS_open_tree, { AT_FDCWD, (long)"/" } },
		{ "chroot", SYS_chroot, { 0 } },
		{ "keyctl", SYS_keyctl, { KEYCTL_GET_KEYRING_ID, KEY_SPEC_THREAD_KEYRING, 1 } },
		{ "add_key", SYS_add_key, { 0 } },
		{ "bpf", SYS_bpf, { -1 } },
		{ "perf_event_open", SYS_perf_event_open, { 0, 0, -1, -1, -1 } },
		{ "userfaultfd", SYS_userfaultfd, { UFFD_USER_MODE_ONLY } },
		{ "io_uring_setup", SYS_io_uring_setup, { 1, (long)zeroes } },
		{ "openat2", SYS_openat2, { AT_FDCWD, (long)"/", (long)&how, sizeof(how) } },
		{ "getcwd", SYS_getcwd, { (long)zeroes, sizeof(zeroes) } },
		{ "netfilter", SYS_socket, { AF_NETLINK, SOCK_RAW, NETLINK_NETFILTER } },
		{ "uevent", SYS_socket, { AF_NETLINK, SOCK_RAW, NETLINK_KOBJECT_UEVENT } },
		{ "uevent-high",
		  SYS_socket,
		  { HIGH_BITS | AF_NETLINK, SOCK_RAW, NETLINK_KOBJECT_UEVENT } },
		{ "TIOCSTI", SYS_ioctl, { 0, TIOCSTI, (long)"x" } },
		{ "TIOCSTI-high", SYS_ioctl, { 0, HIGH_BITS | TIOCSTI, (long)"x" } },
		{ "TIOCLINUX", SYS_ioctl, { 0, TIOCLINUX, (long)zeroes } },
		{ "TIOCLINUX-high", SYS_ioctl, { 0, HIGH_BITS | TIOCLINUX, (long)zeroes } },
		{ "unknown", 1000, { 0 } },
	};

	if (argc != 2)
		return 2;
#ifdef __x86_64__
	if (!strcmp(argv[1], "i386"))
		return report(i386_getpid());
#endif
	for (size_t i = 0; i < sizeof(calls) / sizeof(calls[0]); i++) {
		const long *args = calls[i].args;

		if (!strcmp(argv[1], calls[i].name))
			return report(syscall(calls[i].number, args[0], args[1], args[2], args[3],
					      args[4]));
	}
	return 2;
}
