/* Makes and removes a sandbox's folder in the store. */
#include "runtime/supervisor/sandbox.h"

#include <sys/stat.h>

#include "base/fd.h"
#include "runtime/store.h"

/* Under identity.user nothing is idmapped, so what that user is to write must be theirs. */
static int make_folder(const struct sandbox *sandbox, const char *path, struct sbx_error *err)
{
	const struct plan *plan = sandbox->plan;

	if (mkdirat(sandbox->folder, path, 0755) < 0 ||
	    (plan->ns.privileged && !plan->maps_owners &&
	     fchownat(sandbox->folder, path, plan->ns.host_uid, plan->ns.host_gid, 0) < 0))
		return fail_errno(err, "make %s/%s", plan->folder, path);
	return 0;
}

int folder_create(struct sandbox *sandbox, struct sbx_error *err)
{
	const struct plan *plan = sandbox->plan;

	if (!plan->folder)
		return 0;
	if ((sandbox->folder = store_claim(plan->store, plan->id, err)) < 0 ||
	    make_folder(sandbox, STORE_PACKAGES, err) < 0 ||
	    make_folder(sandbox, STORE_PACKAGES "/python", err) < 0)
		return -1;
	return make_folder(sandbox, STORE_PACKAGES "/node", err);
}

void folder_close(struct sandbox *sandbox)
{
	if (sandbox->folder < 0)
		return;
	store_release(sandbox->plan->store, sandbox->id, &sandbox->folder);
	store_sweep(sandbox->plan->store);
}
