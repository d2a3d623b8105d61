#include "ctl/autostart/unit.h"

#include <fnmatch.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "ctl/autostart/syntax.h"
#include "ctl/autostart/unit_name.h"
#include "ctl/base/memory.h"
#include "lib/base/parse.h"

#define PRELOAD "LD_PRELOAD"
static constexpr int MAX_ALIAS_DEPTH = 8;

/* From systemd.unit(5), highest precedence first. */
static const char *const search_path[] = {
	"/etc/systemd/system.control",
	"/run/systemd/system.control",
	"/run/systemd/transient",
	"/run/systemd/generator.early",
	KP_UNIT_DIRECTORY,
	"/etc/systemd/system.attached",
	"/run/systemd/system",
	"/run/systemd/system.attached",
	"/run/systemd/generator",
	"/usr/local/lib/systemd/system",
	"/lib/systemd/system",
	"/usr/lib/systemd/system",
	"/run/systemd/generator.late",
};

struct path_list {
	char **items;
	size_t count;
};

/* The system calls that the runtime needs and a SystemCallFilter= may deny. */
enum filtered_syscall : uint8_t {
	TIMER_CREATE,
	TIMER_SETTIME,
	CLONE,
	FILTERED_SYSCALL_COUNT
};

static const char *const syscall_patterns[] = {
	[TIMER_CREATE] = "@(timer_create|@timer|@system-service|@known)",
	[TIMER_SETTIME] = "@(timer_settime|@timer|@system-service|@known)",
	[CLONE] = "@(clone|@process|@system-service|@known)",
};

/* FILTER_DENY kills unless SystemCallErrorNumber= names an errno. */
enum filter_action : uint8_t {
	FILTER_ALLOW,
	FILTER_DENY,
	FILTER_ERRNO,
	FILTER_KILL
};

struct unit_parser {
	struct kp_sysroot *sysroot;
	struct kp_service unit;
	struct path_list environment_files;
	bool has_root_directory;
	bool has_root_image;
	bool has_start_pre;
	bool has_filter;
	bool has_filter_errno;
	enum filter_action filter_actions[FILTERED_SYSCALL_COUNT];
};

static void clear_paths(struct path_list *paths)
{
	while (paths->count)
		free(paths->items[--paths->count]);
	free(paths->items);
	paths->items = nullptr;
}

static void replace_string(char **text, char *replacement)
{
	free(*text);
	*text = replacement;
}

static char *find_file(struct kp_sysroot *sysroot, const char *name)
{
	for (size_t i = 0; i < KP_COUNT_OF(search_path); i++) {
		char *path = kp_xasprintf("%s/%s", search_path[i], name);
		char *link = kp_sysroot_read_link(sysroot, path);
		const bool exists = link || kp_sysroot_exists(sysroot, path);

		free(link);
		if (exists)
			return path;
		free(path);
	}
	return nullptr;
}

static char *find_unit(struct kp_sysroot *sysroot, const char *name)
{
	char *template = kp_replace_unit_instance(name, "");
	char *path = find_file(sysroot, name);

	if (!path)
		path = find_file(sysroot, template);
	free(template);
	return path;
}

/* A link to a file outside the search path is a linked unit, not an alias. */
static char *follow_alias(struct kp_sysroot *sysroot, const char *name)
{
	char *path = find_unit(sysroot, name);
	char *link = path ? kp_sysroot_read_link(sysroot, path) : nullptr;
	char *target = link ? find_file(sysroot, basename(link)) : nullptr;
	char *instance = kp_get_unit_instance(name);
	char *next =
		target ? kp_replace_unit_instance(basename(target), instance) : kp_xstrdup(name);

	free(instance);
	free(target);
	free(link);
	free(path);
	return next;
}

char *kp_resolve_unit_alias(struct kp_sysroot *sysroot, const char *name)
{
	char *canonical = kp_xstrdup(name);

	for (int depth = 0; depth < MAX_ALIAS_DEPTH; depth++)
		replace_string(&canonical, follow_alias(sysroot, canonical));
	return canonical;
}

static void set_preload(struct kp_service *unit, char *value)
{
	replace_string(&unit->preload, value);
	unit->sets_preload = true;
}

static void apply_environment(struct kp_service *unit, char *value)
{
	if (!*value) {
		replace_string(&unit->preload, kp_xstrdup(""));
		unit->sets_preload = false;
	}
	for (const char *word; (word = kp_extract_word(&value));)
		if (strncmp(word, PRELOAD "=", sizeof PRELOAD) == 0)
			set_preload(unit, kp_xstrdup(word + sizeof PRELOAD));
}

/* The first assignment decides whether unlisted calls are allowed. An empty one resets. */
static void apply_filter(struct unit_parser *parser, char *value)
{
	const bool is_deny_list = *value == '~';

	if (!*value || !parser->has_filter)
		memset(parser->filter_actions, *value && !is_deny_list ? FILTER_DENY : FILTER_ALLOW,
		       sizeof parser->filter_actions);
	parser->has_filter = *value;
	value += is_deny_list;
	/* Each word is a system call or a group, optionally followed by :ERRNO or :kill. */
	for (char *word; (word = kp_extract_word(&value));) {
		const char *name = strsep(&word, ":");
		const enum filter_action denial = !word                       ? FILTER_DENY
						  : strcmp(word, "kill") == 0 ? FILTER_KILL
									      : FILTER_ERRNO;

		for (size_t i = 0; i < FILTERED_SYSCALL_COUNT; i++)
			if (fnmatch(syscall_patterns[i], name, FNM_EXTMATCH) == 0)
				parser->filter_actions[i] = is_deny_list ? denial : FILTER_ALLOW;
	}
}

static void apply_unset(struct kp_service *unit, char *value)
{
	if (!*value)
		unit->unsets_preload = false;
	for (const char *word; (word = kp_extract_word(&value));)
		unit->unsets_preload |= strcmp(word, PRELOAD) == 0;
}

static void apply_command(struct kp_service *unit, char *value)
{
	const char *word = kp_extract_word(&value);

	if (!word)
		replace_string(&unit->program, nullptr);
	else if (!unit->program)
		unit->program = kp_xstrdup(word + strspn(word, "@-:+!"));
}

static void apply_environment_file(struct path_list *files, const char *value)
{
	if (*value)
		*KP_APPEND(files->items, files->count) = kp_xstrdup(value + (*value == '-'));
	else
		clear_paths(files);
}

static bool is_setting(const struct kp_unit_reader *line, const char *section, const char *key)
{
	return strcmp(line->section, section) == 0 && strcmp(line->key, key) == 0;
}

static void apply_assignment(struct unit_parser *parser, const struct kp_unit_reader *line)
{
	bool is_on;

	if (is_setting(line, "[Service]", "Environment") ||
	    is_setting(line, "[Manager]", "DefaultEnvironment"))
		apply_environment(&parser->unit, line->value);
	else if (is_setting(line, "[Service]", "EnvironmentFile"))
		apply_environment_file(&parser->environment_files, line->value);
	else if (is_setting(line, "[Service]", "UnsetEnvironment"))
		apply_unset(&parser->unit, line->value);
	else if (is_setting(line, "[Service]", "ExecStart"))
		apply_command(&parser->unit, line->value);
	else if (is_setting(line, "[Service]", "ExecStartPre"))
		parser->has_start_pre = *line->value;
	else if (is_setting(line, "[Service]", "SystemCallFilter"))
		apply_filter(parser, line->value);
	else if (is_setting(line, "[Service]", "SystemCallErrorNumber"))
		parser->has_filter_errno = *line->value && strcmp(line->value, "kill") != 0;
	else if (is_setting(line, "[Service]", "RootDirectory"))
		parser->has_root_directory = *line->value;
	else if (is_setting(line, "[Service]", "RootImage"))
		parser->has_root_image = *line->value;
	else if (is_setting(line, "[Unit]", "DefaultDependencies") &&
		 kp_parse_switch(line->value, &is_on))
		parser->unit.is_early = !is_on;
}

/* Returns false if the file is empty or missing, which is how systemd masks it. */
static bool apply_file(struct unit_parser *parser, const char *path)
{
	char *text = kp_sysroot_read_file(parser->sysroot, path);
	const bool has_text = text && *text;

	for (struct kp_unit_reader line = { .rest = text }; kp_read_assignment(&line);)
		apply_assignment(parser, &line);
	free(text);
	return has_text;
}

/* Of drop-ins with the same file name, the first found overrides the others. */
static void add_drop_in(void *context, const char *path)
{
	struct path_list *drop_ins = context;

	for (size_t i = 0; i < drop_ins->count; i++)
		if (strcmp(basename(drop_ins->items[i]), basename(path)) == 0)
			return;
	if (strcmp(basename(path), KP_DROP_IN_NAME) != 0)
		*KP_APPEND(drop_ins->items, drop_ins->count) = kp_xstrdup(path);
}

static void add_drop_ins(struct kp_sysroot *sysroot, struct path_list *drop_ins,
			 const char *directory, char *name)
{
	char *literal = kp_escape_by_doubling(name, '\\');
	char *pattern = kp_xasprintf("%s/%s.d/*.conf", directory, literal);

	kp_sysroot_glob(sysroot, pattern, add_drop_in, drop_ins);
	free(pattern);
	free(literal);
	free(name);
}

/* a-b@c.service also uses the drop-ins of a-b@.service, of a-.service and of all services. */
static void find_drop_ins(struct kp_sysroot *sysroot, struct path_list *drop_ins, const char *name)
{
	for (size_t i = 0; i < KP_COUNT_OF(search_path); i++) {
		add_drop_ins(sysroot, drop_ins, search_path[i], kp_xstrdup(name));
		add_drop_ins(sysroot, drop_ins, search_path[i], kp_replace_unit_instance(name, ""));
		for (int length = (int)strcspn(name, "@"); length > 0; length--)
			if (name[length - 1] == '-')
				add_drop_ins(sysroot, drop_ins, search_path[i],
					     kp_xasprintf("%.*s.service", length, name));
	}
	for (size_t i = 0; i < KP_COUNT_OF(search_path); i++)
		add_drop_ins(sysroot, drop_ins, search_path[i], kp_xstrdup("service"));
}

static int compare_file_names(const void *a, const void *b)
{
	return strcmp(basename(*(const char *const *)a), basename(*(const char *const *)b));
}

/* Empties `drop_ins`. */
static void apply_in_order(struct unit_parser *parser, struct path_list *drop_ins)
{
	if (drop_ins->count)
		qsort(drop_ins->items, drop_ins->count, sizeof *drop_ins->items,
		      compare_file_names);
	for (size_t i = 0; i < drop_ins->count; i++)
		apply_file(parser, drop_ins->items[i]);
	clear_paths(drop_ins);
}

static void apply_drop_ins(struct unit_parser *parser)
{
	struct path_list drop_ins = { 0 };

	find_drop_ins(parser->sysroot, &drop_ins, parser->unit.name);
	apply_in_order(parser, &drop_ins);
}

/* The LD_PRELOAD of DefaultEnvironment= in systemd-system.conf(5), or "". The caller frees it. */
static char *read_default_preload(struct kp_sysroot *sysroot)
{
	static const char *const directories[] = { "/etc/systemd", "/run/systemd",
						   "/usr/local/lib/systemd", "/usr/lib/systemd" };
	struct unit_parser parser = { .sysroot = sysroot, .unit.preload = kp_xstrdup("") };
	struct path_list drop_ins = { 0 };

	apply_file(&parser, "/etc/systemd/system.conf");
	for (size_t i = 0; i < KP_COUNT_OF(directories); i++)
		add_drop_ins(sysroot, &drop_ins, directories[i], kp_xstrdup("system.conf"));
	apply_in_order(&parser, &drop_ins);
	return parser.unit.preload;
}

static void read_preload_from_file(void *context, const char *path)
{
	struct unit_parser *parser = context;
	char *text = kp_sysroot_read_file(parser->sysroot, path);
	char *value = text ? kp_find_environment_value(text, PRELOAD) : nullptr;

	if (value)
		set_preload(&parser->unit, kp_escape_by_doubling(value, '%'));
	free(value);
	free(text);
}

/* EnvironmentFile= overrides Environment=, regardless of their order. */
static bool apply_environment_files(struct unit_parser *parser, struct kp_error *error)
{
	for (size_t i = 0; i < parser->environment_files.count; i++) {
		char *pattern = kp_expand_specifiers(parser->environment_files.items[i],
						     parser->unit.name, error);

		if (!pattern)
			return false;
		if (*pattern == '/')
			kp_sysroot_glob(parser->sysroot, pattern, read_preload_from_file, parser);
		free(pattern);
	}
	return true;
}

static bool parse_unit(struct unit_parser *parser, const char *name, const char *path,
		       struct kp_error *error)
{
	const enum filter_action *actions = parser->filter_actions;
	struct kp_service *unit = &parser->unit;

	if (!path)
		return kp_error_set(
			error, "there is no unit %s; `systemctl list-unit-files` shows the names",
			name);
	if (!apply_file(parser, path))
		return kp_sysroot_check(parser->sysroot, error) &&
		       kp_error_set(error, "%s is masked by %s; run `systemctl unmask` on it first",
				    name, path);
	apply_drop_ins(parser);
	if (!apply_environment_files(parser, error))
		return false;
	if (!unit->sets_preload)
		replace_string(&unit->preload, read_default_preload(parser->sysroot));
	unit->may_write_environment = parser->has_start_pre && parser->environment_files.count;
	unit->denies_timers =
		actions[TIMER_CREATE] != FILTER_ALLOW || actions[TIMER_SETTIME] != FILTER_ALLOW;
	unit->kills_on_clone = actions[CLONE] == FILTER_KILL ||
			       (actions[CLONE] == FILTER_DENY && !parser->has_filter_errno);
	unit->has_root_filesystem = parser->has_root_directory || parser->has_root_image;
	return kp_sysroot_check(parser->sysroot, error);
}

bool kp_unit_read(struct kp_sysroot *sysroot, const char *name, struct kp_service *unit,
		  struct kp_error *error)
{
	struct unit_parser parser = { .sysroot = sysroot,
				      .unit.name = kp_resolve_unit_alias(sysroot, name),
				      .unit.preload = kp_xstrdup("") };
	char *path = find_unit(sysroot, parser.unit.name);
	const bool is_parsed = parse_unit(&parser, name, path, error);

	free(path);
	clear_paths(&parser.environment_files);
	*unit = parser.unit;
	if (!is_parsed)
		kp_unit_release(unit);
	return is_parsed;
}

void kp_unit_release(struct kp_service *unit)
{
	free(unit->name);
	free(unit->preload);
	free(unit->program);
}

/* The unit's libraries stay first, because a sanitizer's runtime must be loaded first. */
char *kp_unit_append_preload(const struct kp_service *unit, const char *runtime)
{
	char *literal = kp_escape_by_doubling(runtime, '%');
	char *preload = kp_xasprintf("%s%s%s", unit->preload, *unit->preload ? " " : "", literal);

	free(literal);
	return preload;
}
