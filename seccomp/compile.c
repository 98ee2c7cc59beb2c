/*
 * Compiles the tables: when sbx is built, and in the supervisor for a policy that changes them.
 *
 * A filter is a search on the system call's number, followed by the guards, which libseccomp
 * compiles and which only system calls that have one ever reach. The search is ours because
 * libseccomp tests numbers one by one: by ranges, it is a quarter of the length, and the kernel
 * takes half as long to load it.
 */
#include "seccomp/filter.h"

#include <linux/seccomp.h>
#include <sys/mman.h>

#include "base/fd.h"
#include "seccomp/tables.h"

/* The last stands for every number from there up, the x32 ABI's among them. */
enum { NUMBERS = 1024 };

#define UNKNOWN (SECCOMP_RET_ERRNO | ENOSYS)
#define REFUSED (SECCOMP_RET_ERRNO | EPERM)
#define GUARDED SECCOMP_RET_KILL_PROCESS /* never returned: it stands for a jump to the guards */

struct compiler {
	uint32_t verdicts[NUMBERS];
	uint32_t starts[NUMBERS]; /* of each run of numbers with one verdict */
	scmp_filter_ctx guards;
	struct buffer code;
};

int filter_number(const char *name)
{
	for (const struct recent_syscall *call = filter_recent; call->name; call++)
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

static void set_verdict(struct compiler *compiler, const char *name, uint32_t verdict)
{
	int number = filter_number(name);

	if (number >= 0 && number < NUMBERS - 1)
		compiler->verdicts[number] = verdict;
}

static void set_verdicts(struct compiler *compiler, const char *list, uint32_t verdict)
{
	for (size_t length; *list; list += length + (list[length] != '\0')) {
		length = strcspn(list, " ");
		set_verdict(compiler, text_of("%.*s", (int)length, list).text, verdict);
	}
}

static int add_guard(struct compiler *compiler, const struct guard *guard, struct sbx_error *err)
{
	int number = filter_number(guard->name);
	uint32_t *verdict = &compiler->verdicts[number < 0 ? NUMBERS - 1 : number];

	if (*verdict != SECCOMP_RET_ALLOW && *verdict != GUARDED)
		return 0;
	*verdict = GUARDED;
	errno = -seccomp_rule_add_array(compiler->guards, SCMP_ACT_ERRNO((unsigned)guard->error),
					number, guard->test_count, guard->tests);
	return errno ? fail_errno(err, "compile the rule for %s", guard->name) : 0;
}

static void emit(struct compiler *compiler, uint16_t code, uint32_t k, uint8_t if_true,
		 uint8_t if_false)
{
	buffer_add(&compiler->code, &(struct sock_filter){ code, if_true, if_false, k },
		   sizeof(struct sock_filter));
}

/* A conditional jump reaches 255 instructions; further than that, it goes by way of a plain one. */
static size_t search_length(size_t runs)
{
	if (runs == 1)
		return 1;

	size_t lower = search_length(runs / 2);

	return (lower > UINT8_MAX ? 2 : 1) + lower + search_length(runs - runs / 2);
}

static void emit_search(struct compiler *compiler, const uint32_t *starts, size_t runs,
			size_t guards_at)
{
	size_t next = compiler->code.size / sizeof(struct sock_filter) + 1;
	uint32_t verdict = compiler->verdicts[*starts];

	if (runs == 1 && verdict == GUARDED)
		return emit(compiler, BPF_JMP | BPF_JA, (uint32_t)(guards_at - next), 0, 0);
	if (runs == 1)
		return emit(compiler, BPF_RET | BPF_K, verdict, 0, 0);

	size_t half = runs / 2, lower = search_length(half);

	if (lower > UINT8_MAX) {
		emit(compiler, BPF_JMP | BPF_JGE | BPF_K, starts[half], 0, 1);
		emit(compiler, BPF_JMP | BPF_JA, (uint32_t)lower, 0, 0);
	} else {
		emit(compiler, BPF_JMP | BPF_JGE | BPF_K, starts[half], (uint8_t)lower, 0);
	}
	emit_search(compiler, starts, half, guards_at);
	emit_search(compiler, starts + half, runs - half, guards_at);
}

static int emit_all(struct compiler *compiler, struct filter *filter, struct sbx_error *err)
{
	auto_fd file = memfd_create("sbx-filter", MFD_CLOEXEC);
	auto_free char *guards = NULL;
	size_t runs = 0, size;

	for (uint32_t number = 0; number < NUMBERS; number++)
		if (number == 0 || compiler->verdicts[number] != compiler->verdicts[number - 1])
			compiler->starts[runs++] = number;
	/* Other ABIs have other numbers, so each of their system calls is unknown. */
	emit(compiler, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch), 0, 0);
	emit(compiler, BPF_JMP | BPF_JEQ | BPF_K, seccomp_arch_native(), 1, 0);
	emit(compiler, BPF_RET | BPF_K, UNKNOWN, 0, 0);
	emit(compiler, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr), 0, 0);
	emit_search(compiler, compiler->starts, runs,
		    compiler->code.size / sizeof(struct sock_filter) + search_length(runs));
	if (file < 0 || (errno = -seccomp_export_bpf(compiler->guards, file)) ||
	    lseek(file, 0, SEEK_SET) < 0 || !(guards = fd_read_all(file, 1 << 20, &size)))
		return fail_errno(err, "compile the filter");
	buffer_add(&compiler->code, guards, size);
	if (compiler->code.failed)
		return fail_memory(err);
	filter->length = compiler->code.size / sizeof(*filter->code);
	filter->code = filter->owned = (void *)buffer_take(&compiler->code).data;
	return 0;
}

static void compiler_open(struct compiler *compiler, uint32_t otherwise)
{
	*compiler = (struct compiler){ .guards = seccomp_init(SCMP_ACT_ALLOW) };
	for (size_t number = 0; number < NUMBERS; number++)
		compiler->verdicts[number] = otherwise;
}

static void compiler_close(struct compiler *compiler)
{
	seccomp_release(compiler->guards);
	buffer_free(&compiler->code);
}

static bool guard_applies(const struct guard *guard, const struct filter_plan *plan)
{
	bool is_stock =
		!strings_hold(&plan->allow, guard->name) || strings_hold(&plan->deny, guard->name);
	const bool applies[] = {
		[GUARD_STOCK] = is_stock,
		[GUARD_ALWAYS] = true,
		[GUARD_SETID] = plan->refuse_setid,
		[GUARD_PROGRAMS] = plan->refuse_memory_files,
		[GUARD_CGROUPS] = plan->refuse_cgroups,
		[GUARD_NESTED] = plan->nesting != NESTING_NONE,
		[GUARD_MOUNTS] = plan->nesting == NESTING_MOUNTS,
		[GUARD_SETID_MOUNTS] = plan->refuse_setid && plan->nesting == NESTING_MOUNTS,
		[GUARD_SETID_ALONE] = plan->refuse_setid && plan->nesting != NESTING_MOUNTS,
		[GUARD_FLAT] = is_stock && plan->nesting == NESTING_NONE,
	};

	return applies[guard->when];
}

bool filter_nesting_allows(enum nesting nesting, const char *name)
{
	return (nesting >= NESTING_NAMESPACES && text_lists(filter_for_namespaces, name, " ")) ||
	       (nesting >= NESTING_MOUNTS && text_lists(filter_for_mounts, name, " "));
}

int filter_compile(const struct filter_plan *plan, struct filter *filter, struct sbx_error *err)
{
	CLEANUP(compiler_close) struct compiler compiler;

	compiler_open(&compiler, UNKNOWN);
	set_verdicts(&compiler, filter_allowed, SECCOMP_RET_ALLOW);
	set_verdicts(&compiler, filter_refused, REFUSED);
	if (plan->nesting >= NESTING_NAMESPACES)
		set_verdicts(&compiler, filter_for_namespaces, SECCOMP_RET_ALLOW);
	if (plan->nesting >= NESTING_MOUNTS)
		set_verdicts(&compiler, filter_for_mounts, SECCOMP_RET_ALLOW);
	if (plan->refuse_groups)
		set_verdict(&compiler, "setgroups", REFUSED);
	for_each_string(name, &plan->allow)
		set_verdict(&compiler, name, SECCOMP_RET_ALLOW);
	/* clone3's guard already refuses it to all but init. */
	for_each_string(name, &plan->deny)
		if (strcmp(name, "clone3") != 0)
			set_verdict(&compiler, name, REFUSED);
	for (const struct guard *guard = filter_guards; guard->name; guard++)
		if (guard_applies(guard, plan) && add_guard(&compiler, guard, err) < 0)
			return -1;
	return emit_all(&compiler, filter, err);
}

int filter_compile_gateway(struct filter *filter, struct sbx_error *err)
{
	CLEANUP(compiler_close) struct compiler compiler;

	compiler_open(&compiler, REFUSED);
	set_verdicts(&compiler, filter_for_gateway, SECCOMP_RET_ALLOW);
	for (const struct guard *guard = filter_guards; guard->name; guard++)
		if (!strcmp(guard->name, "socket") && add_guard(&compiler, guard, err) < 0)
			return -1;
	for (const struct guard *guard = filter_gateway_guards; guard->name; guard++)
		if (add_guard(&compiler, guard, err) < 0)
			return -1;
	return emit_all(&compiler, filter, err);
}
