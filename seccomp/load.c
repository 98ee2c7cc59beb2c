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

enum { OPENING_LENGTH = 4, PAUSES_ROOM = 17 };

int filter_choose(const struct filter_plan *plan, struct filter *filter, struct sbx_error *err)
{
	if (plan->allow.size || plan->deny.size)
		return filter_compile(plan, filter, err);
	*filter = filter_stock[plan->refuse_setid + 2 * plan->refuse_memory_files +
			       4 * plan->refuse_groups];
	return 0;
}

/* ENOSYS is no refusal: programs probe for system calls all the time, and do without them. */
static bool is_refusal(const struct sock_filter *op)
{
	return op->code == (BPF_RET | BPF_K) && (op->k == (SECCOMP_RET_ERRNO | EPERM) ||
						 op->k == (SECCOMP_RET_ERRNO | EAFNOSUPPORT));
}

/* A filter's first instructions check the ABI and load the number. Its jumps are all relative. */
static size_t insert_pauses(struct sock_filter *code, size_t length, unsigned pauses)
{
	static const struct {
		unsigned pause, number;
	} calls[] = {
		{ PAUSE_RENAMES, SYS_renameat }, { PAUSE_RENAMES, SYS_renameat2 },
		{ PAUSE_LINKS, SYS_linkat },
#ifdef SYS_rename
		{ PAUSE_RENAMES, SYS_rename },   { PAUSE_LINKS, SYS_link },
		{ PAUSE_RMDIRS, SYS_rmdir },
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
	struct sock_filter added[PAUSES_ROOM], *next = added;

	for_each_row(call, calls)
		if (pauses & call->pause) {
			*next++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K,
							       call->number, 0, 1);
			*next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K,
							       SECCOMP_RET_USER_NOTIF);
		}
	if (pauses & PAUSE_RMDIRS)
		next = mempcpy(next, removal, sizeof(removal));

	size_t count = (size_t)(next - added);

	memmove(code + OPENING_LENGTH + count, code + OPENING_LENGTH,
		(length - OPENING_LENGTH) * sizeof(*code));
	memcpy(code + OPENING_LENGTH, added, count * sizeof(*code));
	return length + count;
}

static long install(const struct filter *filter, uint64_t cookie, bool listening)
{
	auto_free struct sock_filter *code = calloc(filter->length + PAUSES_ROOM, sizeof(*code));
	struct sock_fprog program = { (unsigned short)filter->length, code };
	/* Once the supervisor has taken such a system call, no signal makes it fail with EINTR. */
	unsigned long flags = !listening       ? 0
			      : filter->pauses ? SECCOMP_FILTER_FLAG_NEW_LISTENER |
							 SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
					       : SECCOMP_FILTER_FLAG_NEW_LISTENER;

	for (size_t at = 0; code && at < filter->length; at++) {
		code[at] = filter->code[at];
		if (code[at].k == (uint32_t)FILTER_COOKIE_MARK)
			code[at].k = (uint32_t)cookie;
		else if (code[at].k == (uint32_t)(FILTER_COOKIE_MARK >> 32))
			code[at].k = (uint32_t)(cookie >> 32);
		else if (listening && is_refusal(&code[at]))
			code[at].k = SECCOMP_RET_USER_NOTIF;
	}
	if (code && listening && filter->pauses)
		program.len = (unsigned short)insert_pauses(code, filter->length, filter->pauses);
	/* Without SPEC_ALLOW, some kernels turn on slow speculation mitigations. */
	return code ? syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
			      SECCOMP_FILTER_FLAG_SPEC_ALLOW | flags, &program)
		    : -1;
}

int filter_load(const struct filter *filter, uint64_t cookie, int *listener, struct sbx_error *err)
{
	if (listener && (*listener = (int)install(filter, cookie, true)) >= 0)
		return 0;
	if ((listener && errno != EBUSY) || install(filter, cookie, false) < 0)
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
	name_syscall(call->data.nr, name);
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
