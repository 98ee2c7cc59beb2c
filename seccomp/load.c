/* Picks a filter, and loads it into this process. */
#include "seccomp/filter.h"

#include <linux/seccomp.h>
#include <sys/syscall.h>

int filter_choose(const struct filter_plan *plan, struct filter *filter, struct sbx_error *err)
{
	if (plan->allow.size || plan->deny.size)
		return filter_compile(plan, filter, err);
	*filter = filter_stock[plan->refuse_setid];
	return 0;
}

int filter_load(const struct filter *filter, uint64_t cookie, struct sbx_error *err)
{
	auto_free struct sock_filter *code = calloc(filter->length, sizeof(*code));
	struct sock_fprog program = { (unsigned short)filter->length, code };

	if (!code)
		return fail_memory(err);
	for (size_t at = 0; at < filter->length; at++) {
		code[at] = filter->code[at];
		if (code[at].k == (uint32_t)FILTER_COOKIE_MARK)
			code[at].k = (uint32_t)cookie;
		else if (code[at].k == (uint32_t)(FILTER_COOKIE_MARK >> 32))
			code[at].k = (uint32_t)(cookie >> 32);
	}
	/* Without the flag, some kernels slow every filtered process down to guard it from itself.
	 */
	if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program))
		return fail_errno(err, "load the seccomp filter");
	return 0;
}
