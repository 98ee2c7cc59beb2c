/*
 * Compiles the tables with libseccomp: when sbx is built, and in the supervisor for a policy that
 * changes them.
 *
 * libseccomp cannot say "allowed, except with these arguments", and each filter that is loaded
 * costs a trip through the kernel's compiler. So two programs are joined into one: the guards,
 * whose every "allow" becomes a jump to the list that follows them.
 */
#include "seccomp/filter.h"

#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/text.h"
#include "seccomp/tables.h"

static void context_release(scmp_filter_ctx *context)
{
	if (*context)
		seccomp_release(*context);
}

#define auto_context CLEANUP(context_release) scmp_filter_ctx

int filter_number(const char *name)
{
	for (const struct recent_call *call = filter_recent; call->name; call++)
		if (!strcmp(call->name, name))
			return call->number;
	return seccomp_syscall_resolve_name(name);
}

int filter_check_name(const char *name, bool allowing, struct sbx_error *err)
{
	if (filter_number(name) == __NR_SCMP_ERROR)
		return fail(err, EINVAL, "'%s' is not a system call", name);
	if (!allowing && text_lists(filter_needed, name, " "))
		return fail(err, EINVAL, "'%s' cannot be denied: no command starts without it",
			    name);
	return 0;
}

/* Other ABIs have other numbers, so a call through one gets ENOSYS whatever it is. */
static scmp_filter_ctx context_open(uint32_t otherwise)
{
	scmp_filter_ctx context = seccomp_init(otherwise);

	if (context &&
	    seccomp_attr_set(context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS)) == 0 &&
	    seccomp_attr_set(context, SCMP_FLTATR_CTL_OPTIMIZE, 2) == 0)
		return context;
	context_release(&context);
	return NULL;
}

static int add_rule(scmp_filter_ctx context, uint32_t action, const char *name, unsigned test_count,
		    const struct scmp_arg_cmp *tests, struct sbx_error *err)
{
	int number = filter_number(name);

	errno = number < 0 ? 0
			   : -seccomp_rule_add_array(context, action, number, test_count, tests);
	return errno ? fail_errno(err, "compile the rule for %s", name) : 0;
}

static bool is_changed(const struct filter_plan *plan, const char *name)
{
	return strings_hold(&plan->allow, name) || strings_hold(&plan->deny, name);
}

static int add_stock(scmp_filter_ctx context, uint32_t action, const char *list,
		     const struct filter_plan *plan, struct sbx_error *err)
{
	auto_free char *names = strdup(list);

	if (!names)
		return fail_memory(err);
	for (char *rest = names, *name; (name = strsep(&rest, " "));)
		if (!is_changed(plan, name) && add_rule(context, action, name, 0, NULL, err) < 0)
			return -1;
	return 0;
}

static int add_list(scmp_filter_ctx context, const struct filter_plan *plan, struct sbx_error *err)
{
	if (add_stock(context, SCMP_ACT_ALLOW, filter_allowed, plan, err) < 0 ||
	    add_stock(context, SCMP_ACT_ERRNO(EPERM), filter_refused, plan, err) < 0)
		return -1;
	for_each_string(name, &plan->allow)
		if (!strings_hold(&plan->deny, name) &&
		    add_rule(context, SCMP_ACT_ALLOW, name, 0, NULL, err) < 0)
			return -1;
	for_each_string(name, &plan->deny) {
		/* Its guard already refuses it to all but init. */
		uint32_t action = strcmp(name, "clone3") ? SCMP_ACT_ERRNO(EPERM) : SCMP_ACT_ALLOW;

		if (add_rule(context, action, name, 0, NULL, err) < 0)
			return -1;
	}
	return 0;
}

static bool guard_applies(const struct guard *guard, const struct filter_plan *plan)
{
	if (guard->when == GUARD_STOCK)
		return !strings_hold(&plan->allow, guard->name) ||
		       strings_hold(&plan->deny, guard->name);
	return guard->when == GUARD_ALWAYS || plan->refuse_setid;
}

static int add_guards(scmp_filter_ctx context, const struct filter_plan *plan,
		      struct sbx_error *err)
{
	for (const struct guard *guard = filter_guards; guard->name; guard++)
		if (guard_applies(guard, plan) &&
		    add_rule(context, SCMP_ACT_ERRNO((unsigned)guard->error), guard->name,
			     guard->test_count, guard->tests, err) < 0)
			return -1;
	return 0;
}

/* Exports the programs one after the other. Each but the last hands on what it would allow. */
static int join(const scmp_filter_ctx *programs, size_t count, struct filter *filter,
		struct sbx_error *err)
{
	auto_fd file = memfd_create("sbx-filter", MFD_CLOEXEC);
	size_t last_start = 0, size;

	for (size_t i = 0; file >= 0 && i < count; i++) {
		last_start = (size_t)lseek(file, 0, SEEK_CUR) / sizeof(struct sock_filter);
		if ((errno = -seccomp_export_bpf(programs[i], file)))
			return fail_errno(err, "compile the filter");
	}
	if (file < 0 || lseek(file, 0, SEEK_SET) < 0 ||
	    !(filter->owned =
		      (void *)fd_read_all(file, BPF_MAXINSNS * sizeof(*filter->code), &size)))
		return fail_errno(err, "compile the filter");
	filter->code = filter->owned;
	filter->length = size / sizeof(*filter->code);
	for (size_t at = 0; at < last_start; at++)
		if (filter->code[at].code == (BPF_RET | BPF_K) &&
		    filter->code[at].k == SECCOMP_RET_ALLOW)
			filter->owned[at] = (struct sock_filter)BPF_STMT(
				BPF_JMP | BPF_JA, (uint32_t)(last_start - at - 1));
	return 0;
}

int filter_compile(const struct filter_plan *plan, struct filter *filter, struct sbx_error *err)
{
	auto_context guards = context_open(SCMP_ACT_ALLOW);
	auto_context list = context_open(SCMP_ACT_ERRNO(ENOSYS));

	if (!guards || !list)
		return fail(err, ENOTSUP, "cannot set up libseccomp");
	if (add_guards(guards, plan, err) < 0 || add_list(list, plan, err) < 0)
		return -1;
	return join((scmp_filter_ctx[]){ guards, list }, 2, filter, err);
}

/* It is in the host's network namespace, where a Unix socket could reach the host's services. */
int filter_compile_gateway(struct filter *filter, struct sbx_error *err)
{
	static const scmp_datum_t families[] = { AF_INET, AF_INET6, AF_NETLINK };
	auto_context list = context_open(SCMP_ACT_ERRNO(EPERM));

	if (!list)
		return fail(err, ENOTSUP, "cannot set up libseccomp");
	if (add_stock(list, SCMP_ACT_ALLOW, filter_for_gateway, &(struct filter_plan){ 0 }, err) <
	    0)
		return -1;
	for (size_t i = 0; i < COUNT(families); i++) {
		struct scmp_arg_cmp tests[] = { { 0, SCMP_CMP_EQ, families[i] },
						{ 2, SCMP_CMP_EQ, NETLINK_ROUTE } };

		if (add_rule(list, SCMP_ACT_ALLOW, "socket", families[i] == AF_NETLINK ? 2 : 1,
			     tests, err) < 0)
			return -1;
	}
	return join(&list, 1, filter, err);
}
