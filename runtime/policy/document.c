/* libyaml, with limits: left alone it takes quadratic time over deep nesting and many anchors. */
#include "runtime/policy/document.h"

enum { MAX_DEPTH = 16, MAX_ANCHORS = 256, MAX_SPENT = 32 << 20, NODE_COST = 32 };

static int blame_line(const struct document *document, size_t line, struct sbx_error *err)
{
	return document->name ? fail_in(err, "%s:%zu", document->name, line + 1) : -1;
}

int document_blame(const struct document *document, const yaml_node_t *node, struct sbx_error *err)
{
	return blame_line(document, node->start_mark.line, err);
}

/* The first byte of the character at a mark, which counts characters after any byte order mark. */
static char character_at(const char *text, yaml_mark_t mark)
{
	text += strncmp(text, "\xef\xbb\xbf", 3) ? 0 : 3;
	while (*text && ((*text & 0xc0) == 0x80 || mark.index-- > 0))
		text++;
	return *text;
}

static int report(const struct document *document, const yaml_parser_t *parser, const char *text,
		  struct sbx_error *err)
{
	size_t line = parser->problem_mark.line;

	if (parser->error == YAML_MEMORY_ERROR)
		return fail_memory(err);
	error_set(err, EINVAL, "broken YAML: %s%s%s", parser->problem, parser->context ? " " : "",
		  parser->context ? parser->context : "");
	if (parser->error == YAML_READER_ERROR) {
		error_advise(err, "save the file as UTF-8");
		for (size_t at = 0; at < parser->problem_offset; at++)
			line += text[at] == '\n';
	} else if (parser->context && character_at(text, parser->context_mark) == '*') {
		error_advise(err, "put quotes round a value that starts with *");
	} else if (strstr(text, "\xc2\xa0")) {
		error_advise(
			err,
			"the text holds a no-break space, as from a web page; use a plain one");
	} else if (strstr(text, "```")) {
		error_advise(err, "remove the lines of ``` that are Markdown's");
	} else if (character_at(text, parser->problem_mark) == '\t') {
		error_advise(err, "indent with spaces, not tabs");
	}
	return blame_line(document, line, err);
}

struct tally {
	int depth, anchors, documents;
};

static const char *count_event(const yaml_event_t *event, struct tally *tally)
{
	if (event->type == YAML_SEQUENCE_START_EVENT || event->type == YAML_MAPPING_START_EVENT) {
		tally->depth++;
		tally->anchors += event->data.mapping_start.anchor != NULL;
	}
	tally->depth -=
		event->type == YAML_SEQUENCE_END_EVENT || event->type == YAML_MAPPING_END_EVENT;
	tally->anchors += event->type == YAML_SCALAR_EVENT && event->data.scalar.anchor;
	tally->documents += event->type == YAML_DOCUMENT_START_EVENT;
	if (tally->depth > MAX_DEPTH)
		return "nested more than 16 deep";
	if (tally->anchors > MAX_ANCHORS)
		return "more than 256 anchors";
	/* A closing "---" opens a second document, but an empty one. */
	if (tally->documents > 1 &&
	    (tally->depth || (event->type == YAML_SCALAR_EVENT && event->data.scalar.length)))
		return "a second YAML document; use `profiles` for more than one policy";
	return NULL;
}

static int check_limits(const struct document *document, const char *text, size_t size,
			struct sbx_error *err)
{
	CLEANUP(yaml_parser_delete) yaml_parser_t parser;
	struct tally tally = { 0 };

	if (!yaml_parser_initialize(&parser))
		return fail_memory(err);
	yaml_parser_set_input_string(&parser, (const unsigned char *)text, size);
	for (;;) {
		CLEANUP(yaml_event_delete) yaml_event_t event;

		if (!yaml_parser_parse(&parser, &event))
			return report(document, &parser, text, err);
		if (event.type == YAML_STREAM_END_EVENT)
			return 0;

		const char *problem = count_event(&event, &tally);

		if (problem) {
			error_set(err, EINVAL, "%s", problem);
			return blame_line(document, event.start_mark.line, err);
		}
	}
}

int document_parse(struct document *document, const char *text, size_t size, struct sbx_error *err)
{
	CLEANUP(yaml_parser_delete) yaml_parser_t parser;

	if (!yaml_parser_initialize(&parser))
		return fail_memory(err);
	if (check_limits(document, text, size, err) < 0)
		return -1;
	yaml_parser_set_input_string(&parser, (const unsigned char *)text, size);
	document->loaded = yaml_parser_load(&parser, &document->yaml);
	return document->loaded ? 0 : report(document, &parser, text, err);
}

void document_free(struct document *document)
{
	if (document->loaded)
		yaml_document_delete(&document->yaml);
}

bool node_is_null(const yaml_node_t *node)
{
	if (!node || node->type != YAML_SCALAR_NODE)
		return !node;

	const char *text = (const char *)node->data.scalar.value;

	return node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
	       (!*text || !strcmp(text, "~") || !strcasecmp(text, "null"));
}

static int spend(struct document *document, size_t cost, struct sbx_error *err)
{
	document->spent += cost;
	if (document->spent > MAX_SPENT)
		return fail(err, E2BIG, "its aliases, merges and `extends` expand too far");
	return 0;
}

const char *document_text(struct document *document, const yaml_node_t *node, struct sbx_error *err)
{
	if (node->type != YAML_SCALAR_NODE)
		return fail_null(fail(err, EINVAL, "expected a single value, not a %s",
				      node->type == YAML_SEQUENCE_NODE ? "list" : "mapping"));
	const char *text = (const char *)node->data.scalar.value;

	if (spend(document, NODE_COST + node->data.scalar.length, err) < 0)
		return NULL;
	if (strlen(text) == node->data.scalar.length)
		return text;
	return fail_null(fail(err, EINVAL, "the text holds a NUL"));
}

const yaml_node_t *document_item(struct document *document, const yaml_node_t *node, size_t index)
{
	if (node->type != YAML_SEQUENCE_NODE)
		return index ? NULL : node;

	const yaml_node_item_t *first = node->data.sequence.items.start;

	if (index >= (size_t)(node->data.sequence.items.top - first))
		return NULL;
	return yaml_document_get_node(&document->yaml, first[index]);
}

/* A pair with the number of the mapping that it came from: the lowest number wins. */
struct ranked {
	struct pair pair;
	size_t mapping;
};

static int gather(struct document *document, const yaml_node_t *mapping, struct buffer *all,
		  int depth, struct sbx_error *err)
{
	const yaml_node_t *merge = NULL, *item;
	size_t rank = all->size;

	if (mapping->type != YAML_MAPPING_NODE || depth > MAX_DEPTH)
		return fail_at(document, mapping, err, EINVAL, "%s",
			       depth > MAX_DEPTH ? "merges go more than 16 deep"
						 : "expected keys with values, as in `key: value`");
	if (spend(document, NODE_COST, err) < 0)
		return document_blame(document, mapping, err);
	for (const yaml_node_pair_t *at = mapping->data.mapping.pairs.start;
	     at < mapping->data.mapping.pairs.top; at++) {
		struct ranked next = { .mapping = rank };

		next.pair.key = yaml_document_get_node(&document->yaml, at->key);
		next.pair.value = yaml_document_get_node(&document->yaml, at->value);
		if (!(next.pair.name = document_text(document, next.pair.key, err)))
			return document_blame(document, next.pair.key, err);
		if (!strcmp(next.pair.name, "<<"))
			merge = next.pair.value;
		buffer_push(all, next);
	}
	for (size_t i = 0; merge && (item = document_item(document, merge, i)); i++)
		if (gather(document, item, all, depth + 1, err) < 0)
			return -1;
	return all->failed ? fail_memory(err) : 0;
}

static int compare_places(const void *left, const void *right)
{
	const struct pair *a = left, *b = right;

	return COMPARE(a->key, b->key);
}

static int compare_ranked(const void *left, const void *right)
{
	const struct ranked *a = left, *b = right;
	int order = strcmp(a->pair.name, b->pair.name);

	if (!order)
		order = COMPARE(a->mapping, b->mapping);
	return order ? order : compare_places(&a->pair, &b->pair);
}

int document_pairs(struct document *document, const yaml_node_t *mapping, struct buffer *pairs,
		   struct sbx_error *err)
{
	auto_buffer all = { 0 };

	if (node_is_null(mapping))
		return 0;
	if (gather(document, mapping, &all, 0, err) < 0)
		return -1;

	struct ranked *sorted = (void *)all.data;
	size_t count = all.size / sizeof(*sorted);

	buffer_sort(&all, sizeof(*sorted), compare_ranked);
	for (size_t i = 0; i < count; i++) {
		bool again = i > 0 && !strcmp(sorted[i].pair.name, sorted[i - 1].pair.name);

		if (again && sorted[i].mapping == sorted[i - 1].mapping)
			return fail_at(document, sorted[i].pair.key, err, EINVAL,
				       "the key '%.200s' is repeated", sorted[i].pair.name);
		if (!again && strcmp(sorted[i].pair.name, "<<") != 0)
			buffer_add(pairs, &sorted[i].pair, sizeof(struct pair));
	}
	buffer_sort(pairs, sizeof(struct pair), compare_places);
	return pairs->failed ? fail_memory(err) : 0;
}
