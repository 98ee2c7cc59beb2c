/*
 * Reads the server name of a TLS hello (RFC 8446, 6066) or the host of an HTTP/1 request (RFC
 * 9112). Whatever a lenient server might take for one is treated as one, and must then be
 * unambiguous.
 */
#include "netfilter/gateway/inspect.h"

#include <ctype.h>
#include <strings.h>

enum {
	RECORD_CHANGE_CIPHER = 20,
	RECORD_ALERT,
	RECORD_HANDSHAKE,
	CLIENT_HELLO = 1,
	ODD_VERSIONS = 16,
	MAX_METHOD = 32
};

struct span {
	const unsigned char *at;
	size_t size;
};

static bool take(struct span *from, size_t size, struct span *part)
{
	if (size > from->size)
		return false;
	*part = (struct span){ from->at, size };
	*from = (struct span){ from->at + size, from->size - size };
	return true;
}

static bool take_number(struct span *from, size_t width, size_t *number)
{
	struct span digits;

	if (!take(from, width, &digits))
		return false;
	for (*number = 0; digits.size--;)
		*number = *number << 8 | *digits.at++;
	return true;
}

/* A length of this width, and then that many bytes. */
static bool take_vector(struct span *from, size_t width, struct span *part)
{
	size_t size;

	return take_number(from, width, &size) && take(from, size, part);
}

static bool read_server_name(struct span extension, struct host *host)
{
	struct span list, name;
	size_t type;

	*host = (struct host){ 0 };
	/* Some clients put an address here, though they should not. */
	return take_vector(&extension, 2, &list) && !extension.size &&
	       take_number(&list, 1, &type) && type == 0 && take_vector(&list, 2, &name) &&
	       !list.size &&
	       (address_parse((const char *)name.at, name.size, &host->address) ||
		hostname_parse((const char *)name.at, name.size, host->name));
}

static enum finding read_hello(struct span hello, struct host *host)
{
	enum finding finding = FOUND_NOTHING;
	struct span skipped, extensions = { 0 }, extension;
	size_t type;

	/* Version and random; session; ciphers; compression. */
	if (!take(&hello, 34, &skipped) || !take_vector(&hello, 1, &skipped) ||
	    !take_vector(&hello, 2, &skipped) || !take_vector(&hello, 1, &skipped) ||
	    (hello.size && !take_vector(&hello, 2, &extensions)) || hello.size)
		return FOUND_MALFORMED;
	while (extensions.size) {
		if (!take_number(&extensions, 2, &type) ||
		    !take_vector(&extensions, 2, &extension) ||
		    (type == 0 && (finding == FOUND_HOST || !read_server_name(extension, host))))
			return FOUND_MALFORMED;
		finding = type == 0 ? FOUND_HOST : finding;
	}
	return finding;
}

/* The hello may be split across any number of records. */
static enum finding inspect_tls(struct span input, struct host *host)
{
	unsigned char joined[INSPECT_MAX_BYTES];
	struct span header, fragment, hello;
	size_t size = 0;

	if (input.size > 5 && input.at[0] == RECORD_HANDSHAKE && (input.at[3] || input.at[4]) &&
	    input.at[5] != CLIENT_HELLO && input.at[5] != 0)
		return FOUND_NOTHING;
	while (take(&input, 3, &header) && take_vector(&input, 2, &fragment)) {
		if (header.at[0] != RECORD_HANDSHAKE || header.at[1] >= ODD_VERSIONS ||
		    !fragment.size)
			return FOUND_MALFORMED;
		memcpy(joined + size, fragment.at, fragment.size);
		size += fragment.size;

		struct span message = { joined + 1, size - 1 };

		if (joined[0] != CLIENT_HELLO)
			return FOUND_MALFORMED;
		if (take_vector(&message, 3, &hello))
			return read_hello(hello, host);
	}
	return FOUND_INCOMPLETE;
}

/*
 * Go's servers take other record versions too. But so starts any message with a length of 22 in
 * front, so this one must look like a hello, and is not held for long.
 */
static enum finding inspect_odd_record(struct span input, struct host *host)
{
	if (input.at[0] != RECORD_HANDSHAKE || input.at[1] >= ODD_VERSIONS ||
	    (input.size > 5 && (input.at[5] != CLIENT_HELLO || !(input.at[3] | input.at[4]))))
		return FOUND_NOTHING;

	enum finding finding = input.size > 5 ? inspect_tls(input, host) : FOUND_UNSURE;

	return finding == FOUND_INCOMPLETE ? FOUND_UNSURE : finding;
}

static struct span trim(struct span text)
{
	while (text.size && isspace(text.at[0]))
		text.at++, text.size--;
	while (text.size && isspace(text.at[text.size - 1]))
		text.size--;
	return text;
}

/* What comes before the first of these characters, or everything. */
static struct span before_any(struct span text, const char *stops)
{
	size_t size = 0;

	while (size < text.size && (!text.at[size] || !strchr(stops, text.at[size])))
		size++;
	return (struct span){ text.at, size };
}

static bool take_line(struct span *from, struct span *line)
{
	const unsigned char *end = memchr(from->at, '\n', from->size);

	if (!end || !take(from, (size_t)(end - from->at) + 1, line))
		return false;
	line->size -= line->size > 1 && end[-1] == '\r' ? 2 : 1;
	return true;
}

static bool skip_prefix(struct span *text, const char *prefix)
{
	struct span skipped;

	return text->size >= strlen(prefix) &&
	       !strncasecmp((const char *)text->at, prefix, strlen(prefix)) &&
	       take(text, strlen(prefix), &skipped);
}

/* A request may name its host twice, in its target and in Host, if both say the same. */
static enum finding note_host(struct span text, enum finding so_far, struct host *host)
{
	struct host named;
	uint16_t port;

	if (so_far == FOUND_MALFORMED ||
	    !host_parse((const char *)text.at, text.size, &named, &port) ||
	    (so_far == FOUND_HOST && memcmp(&named, host, sizeof(named)) != 0))
		return FOUND_MALFORMED;
	*host = named;
	return FOUND_HOST;
}

static enum finding read_target(struct span target, struct host *host)
{
	const unsigned char *scheme_end = memmem(target.at, target.size, "://", 3);
	struct span skipped;

	if (!target.size || target.at[0] == '/' || target.at[0] == '*')
		return FOUND_NOTHING;
	if (scheme_end)
		take(&target, (size_t)(scheme_end - target.at) + 3, &skipped);
	return note_host(before_any(target, "/? \t"), FOUND_NOTHING, host);
}

static enum finding read_fields(struct span input, enum finding finding, struct host *host)
{
	bool seen = false, last_was_host = false;

	for (struct span line; take_line(&input, &line);) {
		struct span value = trim(line);

		if (!line.size)
			return finding;
		/* Some servers end a line at a lone CR, and a folded line would extend the host. */
		if (memchr(line.at, '\r', line.size) || (last_was_host && isspace(line.at[0])))
			return FOUND_MALFORMED;
		last_was_host = skip_prefix(&value, "host") &&
				(value = trim(value), skip_prefix(&value, ":"));
		if (last_was_host && seen)
			return FOUND_MALFORMED;
		if (last_was_host && trim(value).size)
			finding = note_host(trim(value), finding, host);
		seen |= last_was_host;
	}
	return FOUND_INCOMPLETE;
}

static bool names_http(struct span line)
{
	for (struct span rest = line; rest.size; rest.at++, rest.size--)
		if (isspace(rest.at[0]) &&
		    skip_prefix(&(struct span){ rest.at + 1, rest.size - 1 }, "HTTP/"))
			return true;
	return false;
}

static enum finding read_bare_request(struct span line, size_t method_size, struct host *host)
{
	struct span method, target;

	if (!take(&line, method_size, &method) || !skip_prefix(&method, "GET") || method.size)
		return FOUND_NOTHING;
	target = before_any(trim(line), " \t\r");
	return memmem(target.at, target.size, "://", 3) ? read_target(target, host) : FOUND_NOTHING;
}

static enum finding inspect_http(struct span input, struct host *host)
{
	struct span method, line;

	while (input.size && isspace(input.at[0]))
		input.at++, input.size--;
	method = before_any(input, " \t\r\n\v\f");
	for (size_t i = 0; i < method.size; i++)
		if (!isgraph(method.at[i]) || strchr("\"(),/:;<=>?@[\\]{}", method.at[i]) ||
		    i >= MAX_METHOD)
			return FOUND_NOTHING;
	if (!take_line(&input, &line))
		return FOUND_UNSURE;
	/* HTTP/0.9 has no version and no fields, but its target can name a host. */
	if (!names_http(line))
		return read_bare_request(line, method.size, host);
	if (memchr(line.at, '\r', line.size))
		return FOUND_MALFORMED;
	take(&line, method.size, &method);
	return read_fields(input, read_target(trim(line), host), host);
}

enum finding inspect(const unsigned char *bytes, size_t size, struct host *host)
{
	struct span input = { bytes, size < INSPECT_MAX_BYTES ? size : INSPECT_MAX_BYTES };
	/* Some servers pass over an alert that comes ahead of the hello. */
	bool record = size && bytes[0] >= RECORD_CHANGE_CIPHER && bytes[0] <= RECORD_HANDSHAKE;
	enum finding finding = FOUND_UNSURE;

	if (!record)
		finding = inspect_http(input, host);
	else if (size > 1)
		finding =
			bytes[1] == 3 ? inspect_tls(input, host) : inspect_odd_record(input, host);
	return size >= INSPECT_MAX_BYTES && finding >= FOUND_INCOMPLETE ? FOUND_MALFORMED : finding;
}
