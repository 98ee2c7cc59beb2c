/* `image import`, `pull`, `ls` and `rm`. */
#include "store/images/images.h"

#include "base/text.h"
#include "tools/sbx-store/verbs.h"

/* And `image pull`. */
int image_import(struct call *call)
{
	bool pull = !strcmp(call->verb->name, "image pull");
	const char *insecure = NULL, *tag = NULL, *quiet = NULL, *max = "32G";
	const struct tool_option own[] = {
		{ "tag", 0, "TAG", "which image of the source; by default NAME's tag", &tag },
		{ "insecure", 0, NULL, "accept HTTP, or any certificate", &insecure },
	};
	uint64_t max_bytes;

	if (call_parse(call, own[pull],
		       { "max-size", 0, "SIZE", "refuse a layer that unpacks to more (32G)", &max },
		       { "quiet", 'q', NULL, "show no progress", &quiet }) < 0 ||
	    text_to_bytes(max, &max_bytes, &call->err) < 0)
		return -1;

	const char *first = call->operands[0], *second = call->operands[1];

	return images_import((struct import_request){ pull && second ? second : first, second,
						      pull ? first : NULL, tag, max_bytes, insecure,
						      quiet },
			     &call->err);
}

int image_list(struct call *call)
{
	const char *json = NULL;
	json_auto_t *all =
		call_parse(call, JSON_OPTION(&json)) < 0 ? NULL : images_list(&call->err);

	if (!all || json)
		return print_json(json_incref(all), true);
	printf("%-40s %-7s %s\n", "NAME", "LAYERS", "IDS");
	for_each_json(image, all) {
		print_safely(json_text_in(image, "name", ""), 40);
		printf(" %-7zu %s\n", json_array_size(json_object_get(image, "layers")),
		       json_is_true(json_object_get(image, "ranged")) ? "65536" : "1");
	}
	return 0;
}

int image_remove(struct call *call)
{
	return call_parse(call, NO_OPTIONS) < 0 ? -1 : images_remove(call->operands, &call->err);
}
