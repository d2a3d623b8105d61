#include "ctl/autostart/installed.h"

#include <stdlib.h>
#include <string.h>

#include "ctl/autostart/syntax.h"
#include "ctl/base/memory.h"
#include "lib/base/string_builder.h"

/* The metadata in an installation's main file. */
struct installation_metadata {
	unsigned created_directories;
	char *output;
	char *settings;
};

static bool is_kernel(const char *name)
{
	return strcmp(name, KP_KERNEL) == 0;
}

/* The directory that installing may have to create. */
static char *get_install_directory(const char *name)
{
	return is_kernel(name) ? kp_xstrdup(KP_KERNEL_LINK_DIRECTORY)
			       : kp_xasprintf(KP_UNIT_DIRECTORY "/%s.d", name);
}

char *kp_get_main_file_path(const char *name)
{
	return is_kernel(name) ? kp_xstrdup(KP_UNIT_DIRECTORY "/" KP_KERNEL_UNIT)
			       : kp_xasprintf(KP_UNIT_DIRECTORY "/%s.d/" KP_DROP_IN_NAME, name);
}

char *kp_get_keeper_unit_path(const char *name)
{
	return kp_xasprintf(KP_UNIT_DIRECTORY "/" KP_KEEPER_PREFIX "%s", name);
}

char *kp_get_runtime_copy_path(const char *name)
{
	return kp_xasprintf(KP_UNIT_DIRECTORY "/%s.d/libkernelprof.so", name);
}

static void append_setting(struct installation_metadata *metadata, const char *word)
{
	if (!word || !kp_skip_prefix(word, "KERNELPROF_") ||
	    kp_skip_prefix(word, "KERNELPROF_OUTPUT="))
		return;

	char *previous = metadata->settings;

	metadata->settings = kp_xasprintf("%s%s%s", previous, *previous ? " " : "", word);
	free(previous);
}

static void release_metadata(struct installation_metadata *metadata)
{
	free(metadata->output);
	free(metadata->settings);
}

/* `output` is nullptr if nothing is installed. */
static struct installation_metadata read_metadata(struct kp_sysroot *sysroot, const char *name)
{
	struct installation_metadata metadata = { .settings = kp_xstrdup("") };
	char *path = kp_get_main_file_path(name);
	char *text = kp_sysroot_read_file(sysroot, path);

	for (struct kp_unit_reader line = { .rest = text }; kp_read_assignment(&line);) {
		const char *word = kp_extract_word(&line.value);

		if (word && strcmp(line.key, KP_CREATED_DIRECTORIES_KEY) == 0)
			metadata.created_directories = (unsigned)strtoul(word, nullptr, 10);
		else if (word && !metadata.output && strcmp(line.key, KP_OUTPUT_KEY) == 0)
			metadata.output = kp_xstrdup(word);
		else if (strcmp(line.key, "Environment") == 0)
			append_setting(&metadata, word);
	}
	free(text);
	free(path);
	return metadata;
}

bool kp_is_installed(struct kp_sysroot *sysroot, const char *name)
{
	struct installation_metadata metadata = read_metadata(sysroot, name);
	const bool is_installed = metadata.output;

	release_metadata(&metadata);
	return is_installed;
}

struct installation_visitor {
	struct kp_sysroot *sysroot;
	void (*visit)(void *context, const struct kp_installation *);
	void *context;
};

static void visit_installation(const struct installation_visitor *visitor, const char *name)
{
	struct installation_metadata metadata = read_metadata(visitor->sysroot, name);

	if (metadata.output)
		visitor->visit(visitor->context, &(struct kp_installation){ name, metadata.output,
									    metadata.settings });
	release_metadata(&metadata);
}

static void visit_drop_in(void *visitor, const char *path)
{
	char *name = kp_xstrdup(path + sizeof KP_UNIT_DIRECTORY);

	name[strlen(name) - strlen(".d/" KP_DROP_IN_NAME)] = '\0';
	visit_installation(visitor, name);
	free(name);
}

void kp_enumerate_installations(struct kp_sysroot *sysroot,
				void (*visit)(void *context, const struct kp_installation *),
				void *context)
{
	struct installation_visitor visitor = { sysroot, visit, context };

	visit_installation(&visitor, KP_KERNEL);
	kp_sysroot_glob(sysroot, KP_UNIT_DIRECTORY "/*.service.d/" KP_DROP_IN_NAME, visit_drop_in,
			&visitor);
}

unsigned kp_count_created_directories(struct kp_sysroot *sysroot, const char *name)
{
	struct installation_metadata metadata = read_metadata(sysroot, name);
	char *directory = get_install_directory(name);
	const unsigned count = metadata.created_directories +
			       kp_sysroot_count_missing_directories(sysroot, directory);

	free(directory);
	release_metadata(&metadata);
	return count;
}

static void remove_file(struct kp_sysroot *sysroot, char *path)
{
	kp_sysroot_unlink(sysroot, path);
	free(path);
}

/* The main file is removed last, so that an interrupted removal can be repeated. */
void kp_uninstall(struct kp_sysroot *sysroot, const char *name)
{
	struct installation_metadata metadata = read_metadata(sysroot, name);
	char *directory = get_install_directory(name);

	if (is_kernel(name)) {
		kp_sysroot_unlink(sysroot, KP_KERNEL_LINK_DIRECTORY "/" KP_KERNEL_UNIT);
		kp_sysroot_unlink(sysroot, KP_UNIT_DIRECTORY "/" KP_KERNEL_SAVER);
	} else {
		remove_file(sysroot, kp_get_keeper_unit_path(name));
		remove_file(sysroot, kp_get_runtime_copy_path(name));
	}
	remove_file(sysroot, kp_get_main_file_path(name));
	kp_sysroot_remove_directories(sysroot, directory, metadata.created_directories);
	free(directory);
	release_metadata(&metadata);
}
