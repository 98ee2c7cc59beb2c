/* The grammar follows git's own config.c. The text may be hostile. */
#include "git/config.h"

#include <ctype.h>

#include "base/text.h"

enum { MAX_HEADER_BYTES = 4096 };

struct parser {
	const char *at;
	struct buffer section, value;
};

static bool is_blank(char letter)
{
	return letter == ' ' || letter == '\t' || letter == '\r';
}

/* CR LF is one character, and the end of the text is also the end of a line. */
static char take(struct parser *parser)
{
	parser->at += parser->at[0] == '\r' && parser->at[1] == '\n';
	return *parser->at ? *parser->at++ : '\n';
}

static void add_lower_case(struct buffer *out, const char *text, size_t size)
{
	for (size_t i = 0; i < size; i++)
		buffer_add(out, &(char){ (char)tolower((unsigned char)text[i]) }, 1);
}

static bool read_header(struct parser *parser)
{
	size_t length = strspn(parser->at, ALPHANUMERIC ".-");

	parser->section.size = 0;
	add_lower_case(&parser->section, parser->at, length);
	parser->at += length;
	if (is_blank(*parser->at)) {
		parser->at += strspn(parser->at, " \t\r");
		if (take(parser) != '"')
			return false;
		buffer_add(&parser->section, ".", 1);
		for (char letter; (letter = take(parser)) != '"';) {
			if (letter == '\n' || (letter == '\\' && (letter = take(parser)) == '\n'))
				return false;
			buffer_add(&parser->section, &letter, 1);
		}
	}
	return parser->section.size && parser->section.size < MAX_HEADER_BYTES &&
	       take(parser) == ']';
}

static bool read_value(struct parser *parser)
{
	static const char escapes[] = "tbn\\\"", escaped[] = "\t\b\n\\\"";
	struct buffer *value = &parser->value;
	bool quoted = false;
	size_t kept = value->size = 0; /* without the blanks at its end */

	for (char letter; (letter = take(parser)) != '\n';) {
		if (!quoted && (letter == '#' || letter == ';')) {
			parser->at = strchrnul(parser->at, '\n');
			continue;
		}
		if (!quoted && is_blank(letter)) {
			buffer_add(value, &letter, value->size != 0);
			continue;
		}
		if (letter == '"')
			quoted = !quoted;
		else if (letter != '\\')
			buffer_add(value, &letter, 1);
		else if (strchr(escapes, letter = take(parser)))
			buffer_add(value, &escaped[strchr(escapes, letter) - escapes], 1);
		else if (letter != '\n')
			return false;
		kept = value->size;
	}
	value->size = kept;
	return !quoted;
}

static bool read_setting(struct arena *arena, struct parser *parser,
			 struct gitconfig_setting *setting)
{
	size_t length = strspn(parser->at, ALPHANUMERIC "-"), section = parser->section.size;

	if (!isalpha((unsigned char)*parser->at) || !section)
		return false;
	buffer_add(&parser->section, ".", 1);
	add_lower_case(&parser->section, parser->at, length);
	setting->key = arena_copy(arena, parser->section.data, parser->section.size);
	parser->section.size = section;
	parser->at += length + strspn(parser->at + length, " \t");

	char next = take(parser);

	if (next != '=' || !read_value(parser))
		return next == '\n';
	setting->value =
		arena_copy(arena, parser->value.size ? parser->value.data : "", parser->value.size);
	return true;
}

struct gitconfig gitconfig_parse(struct arena *arena, struct buffer text)
{
	struct gitconfig config = { text.data ? text.data : "" };
	const char *start = config.text, *marked = text_after(start, "\xef\xbb\xbf");
	struct parser parser = { marked ? marked : start };
	struct gitconfig_setting place = { 0 };

	while (!config.malformed && *parser.at) {
		struct gitconfig_setting setting = place;

		setting.begin = (size_t)(parser.at - start);
		parser.at += strspn(parser.at, " \t\r");
		if (!*parser.at || strchr("#;\n", *parser.at)) {
			parser.at = strchrnul(parser.at, '\n');
			take(&parser);
		} else if (*parser.at == '[') {
			parser.at++;
			config.malformed = !read_header(&parser);
			place.header = setting.begin;
			place.header_end = (size_t)(parser.at - start) + (*parser.at == '\n');
		} else if (!(config.malformed = !read_setting(arena, &parser, &setting))) {
			setting.end = (size_t)(parser.at - start);
			*arena_push(arena, config.settings, config.count) = setting;
		}
	}
	config.malformed |= (size_t)(parser.at - start) != text.size || parser.section.failed ||
			    parser.value.failed;
	buffer_free(&parser.section);
	buffer_free(&parser.value);
	return config;
}

const char *gitconfig_get(const struct gitconfig *config, const char *key)
{
	const char *value = NULL;

	for_each_setting(setting, config)
		if (!strcmp(setting->key, key))
			value = setting->value ? setting->value : "true";
	return value;
}

bool gitconfig_is_true(const char *value)
{
	return value && *value && text_find("false no off 0", value, " ", true) < 0;
}

json_t *gitconfig_map(const struct gitconfig *config)
{
	json_t *map = json_object();

	for_each_setting(setting, config) {
		if (!json_object_get(map, setting->key))
			json_object_set_new_nocheck(map, setting->key, json_array());
		json_array_append_new(json_object_get(map, setting->key),
				      setting->value ? json_string_nocheck(setting->value)
						     : json_null());
	}
	return map;
}

static size_t header_length(const char *key)
{
	return (size_t)(strrchr(key, '.') - key);
}

static void print_escaped(struct buffer *out, const char *text, size_t size)
{
	for (const char *at = text; at < text + size; at++) {
		buffer_add(out, "\\", strchr("\"\\\n", *at) != NULL);
		buffer_add(out, *at == '\n' ? "n" : at, 1);
	}
}

void gitconfig_print(struct buffer *out, const char *previous, const char *key, const char *value)
{
	size_t header = header_length(key), section = strcspn(key, ".");

	buffer_add(out, "\n", out->size && out->data[out->size - 1] != '\n');
	if (!previous || header_length(previous) != header || memcmp(previous, key, header) != 0) {
		buffer_printf(out, "[%.*s%s", (int)section, key, section < header ? " \"" : "");
		print_escaped(out, key + section + 1, section < header ? header - section - 1 : 0);
		buffer_printf(out, "%s]\n", section < header ? "\"" : "");
	}
	buffer_printf(out, "\t%s", key + header + 1);
	if (value) {
		const char *quote = strpbrk(value, " \t\r\v\f#;") ? "\"" : "";

		buffer_printf(out, " = %s", quote);
		print_escaped(out, value, strlen(value));
		buffer_printf(out, "%s", quote);
	}
	buffer_add(out, "\n", 1);
}

/* Prints what is left to print of a key. Returns the last key that was printed. */
static const char *print_pending(struct buffer *out, const char *previous, const char *key,
				 json_t *pending)
{
	for_each_json(value, json_object_get(pending, key)) {
		gitconfig_print(out, previous, key, json_string_value(value));
		previous = key;
	}
	json_object_del(pending, key);
	return previous;
}

/* The keys that the config lacks, in an array for each section. */
static json_t *group_new_keys(const struct gitconfig *config, json_t *edits)
{
	json_auto_t *present = gitconfig_map(config);
	json_t *groups = json_object(), *values;
	const char *key;

	json_object_foreach(edits, key, values) {
		if (json_object_get(present, key))
			continue;
		if (!json_object_getn(groups, key, header_length(key)))
			json_object_setn_new_nocheck(groups, key, header_length(key), json_array());
		json_array_append_new(json_object_getn(groups, key, header_length(key)),
				      json_string_nocheck(key));
	}
	return groups;
}

static void print_group(struct buffer *out, const char *previous, json_t *group, json_t *pending)
{
	for_each_json(key, group)
		previous = print_pending(out, previous, json_string_value(key), pending);
}

/* Takes the header out of a section that has lost all its settings, and has no comment. */
static void drop_empty_section(struct buffer *out, size_t start, size_t header_size)
{
	if (!out->failed && out->size == start + header_size)
		out->data[out->size = start] = '\0';
}

void gitconfig_edit(const struct gitconfig *config, const json_t *edits, struct buffer *out)
{
	json_auto_t *pending = json_copy((json_t *)edits),
		    *groups = group_new_keys(config, pending);
	size_t done = 0, section_start = 0;
	const char *header;
	json_t *group;

	buffer_reserve(out, 1);
	for_each_setting(setting, config) {
		bool last = setting + 1 == config->settings + config->count ||
			    setting[1].header != setting->header;
		bool edited = json_object_get(edits, setting->key);
		size_t kept = edited ? setting->begin : setting->end;

		if (setting->header >= done)
			section_start = out->size + setting->header - done;
		buffer_add(out, config->text + done, kept - done);
		done = setting->end;
		print_pending(out, setting->key, setting->key, pending);
		if (!last)
			continue;
		print_group(out, setting->key,
			    json_object_getn(groups, setting->key, header_length(setting->key)),
			    pending);
		if (edited)
			drop_empty_section(out, section_start,
					   setting->header_end - setting->header);
	}
	buffer_printf(out, "%s", config->text + done);
	json_object_foreach(groups, header, group)
		print_group(out, NULL, group, pending);
}
