/*
 * A proxy goes wherever a request tells it to, so each request gets the connection's own host
 * (RFC 9112, 3.2.2). We write every length ourselves, so that no body can pass for a request.
 */
#include "netfilter/gateway/plain.h"

#include <inttypes.h>

#include "base/text.h"

#define TOKEN ALPHANUMERIC "!#$%&'*+.^`|~-_"

static const char dropped[] =
	"host connection keep-alive upgrade te trailer max-forwards proxy-authorization proxy-connection";

struct plain *plain_new(const char *host, const char *login)
{
	struct plain *plain = calloc(1, sizeof(*plain));

	if (plain) {
		strings_add(&plain->host, host);
		strings_add(&plain->login, login);
	}
	return plain;
}

void plain_free(struct plain *plain)
{
	if (!plain)
		return;

	struct buffer *parts[] = { &plain->host, &plain->login, &plain->line, &plain->out };

	for_each_row(part, parts)
		buffer_free(*part);
	free(plain);
}

/* TRACE would bring the proxy's password back. */
static bool take_request(struct plain *plain, char *line)
{
	const char *method = strsep(&line, " "), *path = strsep(&line, " ");

	if (!line || !*method || !text_has_only(method, TOKEN) || *path != '/' ||
	    strchr(path, '\t') || text_find("CONNECT TRACE TRACK", method, " ", true) >= 0 ||
	    !text_lists("HTTP/1.0 HTTP/1.1", line, " "))
		return false;
	buffer_printf(&plain->out, "%s http://%s%s %s\r\nHost: %s\r\n%s", method, plain->host.data,
		      path, line, plain->host.data, plain->login.data);
	plain->state = PLAIN_FIELDS;
	plain->is_framed = plain->is_chunked = false;
	plain->allows_chunks = !strcmp(line, "HTTP/1.1");
	return true;
}

static bool take_field(struct plain *plain, char *line)
{
	const char *name = strsep(&line, ":"), *value = line ? line + strspn(line, " \t") : NULL;
	bool is_length = !strcasecmp(name, "content-length"),
	     is_coding = !strcasecmp(name, "transfer-encoding");

	if (!value || !*name || !text_has_only(name, TOKEN) ||
	    ((is_length || is_coding) && plain->is_framed))
		return false;
	plain->is_framed |= is_length || is_coding;
	plain->is_chunked |= is_coding;
	if (is_length && !text_to_count(value, strlen(value), INT64_MAX, &plain->left))
		return false;
	if (is_length)
		buffer_printf(&plain->out, "Content-Length: %" PRIu64 "\r\n", plain->left);
	else if (!strcasecmp(name, "connection") && !strcasecmp(value, "close"))
		buffer_printf(&plain->out, "Connection: close\r\n");
	else if (text_find(dropped, name, " ", true) < 0)
		buffer_printf(&plain->out, "%s: %s\r\n", name, is_coding ? "chunked" : value);
	return !is_coding || (plain->allows_chunks && !strcasecmp(value, "chunked"));
}

static bool take_chunk_size(struct plain *plain, const char *line)
{
	size_t digits = strspn(line, HEX_DIGITS "ABCDEF");

	if (!digits || digits > 15 || !strchr("; \t", line[digits]))
		return false;
	plain->left = strtoull(text_of("%.*s", (int)digits, line).text, NULL, 16);
	plain->state = plain->left ? PLAIN_BODY : PLAIN_TRAILER;
	buffer_printf(&plain->out, "%" PRIx64 "\r\n", plain->left);
	return true;
}

static bool take_line(struct plain *plain, char *line)
{
	if (plain->state == PLAIN_REQUEST)
		return !*line || take_request(plain, line);
	if (plain->state == PLAIN_CHUNK_SIZE)
		return take_chunk_size(plain, line);
	if (*line)
		return plain->state == PLAIN_FIELDS ? take_field(plain, line)
						    : plain->state == PLAIN_TRAILER;
	buffer_add(&plain->out, "\r\n", 2);
	plain->state = plain->state == PLAIN_TRAILER ? PLAIN_REQUEST
		       : plain->is_chunked           ? PLAIN_CHUNK_SIZE
		       : plain->left                 ? PLAIN_BODY
						     : PLAIN_REQUEST;
	return true;
}

static bool end_line(struct plain *plain)
{
	char *line = plain->line.data;
	size_t length = plain->line.size - 1;

	length -= length && line[length - 1] == '\r';
	line[length] = '\0';
	plain->line.size = 0;
	for (size_t i = 0; i < length; i++)
		if ((unsigned char)line[i] < ' ' && line[i] != '\t')
			return false;
	return take_line(plain, line);
}

bool plain_feed(struct plain *plain, const char *bytes, size_t size)
{
	if (plain->host.failed || plain->login.failed)
		return false;
	for (size_t taken; size; bytes += taken, size -= taken) {
		if (plain->state == PLAIN_BODY) {
			buffer_add(&plain->out, bytes, taken = MIN(size, plain->left));
			if (!(plain->left -= taken))
				plain->state = plain->is_chunked ? PLAIN_CHUNK_END : PLAIN_REQUEST;
			continue;
		}
		const char *end = memchr(bytes, '\n', size);

		buffer_add(&plain->line, bytes, taken = end ? (size_t)(end + 1 - bytes) : size);
		if (plain->line.failed || plain->line.size > PLAIN_MAX_LINE ||
		    (end && !end_line(plain)))
			return false;
	}
	return !plain->out.failed;
}
