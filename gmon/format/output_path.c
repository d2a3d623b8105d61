#include "gmon/format/output_path.h"

#include "lib/base/string_builder.h"

bool kp_format_output_path(char path[PATH_MAX], const struct kp_output_name *name,
			   enum kernelprof_format format)
{
	struct kp_string_builder text = kp_string_builder_init(path, PATH_MAX);
	const char *prefix = name->gmon_prefix;

	if (name->directory && name->directory[0] && !(prefix && prefix[0] == '/')) {
		kp_string_append(&text, name->directory);
		if (text.bytes[text.length - 1] != '/')
			kp_string_append_char(&text, '/');
	}
	kp_string_append(&text, prefix ? prefix : "gmon");
	if (format == KERNELPROF_KPROF)
		kp_string_append(&text, prefix ? "-kprof" : ".kprof");
	else if (!prefix)
		kp_string_append(&text, ".out");
	if (name->rank >= 0 && !prefix) {
		kp_string_append(&text, ".rank");
		kp_string_append_decimal(&text, (uint64_t)name->rank);
	}
	if (name->is_descendant || prefix) {
		kp_string_append_char(&text, '.');
		kp_string_append_decimal(&text, name->pid);
	}
	return !text.overflowed;
}
