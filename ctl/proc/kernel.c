#include "ctl/proc/kernel.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ctl/proc/process.h"
#include "lib/base/procfs.h"
#include "lib/elf/identity.h"

struct kallsyms_parser {
	kp_kallsyms_visitor *visit;
	void *context;
};

/* "ADDRESS TYPE NAME", optionally followed by a tab and "[MODULE]". */
static bool parse_line(void *context, char *line)
{
	const struct kallsyms_parser *parser = context;
	struct kp_kallsyms_entry entry = { .address = strtoull(line, &line, 16) };

	if (strlen(line) < 4)
		return true;
	entry.type = line[1];
	line += 3;
	entry.name = strsep(&line, "\t");
	entry.module = line ?: "";
	return parser->visit(parser->context, &entry);
}

bool kp_parse_kallsyms(const char *path, kp_kallsyms_visitor *visit, void *context)
{
	return kp_for_each_line(path, parse_line, &(struct kallsyms_parser){ visit, context });
}

void kp_read_kernel_build_id(const char *module, struct kp_object_identity *identity)
{
	char path[2 * KP_NAME_BYTES] = "/sys/kernel/notes";
	alignas(uint32_t) char notes[4096];

	if (module)
		snprintf(path, sizeof path, "/sys/module/%s/notes/.note.gnu.build-id", module);

	const long size = kp_read_small_file(path, notes, sizeof notes);

	if (size > 0)
		kp_parse_build_id(notes, (size_t)size, 4, identity);
}
