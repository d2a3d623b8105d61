#include "tests/support/harness.h"

json_t *parse_json(const char *text)
{
	json_error_t error;
	json_t *value = json_loads(text, 0, &error);

	ck_assert_msg(value, "bad JSON at line %d: %s\n%.1000s", error.line, error.text, text);
	return value;
}

double get_number(const json_t *object, const char *path)
{
	char *keys = format_string("%s", path);

	for (const char *key; (key = strsep(&keys, "."));)
		object = json_object_get(object, key);
	ck_assert_msg(json_is_number(object), "there is no number at \"%s\"", path);
	return json_number_value(object);
}

json_t *read_report(const char *const *arguments)
{
	const char *const *argv = join_lists(LIST(kgmonctl_path(), "report", "--json"), arguments);

	return parse_json(OK(run_command((struct command){ .argv = argv })).out);
}

static const char *get_string(const json_t *entry, const char *key)
{
	const char *text = json_string_value(json_object_get(entry, key));

	return text ? text : "";
}

json_t *find_function(const json_t *report, const char *name)
{
	size_t i;
	json_t *function;

	json_array_foreach(json_object_get(report, "functions"), i,
			   function) if (strcmp(get_string(function, "name"), name) ==
					 0) return function;
	return nullptr;
}

double sum_function_field(const json_t *report, const char *name, const char *key)
{
	double sum = 0;
	size_t i;
	json_t *function;

	json_array_foreach(json_object_get(report, "functions"), i,
			   function) if (strcmp(get_string(function, "name"), name) == 0) sum +=
		json_number_value(json_object_get(function, key));
	return sum;
}

int64_t get_calls(const json_t *report, const char *name)
{
	return (int64_t)sum_function_field(report, name, "calls");
}

double get_self_seconds(const json_t *report, const char *name)
{
	return sum_function_field(report, name, "self_seconds");
}

double get_total_seconds(const json_t *report, const char *name)
{
	return sum_function_field(report, name, "total_seconds");
}

int64_t get_arc_calls(const json_t *report, const char *caller, const char *callee)
{
	int64_t sum = 0;
	size_t i;
	json_t *arc;

	json_array_foreach(json_object_get(report, "arcs"), i,
			   arc) if (!strcmp(get_string(arc, "caller"), caller) &&
				    !strcmp(get_string(arc, "callee"), callee)) sum +=
		json_integer_value(json_object_get(arc, "calls"));
	return sum;
}

double get_object_seconds(const json_t *report, const char *object)
{
	double sum = 0;
	size_t i;
	json_t *function;

	json_array_foreach(json_object_get(report, "functions"), i,
			   function) if (strstr(get_string(function, "object"), object)) sum +=
		json_number_value(json_object_get(function, "self_seconds"));
	return sum;
}
