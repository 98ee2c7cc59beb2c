/* Of the caller's environment, only what is known to hold no secret is passed on. */
#include "runtime/plan/environment.h"

void environment_place_npm(struct view *view)
{
	struct plan *plan = view->plan;
	const char *path = getenv("PATH"), *programs = view_join(view, plan->home, ".local/bin");
	char *entries = path && !view->has_npm_prefix ? view_copy(view, path) : NULL;

	for (char *entry; (entry = strsep(&entries, ":"));) {
		if (*entry != '/' || access(view_join(view, entry, "npm"), X_OK) < 0)
			continue;
		if (path_below(entry, plan->home) || view_can_write(view, entry))
			return;

		/* npm looks for this file under its prefix. */
		const char *settings = view_join(view, view_parent_of(view, entry), "etc/npmrc");

		buffer_printf(&plan->callers_env, "NPM_CONFIG_PREFIX=%s/.local%c", plan->home, 0);
		if (access(settings, F_OK) == 0)
			buffer_printf(&plan->callers_env, "NPM_CONFIG_GLOBALCONFIG=%s%c", settings,
				      0);
		plan->user_programs = text_lists(path, programs, ":") ? NULL : programs;
		return;
	}
}

static void extend_variable(struct plan *plan, const char *prefix, const char *more)
{
	const char *value = "";

	for_each_string(entry, &plan->env)
		if (text_after(entry, prefix))
			value = text_after(entry, prefix);
	strings_add(&plan->env,
		    arena_printf(&plan->arena, "%s%s%s%s", prefix, value, *value ? ":" : "", more));
}

/* The caller's PATH and locale would name what the image does not have. */
static void add_image_variables(struct plan *plan)
{
	strings_add(&plan->env,
		    "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
	for_each_json(entry, json_object_get(plan->image, "env"))
		if (json_string_length(entry) > 1 && strchr(json_string_value(entry) + 1, '='))
			strings_add(&plan->env, json_string_value(entry));
}

/* Later entries win. */
void environment_plan(struct plan *plan)
{
	/* Each by name: ssh forwards any LC_ variable, and so people keep tokens in them. */
	static const char passed[] =
		"PATH TERM COLORTERM NO_COLOR TERM_PROGRAM EDITOR VISUAL PAGER SHELL "
		"LANG LANGUAGE TZ LC_ALL LC_CTYPE LC_NUMERIC LC_TIME "
		"LC_COLLATE LC_MONETARY LC_MESSAGES LC_PAPER LC_NAME LC_ADDRESS "
		"LC_TELEPHONE LC_MEASUREMENT LC_IDENTIFICATION";
	auto_buffer names = { 0 };

	buffer_printf(&plan->env, "PATH=/usr/local/bin:/usr/bin:/bin%cHOME=%s%cUSER=%s%c", 0,
		      plan->image ? plan->image_home : plan->home, 0, plan->user, 0);
	strings_add_words(&names, plan->image ? "TERM COLORTERM TZ" : passed);
	plan->env.failed |= names.failed || plan->callers_env.failed;
	for_each_string(name, &names)
		strings_add_variable(&plan->env, name);
	buffer_append(&plan->env, plan->callers_env);
	strings_add(&plan->env, "SBX_STATUS=" ROOTFS_STATUS_DIR "/" STATUS_NAME);
	if (plan->user_programs)
		extend_variable(plan, "PATH=", plan->user_programs);
	if (plan->image)
		add_image_variables(plan);
	for_each_string(entry, policy_list(plan->policy, KEY_ENV))
		strings_add_variable(&plan->env, entry);
	if (plan->packages) {
		extend_variable(plan, "PATH=",
				PACKAGES_AT "/python/bin:" PACKAGES_AT "/node/node_modules/.bin");
		extend_variable(plan, "PYTHONPATH=", PACKAGES_AT "/python/site");
	}
}
