#include "gmon/format/load.h"

#include <sys/stat.h>

#include "gmon/format/gmon_format.h"
#include "gmon/format/gmon_out.h"
#include "gmon/format/kprof.h"
#include "gmon/format/kprof_format.h"
#include "lib/base/error.h"
#include "lib/base/syscall.h"

#define PIPE_READ_BYTES (1U << 20)

/* Reads until `file` holds `size` bytes, or to the end. */
static int read_up_to(int fd, struct kp_buffer *file, size_t size, size_t step,
		      const char **error_message)
{
	while (file->size < size) {
		const size_t requested = KP_MIN(size - file->size, step);
		uint8_t *destination = kp_buffer_reserve(file, requested);
		const long read_size =
			destination ? kp_syscall(read, fd, destination, requested) : -ENOMEM;

		if (read_size == 0)
			break;
		if (read_size < 0 && read_size != -EINTR)
			return kp_return_errno(error_message, (int)-read_size);
		file->size += (size_t)KP_MAX(read_size, 0);
	}
	return 0;
}

static bool starts_with(const struct kp_buffer *file, const char *magic)
{
	return file->size > 0 && memcmp(file->bytes, magic, KP_MIN(file->size, strlen(magic))) == 0;
}

static int fail_too_large(const char **error_message)
{
	return kp_return_error(error_message, EFBIG,
			       "the file is over 200 MB, the limit for a profile");
}

/* Validates the header and the size before it reads the rest. */
static int read_profile(int fd, struct kp_buffer *file, const char **error_message)
{
	struct stat status = { 0 };
	int result = read_up_to(fd, file, sizeof(struct kp_kprof_header), PIPE_READ_BYTES,
				error_message);

	if (result < 0)
		return result;
	if (!starts_with(file, KP_KPROF_MAGIC) && !starts_with(file, KP_GMON_MAGIC))
		return kp_return_error(error_message, ENOMSG,
				       file->size ? "neither a .kprof nor a gmon.out file"
						  : "the file is empty");
	if (kp_syscall(fstat, fd, &status) < 0 || !S_ISREG(status.st_mode)) {
		result =
			read_up_to(fd, file, KP_FILE_MAX_BYTES + 1, PIPE_READ_BYTES, error_message);
		return file->size > KP_FILE_MAX_BYTES ? fail_too_large(error_message) : result;
	}

	const size_t size = (size_t)status.st_size;

	if (size > KP_FILE_MAX_BYTES)
		return fail_too_large(error_message);
	if (starts_with(file, KP_KPROF_MAGIC))
		result = kp_kprof_check_header(file->bytes, file->size, size, error_message);
	return result < 0 ? result : read_up_to(fd, file, size, size, error_message);
}

static int decode_gmon(struct kp_profile *profile, const struct kp_buffer *file,
		       const char *executable, const char **error_message)
{
	struct kp_symbol_table elf;

	if (!executable)
		return kp_return_error(error_message, ENOEXEC,
				       "a gmon.out needs the executable that wrote it");
	if (kp_symbol_table_load(&elf, executable, nullptr) < 0)
		return kp_return_error(error_message, ENOEXEC,
				       "its executable is not a readable ELF file");

	const int result =
		kp_gmon_decode(profile, &elf, executable, file->bytes, file->size, error_message);

	kp_symbol_table_release(&elf);
	return result;
}

int kp_profile_load(struct kp_profile *profile, const char *path, const char *executable,
		    const char **error_message)
{
	const int fd = kp_open(path, O_RDONLY);
	struct kp_buffer file = { 0 };

	if (fd < 0)
		return kp_return_errno(error_message, -fd);

	int result = read_profile(fd, &file, error_message);

	kp_syscall(close, fd);
	if (result == 0 && starts_with(&file, KP_KPROF_MAGIC))
		result = kp_kprof_decode(profile, file.bytes, file.size, error_message);
	else if (result == 0)
		result = decode_gmon(profile, &file, executable, error_message);
	kp_buffer_release(&file);
	return result;
}
