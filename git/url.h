/* The addresses of remotes, as git-fetch(1) describes them under "GIT URLS". */
#pragma once

#include "base/buffer.h"

/* Whether it names a host, and git reaches that with one of its own transports. */
bool url_is_remote(const char *url);

/* The path that it names, if git takes it for one, as it is written; otherwise NULL. */
const char *url_local_path(const char *url);
