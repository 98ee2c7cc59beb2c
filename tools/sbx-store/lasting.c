/* The verbs for homes, caches and presets. */
#include "store/lasting.h"

#include "runtime/policy/presets.h"
#include "tools/sbx-store/verbs.h"

static const char *part_of(const struct call *call)
{
	return text_after(call->verb->name, "home") ? STORE_HOMES : STORE_CACHES;
}

/* Takes the list, which is NULL after an error. */
static int print_list(json_t *list, bool as_json, const char *detail)
{
	if (!list || as_json)
		return print_json(list, true);
	for_each_json(row, list) {
		print_safely(json_text_in(row, "name", ""), 11);
		putchar(' ');
		print_safely(json_text_in(row, detail, ""), 0);
		puts(json_is_true(json_object_get(row, "in_use")) ? " (in use)" : "");
	}
	json_decref(list);
	return 0;
}

int store_list_lasting(struct call *call)
{
	const char *json = NULL;

	return call_parse(call, JSON_OPTION(&json)) < 0
		       ? -1
		       : print_list(lasting_list(part_of(call), &call->err), json, "path");
}

int store_remove_lasting(struct call *call)
{
	if (call_parse(call, NO_OPTIONS) < 0)
		return -1;
	for (char **name = call->operands; *name; name++) {
		auto_free char *workspace =
			strcmp(part_of(call), STORE_CACHES) ? NULL : realpath(*name, NULL);

		if (lasting_remove(part_of(call), workspace ? workspace : *name, &call->err) < 0)
			return -1;
	}
	return 0;
}

int store_list_presets(struct call *call)
{
	const char *json = NULL;

	return call_parse(call, JSON_OPTION(&json)) < 0
		       ? -1
		       : print_list(presets_list(&call->err), json, "summary");
}
