/* Runs the compiled filters on every call number, against a golden table, and on edge arguments. */
#include <criterion/criterion.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/text.h"
#include "seccomp/filter.h"

#define HIGH (1ULL << 32)

enum { ALLOWED = 0, MAX_NUMBER = 2048 };

static bool holds(const struct sock_filter *op, uint32_t value)
{
	switch (BPF_OP(op->code)) {
	case BPF_JEQ:
		return value == op->k;
	case BPF_JGT:
		return value > op->k;
	case BPF_JGE:
		return value >= op->k;
	default:
		return value & op->k;
	}
}

/* The errno that the filter gives, or ALLOWED. */
static int verdict(const struct filter *filter, struct seccomp_data call)
{
	uint32_t value = 0;

	for (const struct sock_filter *op = filter->code; op < filter->code + filter->length;
	     op++) {
		if (op->code == (BPF_RET | BPF_K) && op->k == SECCOMP_RET_ALLOW)
			return ALLOWED;
		if (op->code == (BPF_RET | BPF_K) &&
		    (op->k & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_ERRNO)
			return (int)(op->k & SECCOMP_RET_DATA);
		if (op->code == (BPF_LD | BPF_W | BPF_ABS))
			memcpy(&value, (char *)&call + op->k, sizeof(value));
		else if (op->code == (BPF_ALU | BPF_AND | BPF_K))
			value &= op->k;
		else if (op->code == (BPF_JMP | BPF_JA))
			op += op->k;
		else if (BPF_CLASS(op->code) == BPF_JMP)
			op += holds(op, value) ? op->jt : op->jf;
		else
			break;
	}
	return -1;
}

#define CALL(filter, name, ...)                \
	verdict(filter, (struct seccomp_data){ \
				filter_number(name), seccomp_arch_native(), 0, { __VA_ARGS__ } })

static const struct filter *const plain = &filter_stock[0], *const no_setid = &filter_stock[1];

/* The table has a name and a verdict on each line. Every other number must give ENOSYS. */
Test(filter, every_number_matches_the_golden_table)
{
	auto_file table = fopen("syscalls.golden", "re");
	int expected[MAX_NUMBER], rows = 0;
	char name[64], word[16];

	cr_assert_not_null(table);
	for (int number = 0; number < MAX_NUMBER; number++)
		expected[number] = ENOSYS;
	for (; fscanf(table, "%63s %15s", name, word) == 2; rows++) {
		int number = filter_number(name);

		cr_assert_neq(number, __NR_SCMP_ERROR, "%s is no system call", name);
		if (number >= 0)
			expected[number] = strcmp(word, "allow") ? EPERM : ALLOWED;
	}
	cr_assert_gt(rows, 300);
	for (int number = 0; number < MAX_NUMBER; number++) {
		struct seccomp_data call = { number, seccomp_arch_native() };

		call.args[0] = number == filter_number("socket") ? AF_UNIX : 0;
		cr_expect_eq(verdict(plain, call), expected[number], "call %d", number);
		cr_expect_eq(verdict(no_setid, call),
			     number == filter_number("openat2") ? ENOSYS : expected[number],
			     "call %d", number);
	}
}

Test(filter, other_abis_get_nothing)
{
	for (int number = 0; number < MAX_NUMBER; number++) {
		cr_expect_eq(verdict(plain, (struct seccomp_data){ number, SCMP_ARCH_X86 }),
			     ENOSYS);
		cr_expect_eq(verdict(plain, (struct seccomp_data){ number, SCMP_ARCH_ARM }),
			     ENOSYS);
		cr_expect_eq(verdict(plain, (struct seccomp_data){ number | 1 << 30,
								   seccomp_arch_native() }),
			     ENOSYS);
	}
}

Test(filter, terminal_injection_is_refused_whatever_the_high_bits)
{
	cr_expect_eq(CALL(plain, "ioctl", 0, TIOCSTI), EPERM);
	cr_expect_eq(CALL(plain, "ioctl", 0, HIGH | TIOCSTI), EPERM);
	cr_expect_eq(CALL(plain, "ioctl", 0, HIGH | TIOCLINUX), EPERM);
	cr_expect_eq(CALL(plain, "ioctl", 0, HIGH | TIOCGWINSZ), ALLOWED);
}

Test(filter, socket_families_and_protocols_are_an_allowlist)
{
	for (uint64_t family = 0; family < 64; family++) {
		bool listed = family == AF_UNIX || family == AF_INET || family == AF_INET6 ||
			      family == AF_NETLINK;

		cr_expect_eq(CALL(plain, "socket", family, SOCK_DGRAM) == ALLOWED, listed);
		cr_expect_neq(CALL(plain, "socket", HIGH | family, SOCK_DGRAM), ALLOWED);
	}
	for (uint64_t protocol = 0; protocol < 64; protocol++) {
		cr_expect_eq(CALL(plain, "socket", AF_NETLINK, SOCK_RAW, protocol) == ALLOWED,
			     protocol == NETLINK_ROUTE || protocol == NETLINK_SOCK_DIAG);
		cr_expect_neq(CALL(plain, "socket", AF_NETLINK, SOCK_RAW, HIGH | protocol),
			      ALLOWED);
	}
	cr_expect_eq(CALL(plain, "socket", AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, IPPROTO_TCP),
		     ALLOWED);
	cr_expect_neq(CALL(plain, "socket", AF_INET, SOCK_STREAM, IPPROTO_SCTP), ALLOWED);
	cr_expect_neq(CALL(plain, "socketpair", AF_TIPC), ALLOWED);
}

Test(filter, only_init_has_clone3_and_sets_tags)
{
	cr_expect_eq(CALL(plain, "clone3", 1, 88), ENOSYS);
	cr_expect_eq(CALL(plain, "clone3", 1, 88, 0, 0, 0, (uint32_t)FILTER_COOKIE_MARK), ENOSYS);
	cr_expect_eq(CALL(plain, "clone3", 1, 88, 0, 0, 0, FILTER_COOKIE_MARK), ALLOWED);
	cr_expect_eq(CALL(plain, "prlimit64", 0, RLIMIT_LOCKS, 0x1000), EPERM);
	cr_expect_eq(CALL(plain, "prlimit64", 0, HIGH | RLIMIT_LOCKS, HIGH), EPERM);
	cr_expect_eq(CALL(plain, "prlimit64", 0, RLIMIT_LOCKS, 0, 0x1000), ALLOWED);
	cr_expect_eq(CALL(plain, "prlimit64", 0, RLIMIT_LOCKS, 0x1000, 0, 0, FILTER_COOKIE_MARK),
		     ALLOWED);
	cr_expect_eq(CALL(plain, "prlimit64", 0, RLIMIT_NOFILE, 0x1000), ALLOWED);
	cr_expect_eq(CALL(plain, "prlimit64", HIGH | 1, RLIMIT_NOFILE, 0x1000), EPERM);
	cr_expect_eq(CALL(plain, "clone", CLONE_NEWUSER | SIGCHLD), EPERM);
	cr_expect_eq(CALL(plain, "clone", CLONE_VM | CLONE_THREAD), ALLOWED);
}

Test(filter, set_id_modes_are_refused_only_where_owners_are_mapped)
{
	cr_expect_eq(CALL(plain, "fchmodat", 0, 0, 04755), ALLOWED);
	cr_expect_eq(CALL(no_setid, "fchmodat", 0, 0, 04755), EPERM);
	cr_expect_eq(CALL(no_setid, "fchmodat2", 0, 0, 02755), EPERM);
	cr_expect_eq(CALL(no_setid, "fchmodat", 0, 0, 01777), ALLOWED);
	cr_expect_eq(CALL(no_setid, "openat", 0, 0, O_CREAT, 04755), EPERM);
	cr_expect_eq(CALL(no_setid, "openat", 0, 0, O_TMPFILE | O_RDWR, 02755), EPERM);
	cr_expect_eq(CALL(no_setid, "openat", 0, 0, O_DIRECTORY, 07777), ALLOWED);
}

Test(filter, a_policy_changes_only_what_it_names)
{
	auto_buffer allow = { 0 }, deny = { 0 };
	CLEANUP(filter_free) struct filter filter = { 0 };
	struct sbx_error err;

	strings_add_all(&allow, (const char *[]){ "bpf", "ioctl", "ptrace", NULL });
	strings_add_all(&deny, (const char *[]){ "ptrace", "mseal", NULL });
	cr_assert_eq(filter_choose(&(struct filter_plan){ false, allow, deny }, &filter, &err), 0);
	cr_expect_eq(CALL(&filter, "bpf", 0), ALLOWED);
	cr_expect_eq(CALL(&filter, "ptrace", 0), EPERM);
	cr_expect_eq(CALL(&filter, "mseal", 0), EPERM);
	cr_expect_eq(CALL(&filter, "ioctl", 0, TIOCSTI), EPERM);
	cr_expect_eq(CALL(&filter, "mount", 0), EPERM);
	cr_expect_eq(CALL(&filter, "read", 0), ALLOWED);
}
