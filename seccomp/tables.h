/* What the stock filter does with each system call. Lists are names with spaces between them. */
#pragma once

#include <seccomp.h>
#include <stdbool.h>

/* Allowed, unless a guard below refuses its arguments. */
extern const char filter_allowed[];

/* EPERM. Those on neither list get ENOSYS, so that programs fall back as on an older kernel. */
extern const char filter_refused[];

/* Allowed from each level of nesting up. */
extern const char filter_for_namespaces[], filter_for_mounts[];

/* What init needs once the filter is on, and so a policy cannot deny. */
extern const char filter_needed[];

/* All that the gateway may call. */
extern const char filter_for_gateway[];

/* Refuses a system call whose arguments pass every test. */
struct guard {
	const char *name;
	int error;
	unsigned test_count;
	struct scmp_arg_cmp tests[3];
	enum {
		GUARD_STOCK,    /* lifted when the policy allows the system call by name */
		GUARD_ALWAYS,   /* the sandbox's own promises rest on it */
		GUARD_SETID,    /* as GUARD_ALWAYS, where refuse_setid is set */
		GUARD_PROGRAMS, /* and where refuse_memory_files is */
		GUARD_CGROUPS,  /* and where refuse_cgroups is */
		GUARD_NESTED,   /* and where namespaces or mounts can be made */
		GUARD_MOUNTS,
		GUARD_SETID_MOUNTS, /* both of those */
		GUARD_SETID_ALONE,
		GUARD_FLAT, /* as GUARD_STOCK, where they cannot */
	} when;
};

/* Each ends with a row that has no name. */
extern const struct guard filter_guards[];
extern const struct guard filter_gateway_guards[]; /* on top of those for `socket` */

/* System calls that libseccomp may not know. From 424 on, every architecture agrees. */
struct recent_syscall {
	const char *name;
	int number;
};

extern const struct recent_syscall filter_recent[];
