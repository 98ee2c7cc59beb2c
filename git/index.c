/* Reads an index as git's read-cache.c does, and writes one. It may be hostile. */
#include "git/index.h"

#include <nettle/sha1.h>
#include <nettle/sha2.h>

#include "base/hash.h"
#include "base/path.h"
#include "base/text.h"
#include "git/layout.h"

enum {
	HEADER_BYTES = 12,
	MTIME_AT = 8, /* in an entry */
	MODE_AT = 24,
	UID_AT = 28,
	GID_AT = 32,
	SIZE_AT = 36,
	ID_AT = 40,
	NAME_MASK = 0xfff, /* in its flags */
	EXTENDED = 0x4000,
	GITLINK = 0160000,
};

static uint32_t read32(const char *at)
{
	uint32_t value;

	return be32toh(*(uint32_t *)memcpy(&value, at, sizeof(value)));
}

static void write32(char *at, uint32_t value)
{
	memcpy(at, &(uint32_t){ htobe32(value) }, sizeof(value));
}

static unsigned flags_at(const struct gitindex *index, size_t at)
{
	return read32(index->bytes.data + at + ID_AT + index->id_size - 2) & 0xffff;
}

/* Of all that comes before an entry's path. */
static size_t fixed_size(const struct gitindex *index, size_t at)
{
	return ID_AT + index->id_size + (flags_at(index, at) & EXTENDED ? 4 : 2);
}

static const char *path_of(const struct gitindex *index, const struct gitindex_entry *entry)
{
	return index->paths.data + entry->path;
}

static bool is_gitlink(const struct gitindex *index, const struct gitindex_entry *entry)
{
	return (read32(index->bytes.data + entry->at + MODE_AT) & S_IFMT) == GITLINK;
}

#define for_each_indexed(entry, index) \
	for_each_item(struct gitindex_entry, entry, &(index)->entries)

size_t gitindex_id_size(const struct gitconfig *config)
{
	const char *format = gitconfig_get(config, "extensions.objectformat");

	return format && !strcmp(format, "sha256") ? SHA256_DIGEST_SIZE : SHA1_DIGEST_SIZE;
}

/* In version 4, a path starts with how many bytes to drop from the end of the one before. */
static size_t read_dropped(const char **at, const char *end)
{
	size_t dropped = 0;

	for (int turn = 0; *at < end && turn < 3; turn++, dropped++) {
		unsigned char byte = (unsigned char)*(*at)++;

		dropped = dropped << 7 | (byte & 127);
		if (byte < 128)
			return dropped;
	}
	return SIZE_MAX;
}

/* Returns where the next entry starts, or 0. `path` holds the previous entry's path. */
static size_t read_entry(struct gitindex *index, size_t at, bool compressed, struct buffer *path)
{
	const char *data = index->bytes.data, *end = data + index->bytes.size - index->id_size;

	if (at + ID_AT + index->id_size + 4 > (size_t)(end - data))
		return 0;

	const char *name = data + at + fixed_size(index, at);
	size_t dropped = compressed ? read_dropped(&name, end) : path->size;
	size_t length = strnlen(name, (size_t)(end - name));

	if (dropped > path->size || name + length == end)
		return 0;
	path->size -= dropped;
	buffer_add(path, name, length);
	if (path->size >= NAME_MASK || (flags_at(index, at) & NAME_MASK) != path->size ||
	    index->paths.size > GITINDEX_MAX_BYTES)
		return 0;
	buffer_add(&index->entries, &(struct gitindex_entry){ at, index->paths.size },
		   sizeof(struct gitindex_entry));
	buffer_append(&index->paths, *path);
	buffer_add(&index->paths, "", 1);
	return compressed ? (size_t)(name - data) + length + 1
			  : at + ((fixed_size(index, at) + length + 8) & ~(size_t)7);
}

static size_t extension_size(const struct gitindex *index, size_t at)
{
	return 8 + (size_t)read32(index->bytes.data + at + 4);
}

#define for_each_extension(at, index)                                                              \
	for (size_t at = (index)->entries_end; (at) + 8 + (index)->id_size <= (index)->bytes.size; \
	     (at) += extension_size(index, at))

struct gitindex gitindex_parse(struct buffer bytes, size_t id_size)
{
	struct gitindex index = { bytes, id_size, .valid = !bytes.size };
	auto_buffer path = { 0 };

	if (bytes.size < HEADER_BYTES + id_size || memcmp(bytes.data, "DIRC", 4) != 0)
		return index;

	uint32_t version = read32(bytes.data + 4), count = read32(bytes.data + 8);
	size_t next = version >= 2 && version <= 4 ? HEADER_BYTES : 0;

	for (; next && count; count--)
		next = read_entry(&index, next, version == 4, &path);
	if (!(index.entries_end = next))
		return index;
	for_each_extension(at, &index) {
		bool link = !memcmp(bytes.data + at, "link", 4);

		index.split |= link;
		index.opaque |= !link && (bytes.data[at] < 'A' || bytes.data[at] > 'Z');
		next = at + extension_size(&index, at);
	}
	index.valid = next + id_size == bytes.size && !path.failed && !index.paths.failed &&
		      !index.entries.failed;
	return index;
}

void gitindex_free(struct gitindex *index)
{
	buffer_free(&index->entries);
	buffer_free(&index->paths);
}

static uint64_t digest_entry(const struct gitindex *index, const struct gitindex_entry *entry,
			     uint64_t digest)
{
	const char *fixed = index->bytes.data + entry->at;

	return hash_bytes(fixed + ID_AT, fixed_size(index, entry->at) - ID_AT,
			  digest + read32(fixed + MODE_AT));
}

uint64_t gitindex_digest(const struct gitindex *index)
{
	uint64_t digest = hash_bytes(index->paths.data, index->paths.size, 0);

	if (!index->valid || index->split)
		return hash_bytes(index->bytes.data, index->bytes.size, 0);
	for_each_indexed(entry, index)
		digest = digest_entry(index, entry, digest);
	return digest;
}

/* In a split index, an entry with no path replaces one in the shared index. */
bool gitindex_is_harmless(const struct gitindex *index)
{
	if (!index->valid || index->opaque)
		return false;
	for_each_indexed(entry, index) {
		const char *path = path_of(index, entry);

		if (*path ? !gitdir_is_tree_path(path) : is_gitlink(index, entry))
			return false;
	}
	return true;
}

void gitindex_list_gitlinks(const struct gitindex *index, struct buffer *paths)
{
	if (index->valid)
		for_each_indexed(entry, index)
			if (is_gitlink(index, entry) && gitdir_is_tree_path(path_of(index, entry)))
				strings_add(paths, path_of(index, entry));
}

/* One search through all the paths is much quicker than one for each. */
void gitindex_list_named(const struct gitindex *index, const char *patterns, const char *shared,
			 struct buffer *paths)
{
	const char *first = index->paths.data, *end = first + index->paths.size, *found;

	for (const char *at = index->valid ? first : NULL;
	     at && (found = memmem(at, (size_t)(end - at), shared, strlen(shared)));) {
		const char *before = memrchr(at, '\0', (size_t)(found - at));
		const char *path = before ? before + 1 : at;

		if (text_matches(patterns, path_name(path)) && gitdir_is_tree_path(path))
			strings_add(paths, path);
		at = path + strlen(path) + 1;
	}
}

static int64_t read_time(const char *at)
{
	return read32(at) * 1000000000LL + read32(at + 4);
}

void gitindex_walk_files(const struct gitindex *index, gitindex_visitor *visit, void *context)
{
	for_each_indexed(entry, index) {
		const char *fixed = index->bytes.data + entry->at;

		if (!is_gitlink(index, entry))
			visit(path_of(index, entry),
			      &(struct gitindex_stamp){ read_time(fixed),
							read_time(fixed + MTIME_AT),
							read32(fixed + SIZE_AT) },
			      context);
	}
}

static void add_checksum(struct buffer *out, size_t id_size)
{
	uint8_t sum[SHA256_DIGEST_SIZE];
	struct sha256_ctx sha256;
	struct sha1_ctx sha1;

	if (id_size == SHA1_DIGEST_SIZE) {
		sha1_init(&sha1);
		sha1_update(&sha1, out->size, (uint8_t *)out->data);
		sha1_digest(&sha1, id_size, sum);
	} else {
		sha256_init(&sha256);
		sha256_update(&sha256, out->size, (uint8_t *)out->data);
		sha256_digest(&sha256, id_size, sum);
	}
	buffer_add(out, sum, id_size);
}

bool gitindex_holds_blob(struct buffer index, struct buffer content)
{
	static const size_t sizes[] = { SHA1_DIGEST_SIZE, SHA256_DIGEST_SIZE };

	for_each_row(size, sizes) {
		auto_buffer object = { 0 };

		buffer_printf(&object, "blob %zu%c", content.size, 0);
		buffer_append(&object, content);
		add_checksum(&object, *size);
		if (index.size && !object.failed &&
		    memmem(index.data, index.size, object.data + object.size - *size, *size))
			return true;
	}
	return false;
}

static bool is_left_out(const struct gitindex *index, size_t at)
{
	return text_lists("IEOT EOIE FSMN", text_of("%.4s", index->bytes.data + at).text, " ");
}

struct buffer gitindex_export(const struct gitindex *index, struct gitindex_owner from,
			      struct gitindex_owner to, struct buffer *out)
{
	bool same_owner = from.uid == to.uid && from.gid == to.gid, unchanged = same_owner;

	if (!index->valid || !index->bytes.size)
		return index->bytes;
	for_each_extension(at, index)
		unchanged &= !is_left_out(index, at);
	if (unchanged)
		return index->bytes;
	if (!buffer_reserve(out, index->bytes.size))
		return *out;
	buffer_add(out, index->bytes.data, index->entries_end);
	if (!same_owner)
		for_each_indexed(entry, index) {
			char *fixed = out->data + entry->at;

			if (read32(fixed + UID_AT) == from.uid)
				write32(fixed + UID_AT, to.uid);
			if (read32(fixed + GID_AT) == from.gid)
				write32(fixed + GID_AT, to.gid);
		}
	for_each_extension(at, index)
		if (!is_left_out(index, at))
			buffer_add(out, index->bytes.data + at, extension_size(index, at));
	add_checksum(out, index->id_size);
	return *out;
}

/* The entries of one path, which are several during a conflict. */
struct cursor {
	const struct gitindex *index;
	const struct gitindex_entry *first, *next, *end;
	uint64_t digest;
};

static struct cursor cursor_of(const struct gitindex *index)
{
	const struct gitindex_entry *first = (void *)index->entries.data;

	return (struct cursor){ index, first, first,
				first ? first + index->entries.size / sizeof(*first) : NULL };
}

static void advance(struct cursor *cursor, const char *path)
{
	cursor->digest = 0;
	for (cursor->first = cursor->next;
	     cursor->next != cursor->end && !strcmp(path_of(cursor->index, cursor->next), path);)
		cursor->digest = digest_entry(cursor->index, cursor->next++, cursor->digest);
}

static const char *next_path(const struct cursor cursors[3])
{
	const char *least = NULL;

	for_each_of(cursor, cursors, 3)
		if (cursor->next != cursor->end &&
		    (!least || strcmp(path_of(cursor->index, cursor->next), least) < 0))
			least = path_of(cursor->index, cursor->next);
	return least;
}

/* In the form of version 3. Returns how many there were. */
static uint32_t add_entries(const struct cursor *cursor, struct buffer *out)
{
	for (const struct gitindex_entry *entry = cursor->first; entry != cursor->next; entry++) {
		const char *path = path_of(cursor->index, entry);
		size_t fixed = fixed_size(cursor->index, entry->at);

		buffer_add(out, cursor->index->bytes.data + entry->at, fixed);
		buffer_add(out, path, strlen(path));
		buffer_add(out, &(uint64_t){ 0 }, 8 - (fixed + strlen(path)) % 8);
	}
	return cursor->first ? (uint32_t)(cursor->next - cursor->first) : 0;
}

int gitindex_merge(const struct gitindex *base, const struct gitindex *ours,
		   const struct gitindex *theirs, struct buffer *out)
{
	enum { BASE, OURS, THEIRS };
	struct cursor sides[] = { cursor_of(base), cursor_of(ours), cursor_of(theirs) };
	uint32_t count = 0;
	int conflicts = 0;

	for_each_row(side, sides)
		if (!side->index->valid || side->index->split || side->index->opaque)
			return -1;
	buffer_add(out, "DIRC\0\0\0\3\0\0\0\0", HEADER_BYTES);
	for (const char *path; (path = next_path(sides));) {
		for_each_row(side, sides)
			advance(side, path);

		bool we_changed = sides[OURS].digest != sides[BASE].digest;
		bool they_changed = sides[THEIRS].digest != sides[BASE].digest;

		conflicts +=
			we_changed && they_changed && sides[OURS].digest != sides[THEIRS].digest;
		count += add_entries(&sides[they_changed && !we_changed ? THEIRS : OURS], out);
	}
	if (out->failed)
		return -1;
	write32(out->data + 8, count);
	add_checksum(out, ours->id_size);
	return conflicts;
}
