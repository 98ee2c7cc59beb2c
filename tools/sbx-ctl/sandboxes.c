/* The verbs that act on whole sandboxes, and on their files. */
#include <time.h>

#include "base/text.h"
#include "tools/sbx-ctl/verbs.h"

/* A fork takes its policy from the sandbox that the operand names. */
static int start(struct call *call, struct sbx_policy *policy)
{
	auto_free const char **labels = NULL;
	const char *name = NULL;

	call->usage.policy = policy;
	if (call_parse(call, { "name", 0, "NAME", "a name to find it by", &name },
		       { "label", 0, "KEY=VALUE", "a label to list it by", .values = &labels }) < 0)
		return -1;
	if (name && !*name)
		return fail(&call->err, EINVAL, "--name: the name is empty");
	call->sandbox = policy ? sbx_sandbox_create(policy, name, labels, SBX_DETACHED, &call->err)
			       : sbx_sandbox_fork(call->operands[0], name, labels, SBX_DETACHED,
						  &call->err);
	return call->sandbox ? print_id(call->sandbox, sbx_sandbox_id(call->sandbox), &call->err)
			     : -1;
}

int ctl_create(struct call *call)
{
	auto_sbx(policy) policy = sbx_policy_new(&call->err);

	return policy ? start(call, policy) : -1;
}

int ctl_fork(struct call *call)
{
	return start(call, NULL);
}

static void print_row(const struct sbx_summary *row, void *quiet)
{
	int64_t age_s = MAX(time(NULL) - row->created_ns / 1000000000, 1);
	int64_t unit_s = age_s >= 7200 ? 3600 : age_s >= 120 ? 60 : 1;

	if (quiet)
		return (void)puts(row->id);
	printf("%s  %-20s %-8s %-6s ", row->id, row->name ? row->name : "-", row->state,
	       text_of_ms((uint64_t)(age_s - age_s % unit_s) * 1000).text);
	print_safely(row->principal ? row->principal : "-", 12);
	putchar(' ');
	print_safely(row->workspace ? row->workspace : "-", 0);
	putchar('\n');
}

int ctl_list(struct call *call)
{
	auto_free const char **labels = NULL;
	const char *json = NULL, *quiet = NULL;

	if (call_parse(
		    call,
		    { "label", 0, "KEY[=VALUE]", "only those with this label", .values = &labels },
		    { "quiet", 'q', NULL, "print ids alone", &quiet }, JSON_OPTION(&json)) < 0)
		return -1;
	if (json)
		return print_json(call_json(call, sbx_sandbox_list, labels), true);
	if (!quiet)
		printf("%-14s%-21s%-9s%-7s%-13s%s\n", "ID", "NAME", "STATE", "AGE", "PRINCIPAL",
		       "WORKSPACE");
	return sbx_sandbox_each(labels, print_row, (void *)quiet, &call->err);
}

int ctl_inspect(struct call *call)
{
	const char *json = NULL;

	if (call_attach(call, JSON_OPTION(&json)) < 0)
		return -1;
	return print_json(call_json(call, sbx_sandbox_inspect, call->sandbox), json);
}

/* And `resume`. */
int ctl_pause(struct call *call)
{
	if (call_attach(call, NO_OPTIONS) < 0)
		return -1;
	return (strcmp(call->verb->name, "pause") ? sbx_sandbox_resume
						  : sbx_sandbox_pause)(call->sandbox, &call->err);
}

/* The flags mean what they do for `create`, on top of the policy that the sandbox has now. */
static int read_changes(struct sbx_policy *policy, void *context, struct sbx_error *err)
{
	struct call *call = context;
	auto_free const char **revoked = NULL;

	call->usage = (struct usage){ .policy = policy, .flags_only = true };
	if (call_parse(call, { "revoke", 0, "RULE", "remove a rule, and close its connections",
			       .values = &revoked }) < 0)
		return -1;
	for_each_word(rule, call->sandbox ? revoked : NULL)
		if (sbx_policy_remove(policy, "network.allow", *rule, err) < 0)
			return err->code != ENOENT
				       ? -1
				       : fail(err, ENOENT,
					      "--revoke: the sandbox has no rule '%s'; `inspect` lists them",
					      *rule);
	return 0;
}

int ctl_update(struct call *call)
{
	auto_sbx(policy) scratch = sbx_policy_new(&call->err);

	/* Once to learn which sandbox is meant, and then again on its policy. */
	if (!scratch || read_changes(scratch, call, &call->err) < 0 ||
	    call_find(call, call->operands[0]) < 0)
		return -1;
	return sbx_sandbox_change(call->sandbox, read_changes, call, &call->err);
}

/* Goes on after a failure. */
int ctl_kill(struct call *call)
{
	struct sbx_error failure = { 0 };

	if (call_parse(call, NO_OPTIONS) < 0)
		return -1;
	for (char **id = call->operands; *id; id++)
		if (call_find(call, *id) < 0 ? call->err.code != SBX_ERROR_UNKNOWN
					     : sbx_sandbox_kill(call->sandbox, &call->err) < 0)
			failure = call->err;
	return failure.code ? fail_as(&call->err, &failure) : 0;
}

int ctl_copy(struct call *call)
{
	if (call_parse(call, NO_OPTIONS) < 0)
		return -1;

	char *source = call->operands[0], *destination = call->operands[1];
	const char *from = operand_split(source), *to = operand_split(destination);

	if (!from == !to)
		return fail(
			&call->err, EINVAL,
			"exactly one side must be ID:PATH; write ./a:b for a file with a colon");
	if (call_find(call, from ? source : destination) < 0)
		return -1;
	if (!strcmp(from ? destination : source, "-"))
		return from ? sbx_file_download(call->sandbox, from, STDOUT_FILENO, &call->err)
			    : sbx_file_upload(call->sandbox, to, STDIN_FILENO, 0, &call->err);
	return from ? sbx_file_copy_out(call->sandbox, from, destination, &call->err)
		    : sbx_file_copy_in(call->sandbox, source, to, &call->err);
}
