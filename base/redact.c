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
	"*client_cert *_pat *pwd *.login otp *_otp";

static const char *const token_marks[] = { "authorization:", "bearer ",     "private-token",
					   "password=",      "token=",      "ghp_",
					   "gho_",           "ghs_",        "ghu_",
					   "glpat-",         "github_pat_", "sshpass" };

/* The values in the comments of the settings.xml that comes with Maven. */
static const char samples[] = "proxyuser<|proxypass<|repouser<|repopwd<|/path/to/private/key<|"
			      "optional; leave empty if not used.<";

/* A password may hold a bare slash. Then what follows the colon is no port. */
static const char *find_login_end(const char *host)
{
	size_t length = strcspn(host, "/ \t\n");
	const char *at = memrchr(host, '@', length), *colon = memchr(host, ':', length);

	if (at || !colon || *host == '[' || colon[1] == '$' ||
	    colon + 1 + strspn(colon + 1, "0123456789") == host + length)
		return at;
	return memchr(host, '@', strcspn(host, " \t\n\"',<"));
}

void redact_urls(const char *text, struct buffer *out)
{
	const char *start = text;

	buffer_reserve(out, 1);
	for (const char *host; (host = strstr(text, "://")); text = host) {
		bool is_ssh = host - start >= 3 && !strncmp(host - 3, "ssh", 3);

		host += 3;
		buffer_add(out, text, (size_t)(host - text));

		const char *at = find_login_end(host);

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

static const char *skip_quoted(const char *at)
{
	char quote = *at++;

	while (*at && *at != quote)
		at += 1 + (quote == '"' && *at == '\\' && at[1]);
	return at + (*at != '\0');
}

/* `text` ends with a secret's name and separator, and `at` is its value. Returns what follows. */
static const char *drop_value(const char *at, struct buffer *text)
{
	const char *start = at + strspn(at, BLANKS);
	size_t name = text->size - 1;

	if (*start == '"' || *start == '\'') {
		if (at[-1] == '=' && !strchr(BLANKS, at[-2]))
			text->size--, buffer_add(text, " =", 2);
		buffer_add(text, " \"\"", 3);
		return skip_quoted(start);
	}
	at = start + strcspn(start, "&,}<\"' \r");
	while (name && strchr(NAME, text->data[name - 1]))
		name--;
	/* A parameter of a query goes whole. */
	if (name && strchr("?&", text->data[name - 1])) {
		text->data[text->size = name - (*at != '&')] = '\0';
		at += *at == '&';
	}
	return at;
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
		if (!*at || (at[-1] != '=' && (at[-1] != ':' || !strchr(" \"", *at))) ||
		    !follows_name(bare.data, at - 1, secret_names))
			continue;
		out->found = true;
		at = out->text.failed ? NULL : drop_value(at, &out->text);
	}
}

/* What a line that is left out takes with it. */
struct skipping {
	size_t indent;      /* the lines that are indented further; or SIZE_MAX */
	const char *closer; /* or those up to one that holds this */
	bool section;       /* or those up to the next section */
	bool is_ini;        /* it had `=`, so a further setting is no part of it */
	bool has_list;      /* it was a YAML key alone, whose items need no indent */
	bool in_tools;      /* mise's section, whose names are those of programs */
};

static bool is_setting(const char *line)
{
	const char *end = line + strcspn(line, "=");

	return end[strspn(end, "=" BLANKS)] && !memmem(line, (size_t)(end - line), "://", 3);
}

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
	if (line[indent] == '[') {
		skipping->section = text_matches("[env]* [env.*", line + indent);
		skipping->in_tools = text_after(line + indent, "[tools]");
	}
	if (skipping->has_list && indent == skipping->indent && text_after(line + indent, "- "))
		return true;
	if (indent <= skipping->indent || (skipping->is_ini && is_setting(line)))
		skipping->indent = SIZE_MAX;
	return skipping->section || skipping->indent != SIZE_MAX;
}

static void take_line(char *line, const char *rest, const char *dropped, struct skipping *skipping,
		      struct redaction *out)
{
	size_t indent = strspn(line, BLANKS), size = out->text.size;
	const char *words = line + indent + strspn(line + indent, "#;" BLANKS);
	const char *separator = *words == '[' ? words : find_separator(words);
	bool is_comment = words != line + indent;
	const char *blank = words + strcspn(words, BLANKS);
	bool is_parent = *separator == ':' && !separator[1 + strspn(separator + 1, BLANKS)];
	/* Yarn 1 has a space before a value that may hold `=`. Yarn 2's scopes have any name. */
	bool is_secret =
		((*separator && follows_name(words, separator, secret_names)) ||
		 (blank < separator && follows_name(words, blank, secret_names))) &&
		!skipping->in_tools &&
		!(is_parent && text_after(rest + strspn(rest, BLANKS), "npmRegistryServer:"));

	if (!*words)
		return;
	/* Cargo and mise set environment variables there, under any name. */
	if (!is_comment && is_skipped(skipping, line, indent)) {
		out->found |= skipping->section;
		return;
	}
	if (!is_secret && skipping->in_tools)
		redact_urls(line, &out->text), out->found |= out->text.size - size != strlen(line);
	else if (!is_secret)
		add_value(line, out);
	is_secret = is_secret || redact_has_token(out->text.data ? out->text.data + size : "");
	out->found |= is_secret;
	if (!is_secret && !is_comment && !follows_name(words, separator, dropped))
		return buffer_add(&out->text, "\n", 1);
	if (out->text.data)
		out->text.data[out->text.size = size] = '\0';
	if (!is_comment)
		*skipping = (struct skipping){ indent, find_closer(separator),
					       .is_ini = *separator == '=',
					       .has_list = is_parent && *words != '-',
					       .in_tools = skipping->in_tools };
}

void redact_lines(const char *text, const char *dropped, struct redaction *out)
{
	const char *marked = text_after(text, BYTE_ORDER_MARK);
	auto_free char *copy = strdup(marked ? marked : text);
	struct skipping skipping = { SIZE_MAX };

	out->text.failed |= !copy || !buffer_reserve(&out->text, 1);
	for (char *rest = copy, *line; (line = strsep(&rest, "\n"));)
		take_line(line, rest ? rest : "", dropped, &skipping, out);
}

static bool is_sample(const char *value)
{
	return text_lists(samples, text_of("%.*s<", (int)strcspn(value, "<"), value).text, "|");
}

static void take_xml(const char *text, const char *dropped, bool in_comment, struct redaction *out);

/* Notes whether a part that is left out holds a credential. */
static void look_within(const char *start, const char *end, bool is_comment, struct redaction *out)
{
	auto_free char *inner = strndup(start, (size_t)(end - start));
	struct redaction unused = { 0 };

	take_xml(inner ? inner : "", "", is_comment, &unused);
	out->found |= unused.found || !inner;
	buffer_free(&unused.text);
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
	if (!is_secret)
		look_within(content, close, false, out);
	out->found |= is_secret && !is_sample(content + 1);
	close = strchrnul(close, '>');
	return close + (*close != '\0');
}

static void take_xml(const char *text, const char *dropped, bool in_comment, struct redaction *out)
{
	buffer_reserve(&out->text, 1);
	while (*text && !out->text.failed) {
		size_t length = 1 + strcspn(text + 1, "<");
		const char *next;

		if (!in_comment && text_after(text, "<!--")) {
			next = strstr(text + 4, "-->");
			next = next ? next + 3 : text + strlen(text);
			look_within(text + 4, next, true, out);
		} else if (*text != '<' || !(next = skip_element(text, dropped, out))) {
			auto_free char *piece = strndup(text, length);

			out->text.failed |= !piece;
			if (piece && strstr(piece, "://"))
				add_value(piece, out);
			else
				buffer_add(&out->text, text, length);
			next = text + length;
		}
		text = next;
	}
}

void redact_xml(const char *text, const char *dropped, struct redaction *out)
{
	take_xml(text, dropped, false, out);
}
