/* A private folder, which is all that a target may write to. It also holds sbx's state. */
#pragma once

#include "base/scope.h"
#include "base/tree.h"
#include "tests/fuzz/fuzz.h"

static char private_folder[] = "/tmp/sbx-fuzz-XXXXXX";

static void remove_private_folder(void)
{
	auto_fd tmp = open("/tmp", O_PATH | O_CLOEXEC);

	tree_remove(tmp, private_folder + strlen("/tmp/"));
}

__attribute__((constructor)) static void make_private_folder(void)
{
	assert(mkdtemp(private_folder) && setenv("XDG_RUNTIME_DIR", private_folder, 1) == 0);
	assert(atexit(remove_private_folder) == 0);
}
