/* Tells URLs apart as git's connect.c and transport.c do. A URL may be hostile. */
#include "git/url.h"

#include "base/text.h"

static bool has_controls(const char *text)
{
	while (*text && (unsigned char)*text >= ' ')
		text++;
	return *text;
}

/* ssh may hand the user and the host to a shell, through ProxyCommand. */
static bool is_plain_host(const char *host, size_t length)
{
	return length && *host != '-' && strspn(host, ALPHANUMERIC "._-@:[]") >= length &&
	       !memmem(host, length, "@-", 2) && !memmem(host, length, "[-", 2);
}

bool url_is_remote(const char *url)
{
	const char *host = strstr(url, "://");
	size_t length = strcspn(url, ":/");

	if (has_controls(url) || url[length] != ':' || url[length + 1] == ':')
		return false;
	if (host != url + length)
		return is_plain_host(url, length) && !strchr(url, '[');
	if (text_matches("https://* http://*", url))
		return true;
	return text_matches("ssh://* git://* git+ssh://* ssh+git://*", url) &&
	       is_plain_host(host + 3, strcspn(host + 3, "/"));
}

const char *url_local_path(const char *url)
{
	const char *path = text_after(url, "file://");

	if (path)
		return *path == '/' && !strchr(path, '%') && !has_controls(url) ? path : NULL;
	return !strchr("~-", *url) && url[strcspn(url, ":/")] != ':' && !has_controls(url) ? url
											   : NULL;
}
