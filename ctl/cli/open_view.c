#include "ctl/cli/open_view.h"

#include "ctl/cli/exit.h"
#include "ctl/cli/source_options.h"
#include "gmon/model/profile.h"
#include "lib/base/string_builder.h"
#include "lib/elf/symbols.h"

void kp_symbolize_profile(struct kp_profile *profile, enum kp_symbol_detail detail)
{
	kp_check_memory(kp_symbolize(nullptr, profile, detail));
}

static bool is_elf_file(const char *path)
{
	struct kp_symbol_table elf;

	if (kp_symbol_table_load(&elf, path, nullptr) != 0)
		return false;
	kp_symbol_table_release(&elf);
	return true;
}

const char *kp_get_source_operand(const struct kp_arguments *arguments)
{
	if (arguments->count < 2)
		return arguments->operands[0];
	for (size_t i = 0; arguments->count == 2 && i < 2; i++) {
		if (is_elf_file(arguments->operands[i])) {
			kp_requested_read_options.executable = arguments->operands[i];
			return arguments->operands[1 - i];
		}
	}
	kp_fail_usage(
		"name one profile, or a program and its gmon.out; `kgmonctl merge` adds several");
}

kp_id kp_require_metric(const struct kp_profile *profile, const char *name)
{
	const kp_id metric = kp_find_metric(profile, name);
	char names[KP_MAX_MESSAGE_SIZE];
	struct kp_string_builder text = kp_string_builder_init(names, sizeof(names));

	if (!name || metric != KP_NONE)
		return metric;
	for (kp_id id = 0; id < profile->metrics.count; id++) {
		kp_string_append(&text, id == 0 ? "" : ", ");
		kp_string_append(&text, profile->metrics.at[id].name);
	}
	kp_fail("the profile has no samples of %s; its events are: %s", name,
		profile->metrics.count != 0 ? names : "none");
}

struct kp_view *kp_view_from_profile(struct kp_profile *profile,
				     const struct kp_view_options *options)
{
	kp_require_metric(profile, options->metric);
	kp_symbolize_profile(profile, options->lines ? KP_SYMBOLS_LINES : KP_SYMBOLS_FUNCTIONS);
	return kp_view_create(profile, options);
}

struct kp_view *kp_view_open(const char *source, const struct kp_view_options *options)
{
	const struct kp_profile_source input = kp_require_source(source);
	struct kp_profile *profile = kp_require_profile(input);

	kp_source_close(input);
	return kp_view_from_profile(profile, options);
}

void kp_view_close(struct kp_view *view)
{
	struct kp_profile *profile = (struct kp_profile *)view->profile;

	kp_view_destroy(view);
	kp_profile_free(profile);
}
