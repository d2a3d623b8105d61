/* Unit tests of kgmonctl's JSON writer and error type. */
#include <errno.h>
#include <math.h>

#include "ctl/base/error.h"
#include "ctl/output/json.h"
#include "tests/support/test.h"

static char *output;
static size_t output_size;

static struct kp_json_writer open_writer(enum kp_json_layout layout)
{
	return (struct kp_json_writer){ .out = open_memstream(&output, &output_size),
					.layout = layout };
}

static void expect_output(struct kp_json_writer *json, const char *expected)
{
	fclose(json->out);
	ck_assert_str_eq(output, expected);
	free(output);
}

static const char *const layouts[] = {
	[KP_JSON_RECORDS] = "{\n \"rows\": [\n  {\"a\": -1, \"b\": []}\n ]\n}\n",
	[KP_JSON_INDENTED] = "{\n \"rows\": [\n  {\n   \"a\": -1,\n   \"b\": []\n  }\n ]\n}\n",
	[KP_JSON_COMPACT] = "{\"rows\":[{\"a\":-1,\"b\":[]}]}\n",
};

TEST_EACH(json_layouts, layouts)
{
	struct kp_json_writer json = open_writer((enum kp_json_layout)_i);

	kp_json_open(&json, nullptr, '{');
	kp_json_open(&json, "rows", '[');
	kp_json_open(&json, nullptr, '{');
	kp_json_put_int(&json, "a", -1);
	kp_json_open(&json, "b", '[');
	kp_json_close(&json, ']');
	kp_json_close(&json, '}');
	kp_json_close(&json, ']');
	kp_json_close(&json, '}');
	expect_output(&json, layouts[_i]);
}

TEST(json_strings_are_ascii)
{
	struct kp_json_writer json = open_writer(KP_JSON_COMPACT);

	kp_json_put_string(&json, nullptr, "\"\\\n\x01<\xc2\x9b\xf0\x9f\x94\xa5\xff");
	json.escapes_for_display = true;
	kp_json_put_string(&json, nullptr, "<\n");
	expect_output(&json,
		      "\"\\\"\\\\\\n\\u0001<\\u009B\\uD83D\\uDD25\\\\xff\",\"\\u003C\\\\x0a\"");
}

TEST(json_number_limits)
{
	struct kp_json_writer json = open_writer(KP_JSON_COMPACT);

	kp_json_put_double(&json, nullptr, 2);
	kp_json_put_double(&json, nullptr, 1.5e-7);
	kp_json_put_double(&json, nullptr, NAN);
	kp_json_put_int(&json, nullptr, INT64_MIN);
	kp_json_put_count(&json, nullptr, UINT64_MAX);
	expect_output(&json, "2.0,1.5e-7,null,-9223372036854775808,1.84467440737096e19");
}

TEST(error_can_wrap_its_own_message)
{
	struct kp_error error;

	errno = ENOENT;
	ck_assert(!kp_error_set(&error, "open: %m"));
	ck_assert_int_eq(error.status, KP_EXIT_FAILED);
	ck_assert(!kp_error_set_usage(&error, "--exe: %s", error.message));
	ck_assert_int_eq(error.status, KP_EXIT_USAGE);
	ck_assert_str_eq(error.message, "--exe: open: No such file or directory");
}
