/*
 * A dynamic loader that cannot be run as a program.
 *
 * The kernel needs the right to run the loader for every dynamic program, and `ld.so PROGRAM` would
 * then run anything that can be read. But the kernel reads a PT_INTERP header only in the file that
 * is run, never in its interpreter. So a copy that names "/" as its own interpreter works as before
 * for other programs, and gives EACCES when it is run itself.
 */
#include "rootfs/rootfs.h"

#include <elf.h>
#include <sys/sendfile.h>

#include "base/fd.h"

/* Returns where the first program header of a type lies, 0 if there is none, or -1. */
static off_t find_header(int file, uint32_t type, Elf64_Phdr *found)
{
	Elf64_Phdr headers[64];
	Elf64_Ehdr head;
	ssize_t size = pread(file, &head, sizeof(head), 0);

	if (size != sizeof(head) || memcmp(head.e_ident, ELFMAG, SELFMAG) != 0 ||
	    head.e_ident[EI_CLASS] != ELFCLASS64)
		return size < 0 && errno != EISDIR ? -1 : 0;
	size = pread(file, headers, sizeof(headers), (off_t)head.e_phoff);
	for (size_t i = 0; size > 0 && i < head.e_phnum && i < (size_t)size / sizeof(*headers); i++)
		if (headers[i].p_type == type) {
			*found = headers[i];
			return (off_t)(head.e_phoff + i * sizeof(*headers));
		}
	return size < 0 ? -1 : 0;
}

int loader_of(const char *program, char loader[PATH_MAX])
{
	auto_fd file = open(program, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	Elf64_Phdr header;
	off_t at = file < 0 ? -1 : find_header(file, PT_INTERP, &header);
	ssize_t size = at > 0 && header.p_filesz < PATH_MAX
			       ? pread(file, loader, header.p_filesz, (off_t)header.p_offset)
			       : 0;

	loader[size > 0 && *loader == '/' ? size : 0] = '\0';
	return at < 0 || size < 0 ? -1 : 0;
}

/* The header that makes way is one that the kernel ignores in an interpreter. */
int loader_copy(const char *original, int dir, const char *name)
{
	auto_fd from = open(original, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	auto_fd to = from < 0 ? -1 : fd_create(dir, name, 0555);
	Elf64_Phdr header;
	off_t size = 0, at = to < 0 ? -1 : find_header(from, PT_GNU_STACK, &header);
	ssize_t copied;

	if (at == 0)
		errno = ENOEXEC;
	if (at <= 0)
		return -1;
	while ((copied = sendfile(to, from, &size, 1 << 30)) > 0)
		;
	header = (Elf64_Phdr){ PT_INTERP, PF_R, .p_offset = (Elf64_Off)size, .p_filesz = 2,
			       .p_align = 1 };
	if (copied < 0 || fd_write_all(to, "/", 2) < 0 ||
	    pwrite(to, &header, sizeof(header), at) != sizeof(header))
		return -1;
	return 0;
}
