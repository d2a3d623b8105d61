#include "ctl/cli/overwrite_check.h"

#include <elf.h>
#include <string.h>
#include <sys/stat.h>

#include "ctl/base/log.h"
#include "ctl/cli/exit.h"
#include "lib/base/procfs.h"

static bool is_existing_file(const char *output, struct stat *status)
{
	return strcmp(output, "-") != 0 && stat(output, status) == 0 && S_ISREG(status->st_mode);
}

/* The symbol file of gmon-all is also ELF, but has EM_NONE and may be replaced. */
void kp_check_overwrite_program(const char *output)
{
	union {
		Elf32_Ehdr header;
		char bytes[sizeof(Elf32_Ehdr) + 1];
	} prefix = { .bytes = "" };
	struct stat status;

	if (is_existing_file(output, &status) &&
	    kp_read_small_file(output, prefix.bytes, sizeof(prefix.bytes)) > 0 &&
	    memcmp(prefix.header.e_ident, ELFMAG, SELFMAG) == 0 &&
	    prefix.header.e_machine != EM_NONE)
		kp_fail("%s is a program, and would be overwritten; give -o another name", output);
}

void kp_check_overwrite_source(const char *output, const char *source)
{
	struct stat output_status, source_status;

	if (source && is_existing_file(output, &output_status) &&
	    stat(source, &source_status) == 0 && output_status.st_dev == source_status.st_dev &&
	    output_status.st_ino == source_status.st_ino)
		kp_fail("%s is the profile being read, and would lose part of what it holds; give -o another name",
			output);
}
