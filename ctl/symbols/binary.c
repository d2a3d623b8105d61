#include "ctl/symbols/binary.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "ctl/base/memory.h"

static struct kp_binary *create_binary(const struct kp_elf_reader *elf, const char *path)
{
	struct kp_binary *binary = kp_xcalloc(1, sizeof(*binary));

	binary->elf = *elf;
	binary->path = kp_xstrdup(path);
	return binary;
}

struct kp_binary *kp_binary_open(const char *path, int fd)
{
	struct kp_elf_reader elf;

	if (kp_elf_open(&elf, fd) == 0)
		return create_binary(&elf, path);
	close(fd);
	return nullptr;
}

struct kp_binary *kp_binary_open_vdso(void)
{
	struct kp_elf_reader elf;

	return kp_elf_open_vdso(&elf, getauxval(AT_SYSINFO_EHDR)) == 0 ? create_binary(&elf, "")
								       : nullptr;
}

void kp_binary_close(struct kp_binary *binary)
{
	if (!binary)
		return;
	if (binary->bfd_file)
		bfd_close(binary->bfd_file);
	if (!binary->elf.memory)
		close(binary->elf.fd);
	kp_elf_close(&binary->elf);
	free(binary->path);
	free(binary);
}

static void ignore_bfd_error(const char *, va_list)
{
}

/* Takes ownership of `fd`. */
static bfd *open_with_libbfd(const char *path, int fd)
{
	static bool is_initialized;

	if (!is_initialized) {
		bfd_init();
		bfd_set_error_handler(ignore_bfd_error);
		is_initialized = true;
	}

	bfd *file = bfd_fdopenr(path, nullptr, fd);

	if (!file)
		return nullptr;
	file->flags |= BFD_DECOMPRESS;
	if (bfd_check_format(file, bfd_object) && bfd_get_flavour(file) == bfd_target_elf_flavour)
		return file;
	bfd_close(file);
	return nullptr;
}

bfd *kp_binary_get_bfd(struct kp_binary *binary)
{
	if (binary->is_bfd_attempted || binary->elf.memory)
		return binary->bfd_file;

	const int fd = fcntl(binary->elf.fd, F_DUPFD_CLOEXEC, 0);

	binary->is_bfd_attempted = true;
	binary->bfd_file = fd < 0 ? nullptr : open_with_libbfd(binary->path, fd);
	return binary->bfd_file;
}
