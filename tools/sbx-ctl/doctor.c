/* `doctor`: what this host can enforce, and the fix for a host whose AppArmor is in the way. */
#include <ctype.h>

#include "store/paths.h"
#include "tools/sbx-ctl/ctl.h"

/* AppArmor knows programs by path, so each installed tree has a profile, and a name, of its own. */
static int print_profile(struct sbx_error *err)
{
	char prefix[PATH_MAX];

	if (paths_prefix(prefix, err) < 0)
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

	const struct tool_option *options = OPTIONS(
		JSON_OPTION(&json),
		{ "apparmor", 0, NULL, "print the AppArmor profile that Ubuntu needs", &apparmor });

	if (call_parse(call, (struct usage){ .options = options }) < 0)
		return -1;
	if (apparmor)
		return print_profile(&call->err);

	auto_free char *text = sbx_host_describe(&call->err);
	json_auto_t *facts = text ? json_loads(text, 0, NULL) : NULL;
	json_t *controls = json_object_get(facts, "controls");

	if (!text || (json && print_json(call, facts, true) < 0))
		return -1;
	json_object_foreach(controls, name, control) {
		const char *problem = json_string_value(json_object_get(control, "problem"));

		if (!json)
			printf("%-10s %s%s\n", name, problem ? "no: " : "yes",
			       problem ? problem : "");
	}
	return json_object_get(json_object_get(controls, "landlock"), "problem") != NULL;
}
