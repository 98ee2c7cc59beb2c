/* The verbs that need no sandbox: what a policy would do here, and what this host can enforce. */
#include <ctype.h>

#include "base/path.h"
#include "tools/sbx-ctl/verbs.h"

int ctl_explain(struct call *call)
{
	auto_sbx(policy) policy = call->usage.policy = sbx_policy_new(&call->err);
	const char *json = NULL;

	if (!policy || call_parse(call, JSON_OPTION(&json)) < 0)
		return -1;

	json_t *whole = call_json(call, sbx_policy_explain, policy);
	json_auto_t *files = json_incref(json_object_get(whole, "files"));

	if (!whole || json)
		return print_json(whole, true);
	json_object_del(whole, "files");
	print_json(whole, false);
	puts("files, and nothing else of the host's:");
	for_each_json(file, files) {
		printf("  ");
		print_safely(json_text_in(file, "path", ""), 40);
		printf(" %s%s", json_text_in(file, "access", ""),
		       json_object_get(file, "from") ? ", from " : "");
		print_safely(json_text_in(file, "from", ""), 0);
		putchar('\n');
	}
	return 0;
}

int ctl_suggest(struct call *call)
{
	auto_free char *yaml =
		call_parse(call, NO_OPTIONS) < 0
			? NULL
			: sbx_policy_suggest((const char *const *)call->operands, &call->err);

	return yaml ? fputs(yaml, stdout) < 0 : -1;
}

/* AppArmor knows programs by path, so each installed tree has a profile, and a name, of its own. */
static int print_profile(struct sbx_error *err)
{
	char prefix[PATH_MAX];

	if (path_of_prefix(prefix, err) < 0)
		return -1;
	for (const char *at = prefix; *at; at++)
		if (iscntrl((unsigned char)*at) || strchr("\"\\*?[]{}^", *at))
			return fail(
				err, EINVAL,
				"AppArmor would not take the path %s as it is; install sbx elsewhere",
				prefix);
	printf("# Lets the programs of sbx that make user namespaces do so, and confines nothing.\n"
	       "abi <abi/4.0>,\n\nprofile sbx");
	for (const char *at = prefix; *at; at++)
		putchar(isalnum((unsigned char)*at) ? *at : '.');
	printf(" \"%s/{bin/sbx-run," HELPERS
	       "/sbx-{supervisor,gateway,store}}\" flags=(unconfined) {\n"
	       "  userns,\n\n  include if exists <local/sbx>\n}\n",
	       prefix);
	return 0;
}

/* Fails only if the default policy would. */
int ctl_doctor(struct call *call)
{
	const char *json = NULL, *apparmor = NULL, *name;
	const json_t *control;

	if (call_parse(call, JSON_OPTION(&json),
		       { "apparmor", 0, NULL, "print the AppArmor profile that Ubuntu needs",
			 &apparmor }) < 0)
		return -1;
	if (apparmor)
		return print_profile(&call->err);

	json_auto_t *facts = call_json(call, sbx_host_describe);
	json_t *controls = json_object_get(facts, "controls");

	if (!facts || (json && print_json(json_incref(facts), true) < 0))
		return -1;
	json_object_foreach(json ? NULL : controls, name, control)
		printf("%-10s %s%s\n", name, json_object_get(control, "problem") ? "no: " : "yes",
		       json_text_in(control, "problem", ""));
	return json_object_get(json_object_get(controls, "landlock"), "problem") != NULL;
}
