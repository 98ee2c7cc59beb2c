/* The verbs that act on whole sandboxes. */
#include <time.h>

#include "base/json.h"
#include "base/text.h"
#include "tools/sbx-ctl/ctl.h"

#define NAMING_OPTIONS(name, labels)                                 \
	OPTIONS({ "name", 0, "NAME", "a name to find it by", name }, \
		{ "label", 0, "KEY=VALUE", "a label to list it by", .values = (labels) })

int ctl_fork(struct call *call)
{
	auto_buffer labels = { 0 };
	const char *name = NULL;

	if (call_parse(call, (struct usage){ .options = NAMING_OPTIONS(&name, &labels) }) < 0)
		return -1;

	auto_free const char **list = strings_vector(&labels);

	if (!list)
		return fail_memory(&call->err);
	call->sandbox = sbx_sandbox_fork(call->operands[0], name, list, SBX_DETACHED, &call->err);
	return call->sandbox ? puts(sbx_sandbox_id(call->sandbox)) < 0 : -1;
}

int ctl_create(struct call *call)
{
	auto_policy policy = { 0 };
	auto_buffer labels = { 0 };
	const char *name = NULL;

	if (call_parse(call, (struct usage){ .policy = &policy,
					     .options = NAMING_OPTIONS(&name, &labels) }) < 0 ||
	    (name && state_check_name(name, &call->err) < 0))
		return -1;

	auto_free const char **list = strings_vector(&labels);

	if (!list)
		return fail_memory(&call->err);
	call->sandbox = sbx_sandbox_create(&(struct sbx_policy){ policy }, name, list, SBX_DETACHED,
					   &call->err);
	return call->sandbox ? puts(sbx_sandbox_id(call->sandbox)) < 0 : -1;
}

static void print_row(const json_t *record)
{
	double age_s = (double)time(NULL) - json_number_value(json_object_get(record, "created"));
	uint64_t unit_s = age_s >= 7200 ? 3600 : age_s >= 120 ? 60 : 1;
	uint64_t shown_s = age_s < 1 ? 1 : (uint64_t)age_s / unit_s * unit_s;

	printf("%s  %-20s %-8s %-6s ", json_text_in(record, "id", "-"),
	       json_text_in(record, "name", "-"), json_text_in(record, "state", "-"),
	       text_of_ms(shown_s * 1000).text);
	print_safely(json_text_in(record, "principal", "-"), 12);
	putchar(' ');
	print_safely(json_text_in(record, "workspace", "-"), 0);
	putchar('\n');
}

int ctl_list(struct call *call)
{
	auto_buffer labels = { 0 };
	const char *json = NULL, *quiet = NULL;
	const json_t *record;
	size_t index;

	if (call_parse(call,
		       (struct usage){ .options = OPTIONS(
					       { "label", 0, "KEY[=VALUE]",
						 "only those with this label", .values = &labels },
					       { "quiet", 'q', NULL, "print ids alone", &quiet },
					       JSON_OPTION(&json)) }) < 0)
		return -1;

	auto_free const char **list = strings_vector(&labels);
	json_auto_t *records =
		list ? sandbox_list(list, &call->err) : fail_null(fail_memory(&call->err));

	if (!records || json)
		return records ? print_json(call, records, true) : -1;
	if (!quiet)
		printf("%-14s%-21s%-9s%-7s%-13s%s\n", "ID", "NAME", "STATE", "AGE", "PRINCIPAL",
		       "WORKSPACE");
	json_array_foreach(records, index, record)
		if (quiet)
			puts(json_text_in(record, "id", "-"));
		else
			print_row(record);
	return 0;
}

int ctl_inspect(struct call *call)
{
	const char *json = NULL;

	if (call_attach(call, (struct usage){ .options = OPTIONS(JSON_OPTION(&json)) }) < 0)
		return -1;

	auto_free char *text = sbx_sandbox_inspect(call->sandbox, &call->err);
	json_auto_t *facts = text ? json_loads(text, 0, NULL) : NULL;

	return text ? print_json(call, facts, json) : -1;
}

int ctl_pause(struct call *call)
{
	return call_attach(call, (struct usage){ 0 }) < 0
		       ? -1
		       : sbx_sandbox_pause(call->sandbox, &call->err);
}

int ctl_resume(struct call *call)
{
	return call_attach(call, (struct usage){ 0 }) < 0
		       ? -1
		       : sbx_sandbox_resume(call->sandbox, &call->err);
}

static int revoke_rules(struct policy *policy, const struct buffer *revoked, struct sbx_error *err)
{
	struct buffer *rules = &policy->settings[KEY_ALLOW].texts, kept = { 0 };

	for_each_string(rule, revoked)
		if (!strings_hold(rules, rule))
			return fail(err, ENOENT,
				    "--revoke: the sandbox has no rule '%s'; `inspect` lists them",
				    rule);
	for_each_string(rule, rules)
		if (!strings_hold(revoked, rule))
			strings_add(&kept, rule);
	buffer_free(rules);
	*rules = kept;
	return kept.failed ? fail_memory(err) : 0;
}

/* The flags mean what they do for `create`, on top of the policy that the sandbox has now. */
static int read_changes(struct policy *policy, void *context, struct sbx_error *err)
{
	struct call *call = context;
	auto_buffer revoked = { 0 };

	if (call_parse(call, (struct usage){ .policy = policy,
					     .flags_only = true,
					     .options = OPTIONS(
						     { "revoke", 0, "RULE",
						       "remove a rule, and close its connections",
						       .values = &revoked }) }) < 0)
		return -1;
	return call->sandbox ? revoke_rules(policy, &revoked, err) : 0;
}

int ctl_update(struct call *call)
{
	auto_policy unused = { 0 };

	/* Once to learn which sandbox is meant, and then again on its policy. */
	if (read_changes(&unused, call, &call->err) < 0 ||
	    !(call->sandbox = connection_find(call->operands[0], &call->err)))
		return -1;
	return sandbox_change(call->sandbox, read_changes, call, &call->err);
}

int ctl_kill(struct call *call)
{
	int status = call_parse(call, (struct usage){ 0 });

	for (char **id = call->operands; id && *id && (status == 0 || id > call->operands); id++) {
		struct sbx_error err;
		struct sbx_sandbox *sandbox = connection_find(*id, &err);

		if (sandbox ? sbx_sandbox_kill(sandbox, &err) < 0 : err.code != SBX_ERROR_UNKNOWN)
			status = fail(&call->err, err.code, "%s", err.message);
		sbx_sandbox_free(sandbox);
	}
	return status;
}
