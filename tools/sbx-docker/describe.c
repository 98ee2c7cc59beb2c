/* The verbs that describe containers and images, in Docker's shapes. */
#include "tools/sbx-docker/verbs.h"

#include "base/text.h"
#include "tools/sbx-docker/flags.h"

static const json_t *value_at(const json_t *value, const char *path, size_t size)
{
	for (const char *end = path + size; value && path < end; path++) {
		const char *dot = memchr(path, '.', (size_t)(end - path));
		size_t length = (size_t)((dot ? dot : end) - path);

		value = json_object_getn(value, path, length);
		path += length;
	}
	return value;
}

/* Of Go's templates, those that callers use: {{.A.B}} and {{json .A.B}}. */
static int print_template(const char *template, const json_t *object, struct sbx_error *err)
{
	auto_buffer line = { 0 };

	template = strcmp(template, "json") ? template : "{{json .}}";
	for (const char *open, *close; (open = strstr(template, "{{")); template = close + 2) {
		const char *path = open + 2 + strspn(open + 2, " "),
			   *quoted = text_after(path, "json ");

		path = quoted ? quoted : path;
		close = strstr(open, "}}");

		size_t size = strcspn(path, " }");
		const json_t *value =
			close && *path == '.' && path + size + strspn(path + size, " ") == close
				? value_at(object, path + 1, size - 1)
				: NULL;
		auto_free char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT);

		if (!close || !text)
			return fail(err, ENOTSUP,
				    "sbx-docker cannot honour the template at '%.60s'", open);
		buffer_printf(&line, "%.*s%s", (int)(open - template), template,
			      json_is_string(value) && !quoted ? json_string_value(value) : text);
	}
	printf("%s%s\n", line.data ? line.data : "", template);
	return 0;
}

static const char *image_id(const json_t *image)
{
	const json_t *layers = json_object_get(image, "layers");
	const char *top = json_string_value(json_array_get(layers, json_array_size(layers) - 1));

	return top ? top : "";
}

static json_t *describe_image(const json_t *image)
{
	return json_pack("{so s[s] ss s{sO? sO? sO? sO?}}", "Id",
			 json_sprintf("sha256:%.64s", image_id(image)), "RepoTags",
			 json_text_in(image, "name", ""), "Os", "linux", "Config", "Env",
			 json_object_get(image, "env"), "WorkingDir",
			 json_object_get(image, "folder"), "Entrypoint",
			 json_object_get(image, "entrypoint"), "Cmd",
			 json_object_get(image, "command"));
}

static json_t *describe_container(struct call *call, const char *id)
{
	return call_find(call, id) < 0 ? NULL
				       : call_json(call, sbx_container_inspect, call->sandbox);
}

int docker_inspect(struct call *call)
{
	const char *template = NULL;
	json_auto_t *all = json_array();
	int status = 0;

	if (call_parse(call,
		       { "format", 'f', "TEMPLATE", "such as {{.State.Running}}", &template }) < 0)
		return -1;
	for (char **name = call->operands; *name; name++) {
		json_t *container = describe_container(call, *name);
		json_auto_t *image = container ? NULL : call_json(call, sbx_image_inspect, *name);
		json_auto_t *facts = image ? describe_image(image) : container;

		if (!facts)
			status = fprintf(stderr, "Error: No such object: %s\n", *name) != 0;
		else if (template && print_template(template, facts, &call->err) < 0)
			return -1;
		json_array_append(all, facts);
	}
	return !template && print_json(json_incref(all), true) < 0 ? -1 : status;
}

int docker_port(struct call *call)
{
	json_auto_t *facts = call_parse(call, NO_OPTIONS) < 0
				     ? NULL
				     : describe_container(call, call->operands[0]);
	const char *wanted = facts ? call->operands[1] : NULL, *port;
	json_t *bindings;

	json_object_foreach(json_object_get(json_object_get(facts, "NetworkSettings"), "Ports"),
			    port, bindings)
		if (!wanted)
			printf("%s -> 127.0.0.1:%s\n", port,
			       json_text_in(json_array_get(bindings, 0), "HostPort", ""));
		else if (strtol(wanted, NULL, 10) == strtol(port, NULL, 10))
			return printf("127.0.0.1:%s\n", json_text_in(json_array_get(bindings, 0),
								     "HostPort", "")) < 0;
	return !facts   ? -1
	       : wanted ? fail(&call->err, ENOENT, "no public port '%s' is published", wanted)
			: 0;
}

/* Here alone, Docker reads \t and \n in a template, and makes columns after the word "table". */
static int read_list_template(const char *text, struct buffer *template, struct sbx_error *err)
{
	if (text_after(text, "table"))
		return docker_refuse(err, "--format", text, "it makes no tables from a template");
	for (; *text; text++)
		if (*text == '\\' && (text[1] == 't' || text[1] == 'n'))
			buffer_add(template, *++text == 't' ? "\t" : "\n", 1);
		else
			buffer_add(template, text, 1);
	return template->failed ? fail_memory(err) : 0;
}

int docker_list(struct call *call)
{
	const char *all = NULL, *quiet = NULL, *format = "";
	auto_free const char **filters = NULL;
	auto_buffer template = { 0 };

	if (call_parse(call, { "all", 'a', NULL, "stopped ones too", &all },
		       { "quiet", 'q', NULL, "ids alone", &quiet },
		       { "filter", 'f', "KEY=VALUE", "by name or label", .values = &filters },
		       { "format", 0, "TEMPLATE", "of .ID, .Image, .Names, .State and .Status",
			 &format }) < 0 ||
	    read_list_template(quiet ? "{{.ID}}" : format, &template, &call->err) < 0)
		return -1;
	for_each_word(filter, filters)
		if (!text_after(*filter, "label=") && !text_after(*filter, "name="))
			return docker_refuse(&call->err, "--filter", *filter,
					     "it knows name and label");

	json_auto_t *rows = call_json(call, sbx_container_list, filters, all);

	if (rows && !template.size)
		printf("%-15s%-31s%-15s%s\n", "CONTAINER ID", "IMAGE", "STATUS", "NAMES");
	for_each_json(row, rows)
		if (!template.size)
			printf("%s   %-30s %-14s %s\n", json_text_in(row, "ID", ""),
			       json_text_in(row, "Image", ""), json_text_in(row, "Status", ""),
			       json_text_in(row, "Names", ""));
		else if (print_template(template.data, row, &call->err) < 0)
			return -1;
	return rows ? 0 : -1;
}

static void print_image(const json_t *image, bool quiet)
{
	const char *name = json_text_in(image, "name", ""), *colon = strrchr(name, ':');
	int length = colon && !strchr(colon, '/') ? (int)(colon - name) : (int)strlen(name);

	if (!quiet)
		printf("%-40.*s %-16s ", length, name, name[length] ? name + length + 1 : "latest");
	printf("%.12s\n", image_id(image));
}

int docker_images(struct call *call)
{
	const char *quiet = NULL;

	if (call_parse(call, { "quiet", 'q', NULL, "ids alone", &quiet }) < 0)
		return -1;

	const char *wanted = call->operands[0];
	json_auto_t *named = wanted ? call_json(call, sbx_image_inspect, wanted) : NULL;
	json_auto_t *all = named ? NULL : call_json(call, sbx_image_list);

	if (!named && !all)
		return -1;
	if (!quiet)
		printf("%-41s%-17s%s\n", "REPOSITORY", "TAG", "IMAGE ID");
	if (named)
		print_image(named, quiet);
	/* Always there, so that no caller tries to pull it. */
	if (wanted && !strcmp(wanted, SBX_HOST_IMAGE))
		puts(quiet ? "000000000000" : SBX_HOST_IMAGE);
	for_each_json(image, all)
		if (!wanted || (text_after(json_text_in(image, "name", ""), wanted) &&
				*text_after(json_text_in(image, "name", ""), wanted) == ':'))
			print_image(image, quiet);
	return 0;
}

int docker_pull(struct call *call)
{
	const char *quiet = NULL, *platform = NULL;

	if (call_parse(call, { "quiet", 'q', NULL, "print its name alone", &quiet },
		       { "platform", 0, "PLATFORM", "must be this machine's", &platform }) < 0 ||
	    docker_check_platform(platform, &call->err) < 0 ||
	    (strcmp(call->operands[0], SBX_HOST_IMAGE) != 0 &&
	     sbx_image_pull(call->operands[0], &call->err) < 0))
		return -1;
	if (!quiet)
		printf("Status: Downloaded newer image for %s\n", call->operands[0]);
	return puts(call->operands[0]) < 0;
}

int docker_remove_image(struct call *call)
{
	const char *force = NULL;

	if (call_parse(call, { "force", 'f', NULL, "a missing one is no error", &force }) < 0)
		return -1;
	for (char **name = call->operands; *name; name++)
		if (sbx_image_remove(*name, &call->err) == 0)
			printf("Untagged: %s\n", *name);
		else if (call->err.code != ENOENT || !force)
			return call->err.code == ENOENT
				       ? fail(&call->err, ENOENT, "No such image: %s", *name)
				       : -1;
	return 0;
}

int docker_version(struct call *call)
{
	const char *template =
		"Client:\n Version: {{.Client.Version}} (sbx-docker)\n\nServer:\n Version: {{.Server.Version}} (sbx)";
	json_auto_t *facts =
		json_pack("{s{ss ss} s{ss ss}}", "Client", "Version", sbx_version(), "Os", "linux",
			  "Server", "Version", sbx_version(), "Os", "linux");

	if (call_parse(call,
		       { "format", 'f', "TEMPLATE", "such as {{.Server.Version}}", &template }) < 0)
		return -1;
	return print_template(template, facts, &call->err);
}
