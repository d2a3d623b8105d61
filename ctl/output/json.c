#include "ctl/output/json.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ctl/base/escape.h"
#include "ctl/output/number.h"

static void write_raw(const struct kp_json_writer *json, const char *text)
{
	for (; json->out && *text; text++)
		putc_unlocked(*text, json->out);
}

static void begin_line(const struct kp_json_writer *json)
{
	write_raw(json, "\n");
	for (unsigned i = 0; json->layout != KP_JSON_COMPACT && i < json->depth; i++)
		write_raw(json, " ");
}

static void begin_member(struct kp_json_writer *json, const char *key)
{
	const bool is_compact = json->layout == KP_JSON_COMPACT;
	const bool has_own_line = json->layout == KP_JSON_INDENTED || json->depth == 1 || !key;

	if (json->has_member)
		write_raw(json, ",");
	if (json->breaks_line || (!is_compact && json->depth > 0 && has_own_line))
		begin_line(json);
	else if (!is_compact && json->has_member)
		write_raw(json, " ");
	json->has_member = true;
	json->breaks_line = false;
	if (!key)
		return;
	write_raw(json, "\"");
	write_raw(json, key);
	write_raw(json, is_compact ? "\":" : "\": ");
}

static void put_literal(struct kp_json_writer *json, const char *key, const char *literal)
{
	begin_member(json, key);
	write_raw(json, literal);
}

void kp_json_open(struct kp_json_writer *json, const char *key, char bracket)
{
	put_literal(json, key, (char[]){ bracket, '\0' });
	json->depth++;
	json->has_member = false;
}

void kp_json_close(struct kp_json_writer *json, char bracket)
{
	json->depth--;
	if (json->has_member && json->layout != KP_JSON_COMPACT &&
	    (json->layout == KP_JSON_INDENTED || json->depth == 0 || bracket == ']'))
		begin_line(json);
	write_raw(json, (char[]){ bracket, '\0' });
	json->has_member = json->depth > 0;
	if (json->depth == 0)
		write_raw(json, "\n");
}

void kp_json_break_line(struct kp_json_writer *json)
{
	json->breaks_line = true;
}

static void write_code_point(const struct kp_json_writer *json, uint32_t code_point)
{
	static const char short_escapes[0x80] = { ['"'] = '"',  ['\\'] = '\\', ['\b'] = 'b',
						  ['\f'] = 'f', ['\n'] = 'n',  ['\r'] = 'r',
						  ['\t'] = 't' };

	if (code_point >= 0x10000) /* a UTF-16 surrogate pair */
		fprintf(json->out, "\\u%04X\\u%04X", 0xd800 + ((code_point - 0x10000) >> 10),
			0xdc00 + (code_point & 0x3ff));
	else if (code_point < 0x80 && short_escapes[code_point])
		fprintf(json->out, "\\%c", short_escapes[code_point]);
	else if (code_point < ' ' || code_point >= 0x80 ||
		 (code_point == '<' && json->escapes_for_display))
		fprintf(json->out, "\\u%04X", code_point);
	else
		putc_unlocked((int)code_point, json->out);
}

void kp_json_put_string(struct kp_json_writer *json, const char *key, const char *text)
{
	if (!text || !json->out) {
		kp_json_put_null(json, key);
		return;
	}

	char *valid =
		json->escapes_for_display ? kp_escape_text(text) : kp_escape_invalid_utf8(text);

	put_literal(json, key, "\"");
	for (const unsigned char *next = (unsigned char *)valid; *next;) {
		uint32_t code_point = *next;

		next += code_point < 0x80 ? 1 : kp_decode_utf8(next, &code_point);
		write_code_point(json, code_point);
	}
	write_raw(json, "\"");
	free(valid);
}

void kp_json_put_address(struct kp_json_writer *json, const char *key, uint64_t address)
{
	char text[24];

	snprintf(text, sizeof(text), "\"0x%" PRIx64 "\"", address);
	put_literal(json, key, text);
}

void kp_json_put_null(struct kp_json_writer *json, const char *key)
{
	put_literal(json, key, "null");
}

void kp_json_put_bool(struct kp_json_writer *json, const char *key, bool value)
{
	put_literal(json, key, value ? "true" : "false");
}

void kp_json_put_int(struct kp_json_writer *json, const char *key, int64_t value)
{
	put_literal(json, key, value < 0 ? "-" : "");
	write_raw(json,
		  kp_format_count(value < 0 ? -(uint64_t)value : (uint64_t)value, false).text);
}

/* Always has a fraction or an exponent, so that parsers do not take it for an integer. */
void kp_json_put_double(struct kp_json_writer *json, const char *key, double value)
{
	char text[32];

	if (!isfinite(value)) {
		kp_json_put_null(json, key);
		return;
	}
	snprintf(text, sizeof(text), "%.15g", value);

	char *exponent = strchr(text, 'e');

	if (exponent) /* remove its plus sign and leading zeros */
		snprintf(exponent, sizeof("e-308"), "e%ld",
			 strtol(exponent + 1, nullptr, 10) % 1000);
	put_literal(json, key, text);
	if (!strpbrk(text, ".e"))
		write_raw(json, ".0");
}

void kp_json_put_count(struct kp_json_writer *json, const char *key, uint64_t count)
{
	if (count > INT64_MAX)
		kp_json_put_double(json, key, (double)count);
	else
		put_literal(json, key, kp_format_count(count, false).text);
}

void kp_json_put_count_if(struct kp_json_writer *json, const char *key, bool is_known,
			  uint64_t count)
{
	if (is_known)
		kp_json_put_count(json, key, count);
	else
		kp_json_put_null(json, key);
}

void kp_json_put_weight(struct kp_json_writer *json, const char *key, bool is_time, uint64_t weight)
{
	if (is_time)
		put_literal(json, key, kp_format_exact_seconds(weight).text);
	else
		kp_json_put_count(json, key, weight);
}
