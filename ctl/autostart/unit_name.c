#include "ctl/autostart/unit_name.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include "ctl/base/memory.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789:-_.\\@"
#define OTHER_UNIT_TYPES "automount|device|mount|path|scope|slice|socket|swap|target|timer"
/* systemd allows 255 bytes, including the keeper's prefix. */
#define MAX_NAME_LENGTH (256 - sizeof KP_KEEPER_PREFIX)

char *kp_parse_service_name(const char *text, struct kp_error *error)
{
	const bool has_suffix = fnmatch("*" KP_SERVICE_SUFFIX, text, 0) == 0;
	char *name = kp_xasprintf("%s%s", text, has_suffix ? "" : KP_SERVICE_SUFFIX);

	if (name[strspn(name, NAME_CHARACTERS)] || strchr(".@", *name))
		kp_error_set_usage(
			error,
			"\"%s\" is not a unit's name; `systemctl list-unit-files` shows them",
			text);
	else if (fnmatch("*.@(" OTHER_UNIT_TYPES ")", text, FNM_EXTMATCH | FNM_CASEFOLD) == 0)
		kp_error_set_usage(error, "%s is not a service; name the service that it starts",
				   text);
	else if (strlen(name) > MAX_NAME_LENGTH)
		kp_error_set_usage(error, "a unit's name may have at most %zu bytes",
				   MAX_NAME_LENGTH);
	else
		return name;
	free(name);
	return nullptr;
}

static char *strip_suffix(const char *text)
{
	return kp_xasprintf("%.*s", (int)(strlen(text) - strlen(KP_SERVICE_SUFFIX)), text);
}

char *kp_get_unit_instance(const char *name)
{
	const char *at = strchr(name, '@');

	return at ? strip_suffix(at + 1) : kp_xstrdup("");
}

char *kp_replace_unit_instance(const char *name, const char *instance)
{
	const char *at = strchr(name, '@');

	if (!at)
		return kp_xstrdup(name);
	return kp_xasprintf("%.*s@%s" KP_SERVICE_SUFFIX, (int)(at - name), name, instance);
}

bool kp_is_template(const char *name)
{
	const char *at = strchr(name, '@');

	return at && strcmp(at + 1, KP_SERVICE_SUFFIX) == 0;
}

static char *get_prefix(const char *name)
{
	char *prefix = strip_suffix(name);

	*strchrnul(prefix, '@') = '\0';
	return prefix;
}

static char *get_last_component(const char *name)
{
	char *prefix = get_prefix(name);
	const char *dash = strrchr(prefix, '-');
	char *last = kp_xstrdup(dash ? dash + 1 : prefix);

	free(prefix);
	return last;
}

/* Undoes systemd-escape(1), in place. */
static char *unescape_name(char *text)
{
	char *out = text;

	for (const char *source = text; *source; out++) {
		const bool is_escape = strncmp(source, "\\x", 2) == 0 && source[2] && source[3];

		if (is_escape)
			*out = (char)strtol((const char[]){ source[2], source[3], '\0' }, nullptr,
					    16);
		else
			*out = *source == '-' ? '/' : *source;
		source += is_escape ? 4 : 1;
	}
	*out = '\0';
	return text;
}

static char *expand_system_specifier(char letter)
{
	static const char letters[] = "%CEhLStTV";
	static const char *const values[] = { "%",     "/var/cache", "/etc",
					      "/root", "/var/log",   "/var/lib",
					      "/run",  "/tmp",       "/var/tmp" };
	const char *match = strchr(letters, letter);
	struct utsname system;

	if ((letter == 'H' || letter == 'v') && uname(&system) == 0)
		return kp_xstrdup(letter == 'H' ? system.nodename : system.release);
	return match ? kp_xstrdup(values[match - letters]) : nullptr;
}

/* Returns nullptr for an unsupported specifier. */
static char *expand_specifier(char letter, const char *name)
{
	switch (letter) {
	case 'n':
		return kp_xstrdup(name);
	case 'N':
		return strip_suffix(name);
	case 'i':
		return kp_get_unit_instance(name);
	case 'I':
		return unescape_name(kp_get_unit_instance(name));
	case 'p':
		return get_prefix(name);
	case 'P':
		return unescape_name(get_prefix(name));
	case 'j':
		return get_last_component(name);
	case 'J':
		return unescape_name(get_last_component(name));
	default:
		return expand_system_specifier(letter);
	}
}

char *kp_expand_specifiers(const char *text, const char *name, struct kp_error *error)
{
	char *expanded;
	size_t size;
	FILE *out = kp_check_alloc(open_memstream(&expanded, &size));

	for (const char *at = text; *at; at++) {
		if (*at != '%' || !at[1]) {
			fputc(*at, out);
			continue;
		}

		char *value = expand_specifier(*++at, name);

		if (!value) {
			kp_error_set(
				error,
				"cannot expand %%%c in \"%s\" of %s; replace it with its value",
				*at, text, name);
			fclose(out);
			free(expanded);
			return nullptr;
		}
		fputs(value, out);
		free(value);
	}
	fclose(out);
	return kp_check_alloc(expanded);
}
