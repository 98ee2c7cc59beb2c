/* A private directory, which is all that a target may write to. It also holds sbx's state. */
#pragma once

#include "base/scope.h"
#include "base/tree.h"
#include "tests/fuzz/fuzz.h"

static char private_dir[] = "/tmp/sbx-fuzz-XXXXXX";

static void remove_private_dir(void)
{
	auto_fd tmp = open("/tmp", O_PATH | O_CLOEXEC);

	tree_remove(tmp, private_dir + strlen("/tmp/"));
}

__attribute__((constructor)) static void make_private_dir(void)
{
	assert(mkdtemp(private_dir) && setenv("XDG_RUNTIME_DIR", private_dir, 1) == 0);
	assert(atexit(remove_private_dir) == 0);
}
