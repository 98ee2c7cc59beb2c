/* One reader serves every tool's settings, since it needs only to find names and their values. */
#include "base/redact.h"

#include <ctype.h>

#include "base/text.h"

#define NAME ALPHANUMERIC "_-"
#define BLANKS " \t\r"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static const char secret_names[] =
	"*token *password *passwd *passphrase *pass *secret *auth *authident *authorization *key "
	"*keyfile *username *credentials *credential-provider *credential-providers *client-cert "
	"*client_cert *_pat";

static const char *const token_marks[] = { "authorization:", "bearer ",     "private-token",
					   "password=",      "token=",      "ghp_",
					   "gho_",           "ghs_",        "ghu_",
					   "glpat-",         "github_pat_", "sshpass" };

/* The values in the comments of the settings.xml that comes with Maven. */
static const char samples[] = "proxyuser<|proxypass<|repouser<|repopwd<|/path/to/private/key<|"
			      "optional; leave empty if not used.<";

void redact_urls(const char *text, struct buffer *out)
{
	const char *start = text;

	buffer_reserve(out, 1);
	for (const char *host; (host = strstr(text, "://")); text = host) {
		bool is_ssh = host - start >= 3 && !strncmp(host - 3, "ssh", 3);

		host += 3;
		buffer_add(out, text, (size_t)(host - text));

		const char *at = memrchr(host, '@', strcspn(host, "/ \t\n"));

		if (at && is_ssh)
			buffer_printf(out, "%.*s@", (int)strcspn(host, ":@"), host);
		host = at ? at + 1 : host;
	}
	buffer_add(out, text, strlen(text));
}

static char *lower(char *text)
{
	for (char *letter = text; letter && *letter; letter++)
		*letter = (char)tolower((unsigned char)*letter);
	return text;
}

bool redact_has_token(const char *text)
{
	auto_free char *folded = lower(strdup(text));

	for_each_row(mark, token_marks)
		if (!folded || strstr(folded, *mark))
			return true;
	return false;
}

static bool name_matches(const char *patterns, const char *name, size_t length)
{
	char folded[64];
	size_t kept = MIN(length, sizeof(folded) - 1);

	*(char *)mempcpy(folded, name + length - kept, kept) = '\0';
	return length && text_matches(patterns, lower(folded));
}

bool redact_is_secret_name(const char *name, size_t length)
{
	return name_matches(secret_names, name, length);
}

/* Whether the word that ends before `end`, but for quotes and blanks, matches. */
static bool follows_name(const char *line, const char *end, const char *patterns)
{
	while (end > line && strchr(BLANKS "\"'", end[-1]))
		end--;

	const char *name = end;

	while (name > line && strchr(NAME, name[-1]))
		name--;
	return name_matches(patterns, name, (size_t)(end - name));
}

/* Where the name of a line's setting ends: at `=`, at YAML's colon, or else at Yarn's space. */
static const char *find_separator(const char *line)
{
	for (const char *at = line; *at; at++)
		if (*at == '=' || (*at == ':' && strchr(BLANKS, at[1])))
			return at;
	return line + strcspn(line, BLANKS);
}

/* Takes the credentials out of a value: its URLs, their queries, and the tables within it. */
static void add_value(const char *value, struct redaction *out)
{
	auto_buffer bare = { 0 };

	redact_urls(value, &bare);
	out->text.failed |= bare.failed;
	out->found |= bare.size != strlen(value);
	for (const char *at = bare.data; at && *at;) {
		/* Anaconda's tokens lie at the start of a URL's path. */
		size_t token = text_after(at, "/t/") ? strcspn(at + 3, "/" BLANKS) : 0;

		if (token >= 16) {
			out->found = true;
			at += 3 + token;
			continue;
		}
		buffer_add(&out->text, at++, 1);
		if ((at[-1] != '=' && (at[-1] != ':' || !strchr(" \"", *at))) ||
		    !follows_name(bare.data, at - 1, secret_names))
			continue;

		const char *start = at + strspn(at, BLANKS);
		bool is_quoted = *start == '"' || *start == '\'';

		out->found = true;
		at = is_quoted ? strchrnul(start + 1, *start)
			       : start + strcspn(start, "&,}<\"' \r");
		at += is_quoted && *at;
		buffer_printf(&out->text, "%s", is_quoted ? " \"\"" : "");
	}
}

/* What a line that is left out takes with it. */
struct skipping {
	size_t indent;      /* the lines that are indented further; or SIZE_MAX */
	const char *closer; /* or those up to one that holds this */
	bool section;       /* or those up to the next section */
};

static const char *find_closer(const char *value)
{
	const char *quotes = strstr(value, "\"\"\"");

	if (quotes)
		return strstr(quotes + 3, "\"\"\"") ? NULL : "\"\"\"";
	value += strspn(value, "=" BLANKS);
	return *value == '[' && !strchr(value, ']') ? "]" : NULL;
}

static bool is_skipped(struct skipping *skipping, const char *line, size_t indent)
{
	if (skipping->closer) {
		skipping->closer = strstr(line, skipping->closer) ? NULL : skipping->closer;
		return true;
	}
	if (line[indent] == '[')
		skipping->section = text_matches("[env]* [env.*", line + indent);
	if (indent <= skipping->indent)
		skipping->indent = SIZE_MAX;
	return skipping->section || skipping->indent != SIZE_MAX;
}

static void take_line(char *line, const char *dropped, struct skipping *skipping,
		      struct redaction *out)
{
	size_t indent = strspn(line, BLANKS), size = out->text.size;
	const char *words = line + indent + strspn(line + indent, "#;" BLANKS);
	const char *separator = *words == '[' ? words : find_separator(words);
	bool is_comment = words != line + indent;
	bool is_secret = follows_name(words, separator, secret_names) && *separator;

	if (!*words)
		return;
	/* Cargo and mise set environment variables there, under any name. */
	if (!is_comment && is_skipped(skipping, line, indent)) {
		out->found |= skipping->section;
		return;
	}
	if (!is_secret)
		add_value(line, out);
	is_secret = is_secret || redact_has_token(out->text.data ? out->text.data + size : "");
	out->found |= is_secret;
	if (!is_secret && !is_comment && !follows_name(words, separator, dropped))
		return buffer_add(&out->text, "\n", 1);
	if (out->text.data)
		out->text.data[out->text.size = size] = '\0';
	if (!is_comment)
		*skipping = (struct skipping){ indent, find_closer(separator) };
}

void redact_lines(const char *text, const char *dropped, struct redaction *out)
{
	const char *marked = text_after(text, BYTE_ORDER_MARK);
	auto_free char *copy = strdup(marked ? marked : text);
	struct skipping skipping = { SIZE_MAX };

	out->text.failed |= !copy || !buffer_reserve(&out->text, 1);
	for (char *rest = copy, *line; (line = strsep(&rest, "\n"));)
		take_line(line, dropped, &skipping, out);
}

static bool is_sample(const char *value)
{
	return text_lists(samples, text_of("%.*s<", (int)strcspn(value, "<"), value).text, "|");
}

/* Returns what follows the element that opens here, if it is to be left out, and otherwise NULL. */
static const char *skip_element(const char *tag, const char *dropped, struct redaction *out)
{
	size_t length = strspn(tag + 1, NAME ".");
	const char *content = strchrnul(tag, '>');
	bool is_secret = redact_is_secret_name(tag + 1, length) ||
			 name_matches("httpheaders", tag + 1, length);

	if (!*content || content[-1] == '/' ||
	    (!is_secret && !name_matches(dropped, tag + 1, length)))
		return NULL;

	const char *close = strstr(content, text_of("</%.*s", (int)length, tag + 1).text);

	if (!close)
		return is_secret ? (out->found = true, "") : NULL;
	if (!is_secret) {
		auto_free char *inner = strndup(content, (size_t)(close - content));
		struct redaction unused = { 0 };

		redact_xml(inner ? inner : "", "", &unused);
		out->found |= unused.found;
		buffer_free(&unused.text);
	}
	out->found |= is_secret && !is_sample(content + 1);
	close = strchrnul(close, '>');
	return close + (*close != '\0');
}

void redact_xml(const char *text, const char *dropped, struct redaction *out)
{
	size_t comment_at = SIZE_MAX; /* in the output, while one is being read */

	buffer_reserve(&out->text, 1);
	while (*text && !out->text.failed) {
		const char *next = *text == '<' ? skip_element(text, dropped, out) : NULL;
		size_t length = 1 + strcspn(text + 1, "<");
		const char *closed = memmem(text, length, "-->", 3);

		if (next) {
			text = next;
			continue;
		}
		if (text_after(text, "<!--") && comment_at == SIZE_MAX)
			comment_at = out->text.size;
		length = closed && comment_at != SIZE_MAX ? (size_t)(closed + 3 - text) : length;

		auto_free char *piece = strndup(text, length);

		out->text.failed |= !piece;
		if (piece && memmem(text, length, "://", 3))
			add_value(piece, out);
		else
			buffer_add(&out->text, text, length);
		text += length;
		if (closed && comment_at != SIZE_MAX) {
			out->text.data[out->text.size = comment_at] = '\0';
			comment_at = SIZE_MAX;
		}
	}
}
