/* Runs a script in Duktape, with print() and the variable `rounds`. Usage: duk SCRIPT [ROUNDS] */
#include <duktape.h>
#include <stdio.h>
#include <stdlib.h>

static duk_ret_t print(duk_context *context)
{
	puts(duk_safe_to_string(context, 0));
	return 0;
}

int main(int argc, char **argv)
{
	static char script[1 << 16];
	FILE *file = argc > 1 ? fopen(argv[1], "r") : NULL;

	if (!file || fread(script, 1, sizeof script - 1, file) == 0)
		return 2;
	fclose(file);

	duk_context *context = duk_create_heap_default();

	duk_push_c_function(context, print, 1);
	duk_put_global_string(context, "print");
	duk_push_number(context, argc > 2 ? strtod(argv[2], NULL) : 1);
	duk_put_global_string(context, "rounds");
	if (duk_peval_string(context, script) != 0) {
		fprintf(stderr, "%s\n", duk_safe_to_string(context, -1));
		return 1;
	}
	duk_destroy_heap(context);
	return 0;
}
