/* Picks a filter, and loads it into this process. */
#include "seccomp/filter.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "seccomp/tables.h"

enum { FOREIGN_VERDICT = 2, OPENING_LENGTH = 4, PAUSES_ROOM = 64 };

/* From linux/seccomp.h, which is older than the kernel on many hosts. */
#define SET_FLAGS SECCOMP_IOW(4, __u64)
#define SYNC_WAKE_UP 1UL

int filter_choose(const struct filter_plan *plan, struct filter *filter, struct sbx_error *err)
{
	if (plan->allow.size || plan->deny.size)
		return filter_compile(plan, filter, err);
	*filter = filter_stock[plan->refuse_setid + 2 * plan->refuse_memory_files +
			       4 * plan->refuse_groups +
			       8 * ((int)plan->nesting + plan->refuse_cgroups)];
	return 0;
}

/* ENOSYS is no refusal: programs probe for system calls all the time, and do without them. */
static bool is_refusal(const struct sock_filter *op)
{
	return op->code == (BPF_RET | BPF_K) && (op->k == (SECCOMP_RET_ERRNO | EPERM) ||
						 op->k == (SECCOMP_RET_ERRNO | EAFNOSUPPORT));
}

#define IF_NUMBER(number) (struct sock_filter) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1)
#define NOTIFY (struct sock_filter) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF)

/* Each of these gives the place after what it has added. */
static struct sock_filter *add_pauses(struct sock_filter *next, unsigned pauses)
{
	static const struct {
		unsigned pause, number;
	} calls[] = {
		{ PAUSE_RENAMES, SYS_renameat }, { PAUSE_RENAMES, SYS_renameat2 },
		{ PAUSE_LINKS, SYS_linkat },     { PAUSE_REMOVALS, SYS_unlinkat },
#ifdef SYS_rename
		{ PAUSE_RENAMES, SYS_rename },   { PAUSE_LINKS, SYS_link },
		{ PAUSE_RMDIRS, SYS_rmdir },     { PAUSE_REMOVALS, SYS_unlink },
#endif
	};
	/* unlinkat waits only if it removes a directory. Both architectures are little-endian. */
	static const struct sock_filter removal[] = {
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_unlinkat, 0, 4),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
		BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, AT_REMOVEDIR, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
	};

	for_each_row(call, calls)
		if (pauses & call->pause) {
			*next++ = IF_NUMBER(call->number);
			*next++ = NOTIFY;
		}
	return pauses & PAUSE_RMDIRS ? mempcpy(next, removal, sizeof(removal)) : next;
}

/* Traced system calls have guards too, so they jump over `length` to a copy of the rules. */
static struct sock_filter *add_traced(struct sock_filter *next, size_t length)
{
	struct sock_filter *first = next;
	char names[] = FILTER_TRACED;

	for (char *rest = names, *name; (name = strsep(&rest, " "));)
		if (filter_number(name) >= 0) {
			*next++ = IF_NUMBER((unsigned)filter_number(name));
			*next++ = (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, 0);
		}
	for (struct sock_filter *jump = first + 1; jump < next; jump += 2)
		jump->k = (uint32_t)((size_t)(next - jump - 1) + length);
	return next;
}

static bool is_allowance(const struct sock_filter *op)
{
	return op->code == (BPF_RET | BPF_K) && op->k == SECCOMP_RET_ALLOW;
}

static struct sock_filter *add_rules(struct sock_filter *next, const struct filter *filter,
				     uint64_t cookie, bool (*waits)(const struct sock_filter *))
{
	for_each_of(op, filter->code + OPENING_LENGTH, filter->length - OPENING_LENGTH) {
		*next = *op;
		if (op->k == (uint32_t)FILTER_COOKIE_MARK)
			next->k = (uint32_t)cookie;
		else if (op->k == (uint32_t)(FILTER_COOKIE_MARK >> 32))
			next->k = (uint32_t)(cookie >> 32);
		else if (waits && waits(op))
			*next = NOTIFY;
		next++;
	}
	return next;
}

/* A filter's first instructions check the ABI and load the number. Its jumps are all relative. */
static long install(const struct filter *filter, uint64_t cookie, unsigned long flags)
{
	auto_free struct sock_filter *code =
		calloc(2 * filter->length + PAUSES_ROOM, sizeof(*code));
	unsigned pauses = flags ? filter->pauses : 0;

	if (!code)
		return -1;

	struct sock_filter *next = mempcpy(code, filter->code, OPENING_LENGTH * sizeof(*code));

	if (flags)
		code[FOREIGN_VERDICT] = NOTIFY;
	next = add_pauses(next, pauses);
	if (pauses & PAUSE_PATHS)
		next = add_traced(next, filter->length - OPENING_LENGTH);
	next = add_rules(next, filter, cookie, flags ? is_refusal : NULL);
	if (pauses & PAUSE_PATHS)
		next = add_rules(next, filter, cookie, is_allowance);
	/* Without SPEC_ALLOW, some kernels turn on slow speculation mitigations. */
	return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW | flags,
		       &(struct sock_fprog){ (unsigned short)(next - code), code });
}

static int install_with_listener(const struct filter *filter, uint64_t cookie)
{
	/* From Linux 5.19: once the supervisor has taken a system call, no signal interrupts it. */
	int listener = (int)install(filter, cookie,
				    SECCOMP_FILTER_FLAG_NEW_LISTENER |
					    SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);

	if (listener < 0 && errno == EINVAL)
		return (int)install(filter, cookie, SECCOMP_FILTER_FLAG_NEW_LISTENER);
	/* From 6.6: it does so at once, on the caller's core. */
	if (listener >= 0)
		ioctl(listener, SET_FLAGS, SYNC_WAKE_UP);
	return listener;
}

int filter_load(const struct filter *filter, uint64_t cookie, int *listener, struct sbx_error *err)
{
	if (listener && (*listener = install_with_listener(filter, cookie)) >= 0)
		return 0;
	if (listener && errno == EBUSY && filter->needs_listener)
		return fail(
			err, EBUSY,
			"`nesting: mounts` and `trace` need a seccomp listener, and a sandbox around sbx holds the only one");
	if ((listener && errno != EBUSY) || install(filter, cookie, 0) < 0)
		return fail_errno(err, "load the seccomp filter");
	return 0;
}

static void name_syscall(int number, char name[64])
{
	auto_free char *known = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number);

	snprintf(name, 64, "%s", known ? known : "unknown");
	for (const struct recent_syscall *call = filter_recent; call->name; call++)
		if (call->number == number)
			snprintf(name, 64, "%s", call->name);
}

bool filter_receive(int listener, struct seccomp_notif *call, char name[64])
{
	struct pollfd waiting = { listener, POLLIN, 0 };

	*call = (struct seccomp_notif){ 0 };
	/* Receiving takes no flag against blocking. */
	if (poll(&waiting, 1, 0) <= 0 || !(waiting.revents & POLLIN) ||
	    ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, call) < 0)
		return false;
	if (call->data.arch == seccomp_arch_native())
		name_syscall(call->data.nr, name);
	else
		snprintf(name, 64, FILTER_FOREIGN);
	return true;
}

/* Nothing here rests on what the caller could change meanwhile. */
bool filter_refuse(int listener, const struct seccomp_notif *call, const char *name,
		   const struct buffer *denied)
{
	struct seccomp_notif_resp refusal = {
		call->id, .error = strncmp(name, "socket", 6) != 0 || strings_hold(denied, name)
					   ? -EPERM
					   : -EAFNOSUPPORT
	};

	if (!strcmp(name, FILTER_FOREIGN))
		refusal.error = -ENOSYS;
	ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &refusal);
	/* su, useradd and others open an audit socket at each start, and do without it. */
	return strcmp(name, "socket") != 0 || call->data.args[0] != AF_NETLINK ||
	       call->data.args[2] != NETLINK_AUDIT;
}

void filter_resume(int listener, const struct seccomp_notif *call, int outcome)
{
	struct seccomp_notif_resp answer = { call->id };

	if (outcome == FILTER_GO_ON)
		answer.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
	else
		answer.error = -outcome;
	ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}
