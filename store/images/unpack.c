/*
 * Unpacks one layer, with libarchive. The archive is hostile, so the work is done by a child that
 * has the target as its root, no network, no other process in sight, the filter, and only the
 * capabilities over files. One thread decompresses and hashes while the other writes.
 */
#include "store/images/unpack.h"

#include <archive.h>
#include <archive_entry.h>
#include <linux/capability.h>
#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/xattr.h>

#include "base/fd.h"
#include "base/json.h"
#include "base/loop.h"
#include "base/path.h"
#include "base/tree.h"
#include "ns/ns.h"
#include "seccomp/filter.h"

enum {
	BLOCK_BYTES = 256 << 10,
	TAR_BLOCK_BYTES = 512,
	MAX_ENTRIES = 10000000,
	MAX_SKIPPED_NAMES = 65536,
	MAX_WHITEOUT_BYTES = 256 << 20,
	PROGRESS_US = 200000
};

/* In memory that the parent shares. */
struct work {
	struct unpacking unpacking;
	struct worker inflating;
	struct sha256_ctx packed;
	struct buffer whiteouts;
	json_t *skipped; /* its keys are the clean names of devices */
	int pipe[2];
	uint64_t read_bytes, shown_us;
	uint64_t plain_bytes, needed_bytes; /* the tar's size, and where its last entry ends */
	char block[BLOCK_BYTES], plain[BLOCK_BYTES];
};

void digest_finish(struct sha256_ctx *hash, char hex[DIGEST_ROOM])
{
	uint8_t bytes[SHA256_DIGEST_SIZE];

	sha256_digest(hash, sizeof(bytes), bytes);
	base16_encode_update(hex, sizeof(bytes), bytes);
	hex[DIGEST_ROOM - 1] = '\0';
}

DEFINE_CLEANUP(struct archive, archive_free)

static int complain(struct archive *archive, const char *path, struct sbx_error *err)
{
	const char *problem = archive_error_string(archive);

	return fail(err, EBADMSG, "%.300s%s%s", path ? path : "", path ? ": " : "",
		    problem ? problem : "the archive is cut short");
}

static la_ssize_t read_packed(struct archive *archive, void *context, const void **block)
{
	struct work *work = context;
	ssize_t size = read(work->unpacking.source, work->block, BLOCK_BYTES);

	if (size < 0)
		archive_set_error(archive, errno, "cannot read it: %s", strerror(errno));
	if (size > 0) {
		sha256_update(&work->packed, (size_t)size, (uint8_t *)work->block);
		work->read_bytes += (size_t)size;
	}
	if (clock_now_us() - work->shown_us > PROGRESS_US && isatty(STDERR_FILENO)) {
		work->shown_us = clock_now_us();
		dprintf(STDERR_FILENO, "%s: %.0f MB read\r", work->unpacking.label,
			(double)work->read_bytes / 1e6);
	}
	*block = work->block;
	return size;
}

static int inflate_all(struct work *work, struct sbx_error *err)
{
	CLEANUP(archive_free_at) struct archive *raw = archive_read_new();
	struct sha256_ctx plain;
	struct archive_entry *entry;
	la_ssize_t size = 0;

	sha256_init(&work->packed);
	sha256_init(&plain);
	archive_read_support_filter_gzip(raw);
	archive_read_support_filter_zstd(raw);
	archive_read_support_filter_xz(raw);
	archive_read_support_filter_bzip2(raw);
	archive_read_support_format_raw(raw);
	if (work->unpacking.has_digest)
		archive_read_support_format_empty(raw);

	int status = archive_read_open(raw, work, NULL, read_packed, NULL) == ARCHIVE_OK
			     ? archive_read_next_header(raw, &entry)
			     : ARCHIVE_FATAL;

	if (status != ARCHIVE_OK && status != ARCHIVE_EOF)
		return complain(raw, NULL, err);
	while (status == ARCHIVE_OK &&
	       (size = archive_read_data(raw, work->plain, BLOCK_BYTES)) > 0) {
		if ((work->plain_bytes += (size_t)size) > work->unpacking.max_bytes)
			return fail(err, EFBIG,
				    "it unpacks to more than %s; --max-size raises that",
				    text_of_bytes(work->unpacking.max_bytes).text);
		if (fd_write_all(work->pipe[1], work->plain, (size_t)size) < 0)
			return 0;
		sha256_update(&plain, (size_t)size, (uint8_t *)work->plain);
	}
	if (size < 0)
		return complain(raw, NULL, err);
	/* Go's reader needs no padding after the last file, and libarchive's does. */
	if (work->unpacking.has_digest)
		fd_write_all(work->pipe[1], (char[TAR_BLOCK_BYTES]){ 0 },
			     -work->plain_bytes % TAR_BLOCK_BYTES);
	while (read_packed(raw, work, &(const void *){ 0 }) > 0)
		;
	digest_finish(&work->packed, work->unpacking.packed_digest);
	digest_finish(&plain, work->unpacking.digest);
	return 0;
}

static int inflate_source(struct worker *worker)
{
	struct work *work = CONTAINER_OF(worker, struct work, inflating);
	int status = inflate_all(work, &worker->err);

	close(work->pipe[1]);
	return status;
}

/* Converts an OCI whiteout for overlayfs. It hides only lower layers, so these come last. */
static int write_whiteout(const char *path, struct sbx_error *err)
{
	const char *name = text_after(path_name(path), ".wh.");
	char dir[PATH_MAX];

	print_into(dir, "/%.*s", (int)(name - strlen(".wh.") - path), path);
	if (!*name || !strcmp(name, ".") || !strcmp(name, "..") || strstr(dir, "/../"))
		return fail(err, EBADMSG, "%.300s: the whiteout points outside its directory",
			    path);
	path_clean(dir);

	bool whole = !strcmp(name, ".wh..opq");
	auto_fd parent = tree_make_dirs(dir, 0755) < 0
				 ? -1
				 : path_open_direct(AT_FDCWD, dir, O_RDONLY | O_DIRECTORY);
	auto_fd own =
		parent < 0 ? -1
			   : path_open_direct(parent, whole ? "." : name, O_RDONLY | O_DIRECTORY);
	int status = parent < 0 ? -1
		     : own >= 0 ? fsetxattr(own, "user.overlay.opaque", "y", 1, 0)
				: mknodat(parent, name, S_IFCHR, 0);

	return status < 0 && errno != EEXIST ? fail_errno(err, "write the whiteout %.300s", path)
					     : 0;
}

static const char *clean_name(const char *name, char clean[PATH_MAX])
{
	snprintf(clean, PATH_MAX, "/%.*s", PATH_MAX - 2, name);
	path_clean(clean);
	return clean;
}

/* Devices are skipped, and so are their other names, unless a file has since taken their place. */
static bool skip_device(struct work *work, struct archive_entry *entry)
{
	const char *target = archive_entry_hardlink(entry);
	mode_t type = archive_entry_filetype(entry);
	char clean[PATH_MAX];
	bool device = type == AE_IFCHR || type == AE_IFBLK || type == AE_IFSOCK ||
		      (target && !text_lists(target, "..", "/") &&
		       json_object_get(work->skipped, clean_name(target, clean)) &&
		       lstat(target, &(struct stat){ 0 }) < 0);

	if (device && json_object_size(work->skipped) < MAX_SKIPPED_NAMES)
		json_object_set_nocheck(work->skipped,
					clean_name(archive_entry_pathname(entry), clean),
					json_true());
	return device;
}

static int write_entry(struct work *work, struct archive *from, struct archive *to,
		       struct archive_entry *entry, struct sbx_error *err)
{
	const char *given = archive_entry_pathname(entry), *target = archive_entry_hardlink(entry);
	char path[PATH_MAX];

	if (!given || strlen(given) >= sizeof(path) - 2 ||
	    (target && strlen(target) >= sizeof(path) - 2))
		return fail(err, EBADMSG, "an entry's name is unreadable or too long");
	if (target) {
		print_into(path, "%s", target + strspn(target, "/"));
		archive_entry_copy_hardlink(entry, path);
	}
	print_into(path, "%s", given[strspn(given, "/")] ? given + strspn(given, "/") : ".");
	archive_entry_copy_pathname(entry, path);
	/* A whiteout goes by its name, even if the entry is a directory's. */
	for (size_t size = strlen(path); path[size - 1] == '/';)
		path[--size] = '\0';
	if (text_after(path_name(path), ".wh.")) {
		strings_add(&work->whiteouts, path);
		return work->whiteouts.failed || work->whiteouts.size > MAX_WHITEOUT_BYTES
			       ? fail(err, EFBIG, "the names of its whiteouts take more than %s",
				      text_of_bytes(MAX_WHITEOUT_BYTES).text)
			       : 0;
	}
	if (skip_device(work, entry))
		return 0;
	/* A sparse file can claim any size. */
	if ((work->unpacking.bytes += (uint64_t)archive_entry_size(entry)) >
	    work->unpacking.max_bytes)
		return fail(err, EFBIG, "it unpacks to more than %s; --max-size raises that",
			    text_of_bytes(work->unpacking.max_bytes).text);
	if (archive_entry_uid(entry) >= NS_RANGE || archive_entry_gid(entry) >= NS_RANGE) {
		archive_entry_set_uid(entry, 0);
		archive_entry_set_gid(entry, 0);
	}
	return archive_read_extract2(from, entry, to) == ARCHIVE_OK ? 0 : complain(from, path, err);
}

static int write_all(struct work *work, struct sbx_error *err)
{
	CLEANUP(archive_free_at) struct archive *from = archive_read_new();
	CLEANUP(archive_free_at) struct archive *to = archive_write_disk_new();
	json_auto_t *skipped = work->skipped = json_object();
	struct archive_entry *entry;
	int status, count = 0;

	archive_read_support_format_tar(from);
	if (work->unpacking.has_digest)
		archive_read_support_format_empty(from);
	archive_write_disk_set_options(
		to, ARCHIVE_EXTRACT_PERM | ARCHIVE_EXTRACT_TIME | ARCHIVE_EXTRACT_SECURE_NODOTDOT |
			    ARCHIVE_EXTRACT_SECURE_SYMLINKS |
			    (work->unpacking.ranged ? ARCHIVE_EXTRACT_OWNER : 0));
	if (archive_read_open_fd(from, work->pipe[0], BLOCK_BYTES) != ARCHIVE_OK)
		return complain(from, NULL, err);
	/* A warning is about a name's encoding, which is kept as it is. */
	while ((status = archive_read_next_header(from, &entry)) == ARCHIVE_OK ||
	       status == ARCHIVE_WARN) {
		if (++count > MAX_ENTRIES)
			return fail(err, EFBIG, "it has more than %d entries", MAX_ENTRIES);
		work->needed_bytes = (uint64_t)archive_filter_bytes(from, 0) +
				     (uint64_t)archive_entry_size(entry);
		if (write_entry(work, from, to, entry, err) < 0)
			return -1;
	}
	for_each_string(path, &work->whiteouts)
		if (status == ARCHIVE_EOF && write_whiteout(path, err) < 0)
			return -1;
	if (status != ARCHIVE_EOF || archive_write_close(to) != ARCHIVE_OK)
		return complain(status != ARCHIVE_EOF ? from : to, NULL, err);
	/* The digest covers what follows the last entry too. */
	for (char rest[4096]; read(work->pipe[0], rest, sizeof(rest)) > 0;)
		;
	return 0;
}

static int confine_and_unpack(void *context, struct sbx_error *err)
{
	struct work *work = context;
	struct sbx_error own;
	uint64_t cookie;

	signal(SIGPIPE, SIG_IGN);
	umask(022);
	if (fchdir(work->unpacking.target) < 0 || chroot(".") < 0 || pipe(work->pipe) < 0 ||
	    getrandom(&cookie, sizeof(cookie), 0) < 0 ||
	    fd_close_others((int[]){ work->unpacking.source, work->pipe[0], work->pipe[1] }, 3) < 0)
		return fail_errno(err, "confine the unpacking");
	fcntl(work->pipe[0], F_SETPIPE_SZ, 1 << 20);
	if (ns_drop_privilege(CAPS_OVER_FILES, 0, err) < 0 ||
	    filter_load(&filter_stock[0], cookie, NULL, err) < 0 ||
	    worker_start(&work->inflating, inflate_source, err) < 0)
		return -1;

	int status = write_all(work, &own);

	/* If decompressing failed, that is the cause, and the rest only followed. */
	close(work->pipe[0]);
	if (worker_finish(&work->inflating, err) < 0)
		return -1;
	/* The padding that we added must not have stood in for part of an entry. */
	if (status == 0 && work->unpacking.has_digest && work->plain_bytes % TAR_BLOCK_BYTES &&
	    work->needed_bytes > work->plain_bytes)
		return fail(err, EBADMSG, "the archive is cut short");
	*err = own;
	return status;
}

int unpack(struct unpacking *unpacking, struct sbx_error *err)
{
	struct work *work = mmap(NULL, sizeof(*work), PROT_READ | PROT_WRITE,
				 MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (work == MAP_FAILED)
		return fail_memory(err);
	work->unpacking = *unpacking;
	work->shown_us = clock_now_us();

	int status = helper_run(CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC, confine_and_unpack,
				work, err);

	snprintf(unpacking->digest, DIGEST_ROOM, "%.64s", work->unpacking.digest);
	snprintf(unpacking->packed_digest, DIGEST_ROOM, "%.64s", work->unpacking.packed_digest);
	unpacking->bytes = work->unpacking.bytes;
	munmap(work, sizeof(*work));
	if (status == 0 && !digest_is_sound(unpacking->digest))
		return fail(err, EBADMSG, "it was not read to its end");
	return status;
}
