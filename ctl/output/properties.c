#include "ctl/output/properties.h"

#include <inttypes.h>
#include <stdarg.h>

#include "ctl/base/error.h"
#include "ctl/base/escape.h"

static constexpr int LABEL_WIDTH = 18;

struct kp_properties kp_properties_open(FILE *out, bool is_json)
{
	struct kp_properties properties = {
		.text_out = is_json ? nullptr : out,
		.json = { .out = is_json ? out : nullptr, .layout = KP_JSON_INDENTED },
	};

	kp_json_open(&properties.json, nullptr, '{');
	return properties;
}

void kp_properties_close(struct kp_properties *properties)
{
	kp_json_close(&properties->json, '}');
}

void kp_property_printf(struct kp_properties *properties, const char *key, const char *format, ...)
{
	FILE *out = properties->text_out;
	char value[KP_MAX_MESSAGE_SIZE];
	va_list arguments;
	int width = 0;

	if (!out)
		return;
	va_start(arguments, format);
	vsnprintf(value, sizeof(value), format, arguments);
	va_end(arguments);
	for (; key[width]; width++)
		putc(key[width] == '_' ? ' ' : key[width], out);
	fprintf(out, "%*s", width < LABEL_WIDTH ? LABEL_WIDTH - width : 1, "");
	kp_print_escaped(value, out);
	putc('\n', out);
}

void kp_property_string(struct kp_properties *properties, const char *key, const char *text,
			const char *suffix)
{
	kp_json_put_string(&properties->json, key, text);
	kp_property_printf(properties, key, "%s%s", text, suffix);
}

void kp_property_count(struct kp_properties *properties, const char *key, uint64_t count,
		       const char *suffix)
{
	kp_json_put_count(&properties->json, key, count);
	kp_property_printf(properties, key, "%" PRIu64 "%s", count, suffix);
}

void kp_property_bool(struct kp_properties *properties, const char *key, bool is_on)
{
	kp_json_put_bool(&properties->json, key, is_on);
	kp_property_printf(properties, key, "%s", is_on ? "on" : "off");
}
