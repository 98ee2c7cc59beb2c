/* The readers of the files that a sandbox writes in a git directory. The first byte picks one. */
#include "git/index.h"
#include "git/layout.h"
#include "git/refs.h"
#include "git/settings.h"
#include "tests/fuzz/fuzz.h"

/* The host's git must read from an edited config exactly the settings that were judged. */
static void read_config(struct buffer text)
{
	CLEANUP(arena_free) struct arena arena = { 0 };
	struct gitconfig config = gitconfig_parse(&arena, text);
	struct gitconfig empty = gitconfig_parse(&arena, (struct buffer){ 0 });
	json_auto_t *map = gitconfig_map(&config);
	auto_buffer written = { 0 }, shown = { 0 };

	gitconfig_edit(&empty, map, &written);
	settings_show(&config, 0, &shown);

	struct gitconfig again = gitconfig_parse(&arena, written);
	json_auto_t *map_again = gitconfig_map(&again);

	assert(!again.malformed && json_equal(map, map_again));
	assert(!gitconfig_parse(&arena, shown).malformed);
}

static void read_index(struct buffer bytes)
{
	const struct gitindex_owner one = { 1, 1 }, other = { 2, 2 };
	auto_gitindex index = gitindex_parse(bytes, 20);
	auto_gitindex empty = gitindex_parse((struct buffer){ 0 }, 20);
	auto_buffer exported = { 0 }, merged = { 0 }, paths = { 0 };

	if (!gitindex_is_harmless(&index))
		return;
	gitindex_list_gitlinks(&index, &paths);
	for_each_string(path, &paths)
		assert(gitdir_is_tree_path(path));

	auto_gitindex again = gitindex_parse(gitindex_export(&index, one, other, &exported), 20);

	assert(again.valid && (index.split || gitindex_digest(&again) == gitindex_digest(&index)));
	assert(gitindex_merge(&empty, &empty, &index, &merged) <= 0);
}

static void read_packed_refs(struct buffer text)
{
	struct buffer taken = { 0 };

	buffer_append(&taken, text);

	auto_packed_refs packed = packed_refs_parse(taken);
	const struct packed_ref *refs = (void *)packed.refs.data;

	for (size_t i = 0; !packed.malformed && i < packed.refs.size / sizeof(*refs); i++)
		assert(packed_refs_find(&packed, refs[i].name) && refs[i].end <= text.size);
}

/* The first line is a path in a git directory. What passes its check once passes unchanged. */
static void check_state(struct buffer text)
{
	auto_buffer path = { 0 }, rest = { 0 };
	size_t length = strcspn(text.data, "\n");

	buffer_add(&path, text.data, length);
	if (!length || length >= PATH_MAX || length == text.size)
		return;
	buffer_add(&rest, text.data + length + 1, text.size - length - 1);

	const struct git_rule *rule = gitdir_classify(path.data, -1, -1).rule;

	if (rule->check && rule->check(&rest)) {
		size_t size = rest.size;

		assert(rule->check(&rest) && rest.size == size);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static void (*const readers[])(struct buffer) = { read_config, read_index, read_packed_refs,
							  check_state };
	auto_buffer text = { 0 };

	if (size < 2)
		return 0;
	buffer_add(&text, data + 1, size - 1);
	readers[(uint8_t)(*data - '0') % COUNT(readers)](text);
	return 0;
}
