/* Loads and calls builds of scenarios/plugin.c. */
#ifndef KP_TESTS_PROGRAMS_PLUGINS_H
#define KP_TESTS_PROGRAMS_PLUGINS_H

#include <dlfcn.h>

#include "tests/programs/work.h"

typedef void plugin_entry(long calls, double ms_per_call, void (*callback)(void));

UNINSTRUMENTED void *load_plugin(const char *path)
{
	void *plugin = dlopen(path, RTLD_NOW);

	REQUIRE(plugin);
	return plugin;
}

UNINSTRUMENTED plugin_entry *get_plugin_entry(void *plugin)
{
	return (plugin_entry *)dlsym(plugin, "enter_plugin");
}

/* Loads the plugin at `path`, calls its function `calls` times and unloads it. */
UNINSTRUMENTED void run_plugin(const char *path, long calls, double ms_per_call)
{
	void *plugin = load_plugin(path);

	get_plugin_entry(plugin)(calls, ms_per_call, NULL);
	REQUIRE(dlclose(plugin) == 0);
}

#endif
