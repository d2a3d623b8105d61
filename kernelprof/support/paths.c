#include "kernelprof/support/paths.h"

#include <string.h>

#include "kernelprof/runtime/runtime.h"
#include "lib/base/string_builder.h"

void kp_make_absolute_path(char path[KP_PATH_BYTES], const char *name)
{
	struct kp_string_builder text = kp_string_builder_init(path, KP_PATH_BYTES);

	while (name[0] == '.' && name[1] == '/' && name[2] != '/')
		name += 2;
	if (name[0] != '/' && kp_syscall(getcwd, path, KP_PATH_BYTES) > 0) {
		text.length = strlen(path);
		if (name[0] && text.length > 1)
			kp_string_append_char(&text, '/');
	}
	kp_string_append(&text, name);
	if (text.overflowed)
		path[0] = '\0';
}

const char *kp_copy_string(const char *text)
{
	char *copy = text ? kp_arena_allocate(&kp_runtime.memory, strlen(text) + 1) : nullptr;

	return copy ? memcpy(copy, text, strlen(text) + 1) : nullptr;
}
