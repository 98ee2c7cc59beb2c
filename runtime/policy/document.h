/* A YAML document within stated limits, and ways to walk it that keep to them. */
#pragma once

#include <yaml.h>

#include "base/buffer.h"

enum { DOCUMENT_MAX_BYTES = 1 << 20 };

struct document {
	const char *name; /* for messages; NULL for text from a flag, which has no lines */
	yaml_document_t yaml;
	bool loaded;
	size_t spent; /* on walking: aliases can make a small file take any amount */
};

int document_parse(struct document *document, const char *text, size_t size, struct sbx_error *err);
void document_free(struct document *document);

#define auto_document CLEANUP(document_free) struct document

/* Puts the node's place in front of an error. Always -1. */
int document_blame(const struct document *document, const yaml_node_t *node, struct sbx_error *err);

#define fail_at(document, node, err, ...) \
	(error_set(err, __VA_ARGS__), document_blame(document, node, err))

/* True for nothing at all, `~` and `null`. */
bool node_is_null(const yaml_node_t *node);

/* A scalar's text; or NULL, with an error that says what is there in its place. */
const char *document_text(struct document *document, const yaml_node_t *node,
			  struct sbx_error *err);

struct pair {
	const char *name;
	const yaml_node_t *key, *value;
};

/* Fills a buffer with a mapping's pairs, those merged by `<<` included. Refuses a repeated key. */
int document_pairs(struct document *document, const yaml_node_t *mapping, struct buffer *pairs,
		   struct sbx_error *err);

/* The item of a sequence at an index, or NULL past the end. Anything else is its own only item. */
const yaml_node_t *document_item(struct document *document, const yaml_node_t *node, size_t index);
