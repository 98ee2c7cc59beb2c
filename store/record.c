/* Turns a sandbox's record into JSON and back. */
#include "store/record.h"

#include "base/text.h"
#include "store/store.h"

const char *const record_state_names[] = { "running", "paused", "exited", "changes" };

bool record_is_id(const char *text)
{
	return strlen(text) == SANDBOX_ID_LENGTH && text_has_only(text, HEX_DIGITS);
}

int record_check_name(const char *name, struct sbx_error *err)
{
	if (strchr(".-", *name) || !text_has_only(name, ALPHANUMERIC "_.-") ||
	    strlen(name) > SANDBOX_MAX_NAME || record_is_id(name))
		return fail(
			err, EINVAL,
			"'%.100s' cannot be a name: use up to 64 letters, digits, _ . and -, and nothing that looks like an id",
			name);
	return 0;
}

json_t *record_describe(const struct record *record)
{
	bool kept = record->state == RECORD_KEPT;

	return json_pack("{ss so* so* so so so so* sf so sO* ss so*}", "id", record->id.text,
			 "foreground", record->foreground ? json_true() : NULL, "image",
			 kept ? NULL : json_of_text(record->image_name), "principal",
			 json_of_text(record->principal), "name", json_of_text(record->name),
			 "labels", record->labels ? json_incref(record->labels) : json_object(),
			 "pid", kept ? NULL : json_integer(record->pid), "created",
			 (double)record->created_ns / 1e9, "workspace",
			 json_of_text(record->workspace), "cgroups", record->cgroups, "state",
			 record_state_names[record->state], "status",
			 record->state == RECORD_EXITED ? json_integer(record->status) : NULL);
}

json_t *record_encode(const struct record *record, bool running)
{
	json_auto_t *object =
		running ? record_describe(record)
			: json_pack("{so* sI so* sO* sO* sO* so so sO?}", "reviewed",
				    record->reviewed ? json_true() : NULL, "began_ns",
				    record->began_ns, "inode",
				    record->inode ? json_integer(record->inode) : NULL, "folders",
				    record->dirs, "withheld", record->withheld, "touched",
				    record->touched, "name", json_of_text(record->name),
				    "principal", json_of_text(record->principal), "image",
				    record->image);

	json_object_del(object, "created");
	if (json_merge(object, "{sI so so*}", "created_ns", record->created_ns, "workspace",
		       store_encode(running || record->cow ? record->workspace : NULL),
		       "runtime_dir", running ? store_encode(record->runtime_dir) : NULL) < 0)
		return NULL;
	return json_incref(object);
}

/* Decodes it where it stands, so that the source holds the result. */
static const char *path_in(json_t *source, const char *name)
{
	json_t *text = json_object_get(source, name);
	auto_free char *path = store_decode(text);

	return path && json_string_set_nocheck(text, path) == 0 ? json_string_value(text) : NULL;
}

struct record record_decode(json_t *source, const char *id)
{
	json_t *image = json_object_get(source, "image");
	struct record record = {
		.created_ns = json_number_in(source, "created_ns"),
		.name = json_text_in(source, "name", NULL),
		.principal = json_text_in(source, "principal", NULL),
		.workspace = path_in(source, "workspace"),
		.began_ns = json_number_in(source, "began_ns"),
		.reviewed = json_is_true(json_object_get(source, "reviewed")),
		.inode = json_number_in(source, "inode"),
		.dirs = json_incref(json_object_get(source, "folders")),
		.withheld = json_incref(json_object_get(source, "withheld")),
		.touched = json_incref(json_object_get(source, "touched")),
		.image = json_is_object(image) ? json_incref(image) : NULL,
		.foreground = json_is_true(json_object_get(source, "foreground")),
		.pid = (int)json_number_in(source, "pid"),
		.status = (int)json_number_in(source, "status"),
		.image_name = json_string_value(image),
		.runtime_dir = path_in(source, "runtime_dir"),
		.labels = json_incref(json_object_get(source, "labels")),
		.cgroups = json_incref(json_object_get(source, "cgroups")),
		.source = source,
	};

	print_into(record.id.text, "%s", id);
	while (record.state < RECORD_KEPT &&
	       strcmp(record_state_names[record.state], json_text_in(source, "state", "")) != 0)
		record.state++;
	record.cow = record.state == RECORD_KEPT && record.workspace;
	return record;
}

void record_free(struct record *record)
{
	json_t *held[] = { record->dirs,   record->withheld, record->touched, record->image,
			   record->labels, record->cgroups,  record->source };

	for_each_row(value, held)
		json_decref(*value);
	*record = (struct record){ record->id };
}

void records_free(struct buffer *records)
{
	for_each_item(struct record, record, records)
		record_free(record);
	buffer_free(records);
}
