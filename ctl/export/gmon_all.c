/*
 * gprof handles one executable, drops local symbols that contain a dot, and is quadratic in the
 * number of symbols. So it gets a synthetic executable with a small global symbol per function.
 */
#include "ctl/export/gmon_all.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ctl/base/escape.h"
#include "ctl/base/memory.h"
#include "ctl/symbols/libbfd.h"
#include "gmon/format/gmon_file.h"
#include "lib/base/atomic_file.h"

static constexpr int TEXT_START = 0x10000;
static constexpr int SLOT_BYTES = 8;
static constexpr int MAX_LISTED_NAME_LENGTH = 1000;

static uint64_t get_slot_address(size_t function)
{
	return TEXT_START + (uint64_t)function * SLOT_BYTES;
}

/* A final sentinel symbol bounds the last function; gprof does not list it. */
static char *format_symbol_name(const struct kp_view *view, size_t slot)
{
	return kp_escape_text(slot < view->function_count ? view->functions[slot].symbol : "etext");
}

static bool add_symbols(bfd *file, asection *text, const struct kp_view *view, char **names)
{
	const size_t count = view->function_count + 1;
	asymbol **symbols = bfd_alloc(file, (count + 1) * sizeof(void *));

	for (size_t i = 0; symbols && i < count; i++) {
		names[i] = format_symbol_name(view, i);
		symbols[i] = kp_check_alloc(bfd_make_empty_symbol(file));
		symbols[i]->name = names[i];
		symbols[i]->section = text;
		symbols[i]->value = i * SLOT_BYTES;
		symbols[i]->flags = BSF_GLOBAL | BSF_FUNCTION;
	}
	return symbols && bfd_set_symtab(file, symbols, (unsigned)count);
}

static bool fill_elf(bfd *file, const struct kp_view *view, char **names)
{
	const size_t size = (view->function_count + 2) * SLOT_BYTES;
	const flagword flags = SEC_ALLOC | SEC_LOAD | SEC_READONLY | SEC_CODE | SEC_HAS_CONTENTS;
	asection *text = bfd_set_format(file, bfd_object)
				 ? bfd_make_section_with_flags(file, ".text", flags)
				 : nullptr;
	void *code = kp_xcalloc(size, 1);
	const bool is_filled = text && bfd_set_section_vma(text, TEXT_START) &&
			       bfd_set_section_size(text, size) &&
			       add_symbols(file, text, view, names) &&
			       bfd_set_section_contents(file, text, code, 0, size);

	free(code);
	return is_filled;
}

static bool write_elf(int fd, const struct kp_view *view, struct kp_error *error)
{
	char **names = kp_xcalloc(view->function_count + 1, sizeof(char *));

	bfd_init();

	bfd *file = bfd_fdopenw("symbols", "elf64-little", dup(fd));
	bool is_written = file && fill_elf(file, view, names);

	if (file && !bfd_close(file))
		is_written = false;
	for (size_t i = 0; i <= view->function_count; i++)
		free(names[i]);
	free(names);
	return is_written ||
	       kp_error_set(error, "cannot write gprof's symbols: %s", bfd_errmsg(bfd_get_error()));
}

static bool write_symbol_list(int fd, const struct kp_view *view, struct kp_error *error)
{
	FILE *list = fdopen(dup(fd), "w");

	for (size_t slot = 0; list && slot <= view->function_count; slot++) {
		char *name = format_symbol_name(view, slot);

		for (char *space = name; (space = strchr(space, ' '));)
			*space = '_';
		fprintf(list, "%" PRIx64 " T %.*s\n", get_slot_address(slot),
			MAX_LISTED_NAME_LENGTH, name);
		free(name);
	}
	return (list && fclose(list) == 0) ||
	       kp_error_set(error, "cannot write gprof's symbol list: %m");
}

static bool write_data(int fd, const struct kp_view *view, struct kp_error *error)
{
	const struct kp_profile *profile = view->profile;
	uint64_t *address = kp_xcalloc(profile->locations.count, sizeof(*address));
	const struct kp_gmon_mapping mapping = { .weight_address = address,
						 .caller_address = address,
						 .callee_address = address };
	struct kp_gmon_file file = { 0 };
	struct kp_buffer data = { 0 };
	const char *error_message;

	for (kp_id id = 0; id < profile->locations.count; id++)
		if (view->function_by_location[id] != KP_NONE)
			address[id] = get_slot_address(view->function_by_location[id]);
	kp_gmon_file_add_profile(&file, profile, view->metric_id, &mapping);

	const struct kp_metric *metric =
		view->metric_id == KP_NONE ? nullptr : &profile->metrics.at[view->metric_id];
	bool is_written = kp_gmon_file_encode(&file, metric, &data, &error_message) == 0 ||
			  kp_error_set(error, "cannot encode gmon.out: %s", error_message);

	if (is_written && write(fd, data.bytes, data.size) != (ssize_t)data.size)
		is_written = kp_error_set(error, "cannot write gprof's gmon.out: %m");
	kp_buffer_release(&data);
	kp_gmon_file_release(&file);
	free(address);
	return is_written;
}

bool kp_gmon_all_create(const struct kp_view *view, enum kp_gmon_all_file file, int *fd,
			struct kp_error *error)
{
	static typeof(write_data) *const writers[] = {
		[KP_GMON_ALL_DATA] = write_data,
		[KP_GMON_ALL_ELF] = write_elf,
		[KP_GMON_ALL_SYMBOL_LIST] = write_symbol_list,
	};

	*fd = memfd_create("gprof-input", 0);
	if (*fd < 0)
		return kp_error_set(error, "cannot create a memfd for gprof: %m");
	if (writers[file](*fd, view, error))
		return true;
	close(*fd);
	return false;
}

static bool save_file(const struct kp_view *view, enum kp_gmon_all_file file, const char *path,
		      struct kp_error *error)
{
	const char *error_message;
	int fd;

	if (!kp_gmon_all_create(view, file, &fd, error))
		return false;

	const size_t size = (size_t)lseek(fd, 0, SEEK_END);
	void *bytes = mmap(nullptr, size, PROT_READ, MAP_SHARED, fd, 0);

	close(fd);
	if (bytes == MAP_FAILED)
		return kp_error_set(error, "cannot write %s: %m", path);

	const int result = kp_write_file(path, bytes, size, kp_profile_is_private(view->profile),
					 &error_message);

	munmap(bytes, size);
	return result == 0 || kp_error_set(error, "cannot write %s: %s", path, error_message);
}

bool kp_write_gmon_all(const struct kp_view *view, const char *symbols_path, const char *gmon_path,
		       struct kp_error *error)
{
	return save_file(view, KP_GMON_ALL_DATA, gmon_path, error) &&
	       save_file(view, KP_GMON_ALL_ELF, symbols_path, error);
}
