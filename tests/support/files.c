#include <glob.h>
#include <sys/stat.h>

#include "tests/support/harness.h"

char *read_file(const char *path, size_t *size)
{
	FILE *file = fopen(path, "re");
	char block[1 << 16];
	char *bytes;
	size_t length;

	ck_assert_msg(file, "cannot read %s: %m", path);

	FILE *copy = open_memstream(&bytes, &length);

	for (size_t count; (count = fread(block, 1, sizeof block, file)) > 0;)
		fwrite(block, 1, count, copy);
	fclose(file);
	ck_assert(fclose(copy) == 0);
	if (size)
		*size = length;
	return bytes;
}

void write_file(const char *path, const void *bytes, size_t size)
{
	FILE *file = fopen(path, "we");

	ck_assert_msg(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0,
		      "cannot write %s: %m", path);
}

void write_text(const char *path, const char *text)
{
	write_file(path, text, strlen(text));
}

void copy_file(const char *from, const char *to)
{
	struct stat status;
	size_t size;
	char *bytes = read_file(from, &size);

	write_file(to, bytes, size);
	free(bytes);
	ck_assert(stat(from, &status) == 0 && chmod(to, status.st_mode & 0777) == 0);
}

bool file_exists(const char *path)
{
	return access(path, F_OK) == 0;
}

size_t file_size(const char *path)
{
	struct stat status;

	ck_assert_msg(stat(path, &status) == 0, "%s: %m", path);
	return (size_t)status.st_size;
}

char **glob_files(const char *pattern)
{
	static char *none[1];
	glob_t found;

	return glob(pattern, 0, nullptr, &found) == 0 ? found.gl_pathv : none;
}

size_t count_files(const char *pattern)
{
	return list_length((const char *const *)glob_files(pattern));
}

char **list_segment_files(void)
{
	return glob_files(format_string("%s/kernelprof.[0-9]*.*.*.*", segment_directory()));
}

size_t count_segments(void)
{
	return list_length((const char *const *)list_segment_files());
}
