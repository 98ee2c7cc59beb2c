/* Recognizes credentials in the text of settings. Pure functions. */
#pragma once

#include "base/buffer.h"

/* Appends a text, without the credentials of any URL in it. An ssh URL keeps its user's name. */
void redact_urls(const char *text, struct buffer *out);

/* Whether it holds something that marks a token, such as a well-known prefix. */
bool redact_has_token(const char *text);

/* Whether a setting or an environment variable of this name holds a credential. */
bool redact_is_secret_name(const char *name, size_t length);

struct redaction {
	struct buffer text;
	bool found; /* a credential was taken out */
};

/*
 * For the formats that have a setting on each line: INI, TOML, YAML and NAME=VALUE. Comments go
 * too, and so do the settings whose names match `dropped`.
 */
void redact_lines(const char *text, const char *dropped, struct redaction *out);

/* The same for XML, and its elements. */
void redact_xml(const char *text, const char *dropped, struct redaction *out);
