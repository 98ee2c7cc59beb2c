/* The system call filter. The stock one is compiled when sbx is built; others when needed. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>

#include "base/buffer.h"

enum nesting { NESTING_NONE, NESTING_NAMESPACES, NESTING_MOUNTS };

struct filter_plan {
	bool refuse_setid;         /* files written inside belong to someone else outside */
	struct buffer allow, deny; /* names, as changes to the stock filter */
	bool refuse_memory_files;  /* only listed programs may run */
	bool refuse_groups;        /* it would fail with one id anyway, and a denial says why */
	enum nesting nesting;
	bool refuse_cgroups; /* with mounts, a cgroup namespace would let a command write its cgroup
			      */
};

struct filter {
	const struct sock_filter *code;
	size_t length;
	struct sock_filter *owned; /* `code`, unless that is a stock filter */
	unsigned pauses;     /* enum filter_pause: the system calls that wait at the listener too */
	bool needs_listener; /* the policy rests on those */
};

enum filter_pause {
	PAUSE_RENAMES = 1 << 0,
	PAUSE_LINKS = 1 << 1,
	PAUSE_RMDIRS = 1 << 2,
	PAUSE_REMOVALS = 1 << 3,
	PAUSE_PATHS = 1 << 4
};

#define FILTER_PAUSED "rename renameat renameat2 link linkat rmdir unlink unlinkat"

/* With PAUSE_PATHS. */
#define FILTER_TRACED \
	"open openat stat lstat newfstatat statx access faccessat faccessat2 execve chdir mkdir mkdirat"

/* The name that filter_receive gives to any system call of another ABI. */
#define FILTER_FOREIGN "32-bit"

/*
 * Init is under the same filter as its commands, yet must start them in a cgroup and give each its
 * tag. Those system calls, and its openat2, pass when their sixth argument, which the kernel
 * ignores, is a random cookie that only init knows. A compiled filter has this in its place.
 */
#define FILTER_COOKIE_MARK 0x5bc0c00c1e5bc01eULL

/* Indexed by the bits refuse_setid, refuse_memory_files and refuse_groups; then by nesting, plus
 * refuse_cgroups. */
extern const struct filter filter_stock[32];
extern const struct filter filter_gateway;

/* The number of a system call on this architecture; negative if it has none. */
int filter_number(const char *name);

/* Whether `syscalls.allow` or `syscalls.deny` may hold this name. */
int filter_check_name(const char *name, bool allowing, struct sbx_error *err);

/* Whether this level of nesting allows a system call that is otherwise refused. */
bool filter_nesting_allows(enum nesting nesting, const char *name);

int filter_compile(const struct filter_plan *plan, struct filter *filter, struct sbx_error *err);

int filter_compile_gateway(struct filter *filter, struct sbx_error *err);

/* The stock filter if that will do, and otherwise a compiled one. */
int filter_choose(const struct filter_plan *plan, struct filter *filter, struct sbx_error *err);

/*
 * Needs no_new_privs. With `listener`, each refused system call waits to be seen there; that stays
 * -1 where a filter further out already has the one listener that the kernel permits.
 */
int filter_load(const struct filter *filter, uint64_t cookie, int *listener, struct sbx_error *err);

/* Takes the system call that waits at a listener, and names it. False if there is none. */
bool filter_receive(int listener, struct seccomp_notif *call, char name[64]);

/* Returns whether it is worth reporting. */
bool filter_refuse(int listener, const struct seccomp_notif *call, const char *name,
		   const struct buffer *denied);

/* For one of FILTER_PAUSED, which the filter allows: lets it go on, or ends it with 0 or an error.
 */
enum { FILTER_GO_ON = -1 };
void filter_resume(int listener, const struct seccomp_notif *call, int outcome);

static inline void filter_free(struct filter *filter)
{
	free(filter->owned);
	*filter = (struct filter){ 0 };
}
