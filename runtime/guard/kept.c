/*
 * Changes in the workspace are kept under the sandbox's own id. Those in another grant get an id of
 * their own, since kept changes belong to one directory.
 */
#include "runtime/guard/kept.h"

#include <sys/file.h>

#include "base/fd.h"
#include "base/hash.h"
#include "base/tree.h"
#include "store/layer.h"

static const char *root_of(const struct guarded *guarded)
{
	return plan_find_writer(guarded->guard->plan, guarded->mirror.path)->source;
}

static bool is_own(const struct guarded *guarded)
{
	const struct plan *plan = guarded->guard->plan;

	return plan->workspace && !plan->cow && !strcmp(root_of(guarded), plan->workspace);
}

static int describe(const struct guarded *guarded, struct registry_entry *entry,
		    struct sbx_error *err)
{
	struct record *record = &entry->record;
	const char *root = root_of(guarded);
	struct stat status;

	if (stat(root, &status) < 0)
		return fail_errno(err, "look at %s", root);
	record->workspace = root;
	record->cow = record->reviewed = true;
	record->began_ns = guarded->guard->entry->record.created_ns;
	record->inode = (json_int_t)status.st_ino;
	json_decref(record->withheld);
	record->withheld = store_encode_below(&guarded->guard->plan->withheld, root);
	return registry_save(entry, NULL, false, err);
}

static int create(const struct guarded *guarded, struct registry_entry *entry,
		  struct sbx_error *err)
{
	if (entry->dir < 0 &&
	    (store_find(&entry->store, true, err) < 0 || registry_create_dir(entry, err) < 0))
		return -1;
	return entry->record.reviewed ? 0 : describe(guarded, entry, err);
}

/* Another's lock is held only while it is written, so that it can be applied meanwhile. */
static struct registry_entry *open_entry(struct guarded *guarded, struct registry_entry *other,
					 struct sbx_error *err)
{
	struct registry_entry *entry = is_own(guarded) ? guarded->guard->entry : other;
	struct sandbox_ref ref;

	registry_refer(guarded->kept_as, &ref);
	if (entry == other &&
	    (!*ref.id.text || registry_open(other, &ref, err) < 0 || !other->record.reviewed ||
	     flock(other->dir, LOCK_EX | LOCK_NB) < 0)) {
		registry_close(other);
		if (registry_new(other, err) < 0)
			return NULL;
	}
	guarded->kept_as = entry->record.id;
	return create(guarded, entry, err) < 0 ? NULL : entry;
}

#define auto_entry(name) \
	CLEANUP(registry_close) struct registry_entry name = { .dir = -1, .rundir = -1, .lock = -1 }

int kept_prepare(struct guarded *guarded, struct sbx_error *err)
{
	auto_entry(other);

	return open_entry(guarded, &other, err) ? 0 : -1;
}

struct store kept_locate_bases(const struct guarded *guarded)
{
	struct store store = { "" };
	char within[PATH_MAX];

	store_locate(&store);
	print_into(within, STORE_BASES "%s", path_below(guarded->mirror.path, root_of(guarded)));
	return store_path(&store, STORE_SANDBOXES, guarded->kept_as.text, within);
}

static int keep_base(const struct mirror *mirror, const struct mirrored *entry, struct layer bases,
		     const char *path)
{
	auto_version base = { 0 };

	if (entry->facts.part == PART_CONFIG)
		return layer_put(bases, path, &(struct stat){ .st_mode = S_IFREG | 0644 },
				 entry->extra);
	if (mirror_read(mirror, REAL, entry->path, &base) < 0)
		return -1;
	/* Once the host has changed it, the base that was kept earlier stays. */
	return base.hash && base.hash == entry->facts.base[REAL]
		       ? layer_put(bases, path, &base.status, base.bytes)
		       : 0;
}

/* What lies in a deleted directory needs no mark of its own, and cannot have one. */
static int keep_one(const struct guarded *guarded, const struct mirrored *entry, int dir)
{
	const char *root = root_of(guarded);
	auto_version version = { 0 };
	char path[2 * PATH_MAX];

	print_into(path, "%s%s", path_below(guarded->mirror.path, root), entry->path);
	if (mirror_read(&guarded->mirror, COPY, entry->path, &version) < 0 ||
	    (layer_put((struct layer){ dir, STORE_CHANGES, root }, path, &version.status,
		       version.bytes) < 0 &&
	     errno != ENOTDIR && (version.hash || errno != EISDIR)))
		return -1;
	keep_base(&guarded->mirror, entry, (struct layer){ dir, STORE_BASES, root }, path);
	return 0;
}

/* An empty directory means nothing to git, and an agent's own sandbox makes some to mount on. */
static bool is_worth_keeping(const struct guarded *guarded, const struct mirrored *entry)
{
	return entry->held &&
	       !(guarded->mirror.is_git && entry->facts.seen[COPY] && !*path_name(entry->path));
}

int kept_update(struct guarded *guarded, struct sbx_error *err)
{
	uint64_t held = 0;

	for_each_mirrored(at, &guarded->mirror)
		if (is_worth_keeping(guarded, *at))
			held = hash_bytes((*at)->path, strlen((*at)->path),
					  held + (*at)->facts.seen[COPY]);
	if (held == guarded->exported)
		return 0;

	auto_entry(other);
	struct registry_entry *entry = open_entry(guarded, &other, err);

	if (!entry)
		return -1;
	if (layer_remove((struct layer){ entry->dir, STORE_CHANGES },
			 path_below(guarded->mirror.path, root_of(guarded))) < 0)
		return fail_errno(err, "update the changes that are kept of %s",
				  guarded->mirror.path);
	for_each_mirrored(at, &guarded->mirror)
		if (is_worth_keeping(guarded, *at) && keep_one(guarded, *at, entry->dir) < 0 &&
		    errno != EACCES)
			return fail_errno(err, "keep the changes to %s%s", guarded->mirror.path,
					  (*at)->path);
	guarded->exported = held;
	if (!held && entry == &other)
		return registry_remove(entry, err);
	return held != 0;
}
