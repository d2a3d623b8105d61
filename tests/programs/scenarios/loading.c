/* Loading and unloading code. The arguments are plug-ins whose functions are `first` and `second`.
 */
#include <link.h>

#include "tests/programs/plugins.h"
#include "tests/programs/scenario.h"

/* Returns the CPU time in ms, which on a slow machine is well above 2 ms for each call. */
UNINSTRUMENTED double time_plugin(const char *path, long call_count)
{
	const double start_ms = get_thread_cpu_ms();

	run_plugin(path, call_count, 2);
	return get_thread_cpu_ms() - start_ms;
}

SCENARIO(plugins_reuse_one_load_address)
{
	const double first_ms = time_plugin(arguments[0], 20);
	const double second_ms = time_plugin(arguments[1], 60);
	const double reloaded_ms = time_plugin(arguments[0], 20);

	EXPECT_CALLS(first, 40);
	EXPECT_CALLS(second, 60);
	EXPECT_SELF_MS(first, first_ms + reloaded_ms);
	EXPECT_SELF_MS(second, second_ms);
}

SCENARIO(hot_plugins_reuse_one_load_address)
{
	for (int i = 0; i < 10; i++) {
		run_plugin(arguments[0], 50000, 0);
		run_plugin(arguments[1], 70000, 0);
	}
	EXPECT_ARC(enter_plugin, first, 500000);
	EXPECT_ARC(enter_plugin, second, 700000);
}

static void *reload_repeatedly(void *path)
{
	for (int i = 0; i < 300; i++)
		run_plugin(path, 100, 0);
	return NULL;
}

SCENARIO(threads_load_and_unload_concurrently)
{
	const pthread_t other = start_thread(reload_repeatedly, arguments[0]);

	reload_repeatedly(arguments[1]);
	join_thread(other);
	EXPECT_CALLS(first, 30000);
	EXPECT_CALLS(second, 30000);
}

SCENARIO(plugin_calls_back)
{
	get_plugin_entry(load_plugin(arguments[0]))(5, 0, work);
	EXPECT_ARC(plugin_calls_back, enter_plugin, 1);
	EXPECT_ARC(enter_plugin, first, 5);
	EXPECT_ARC(enter_plugin, work, 1);
}

SCENARIO(plugin_stays_loaded_until_the_last_dlclose)
{
	void *plugin = load_plugin(arguments[0]);

	run_plugin(arguments[0], 30000, 0);
	get_plugin_entry(plugin)(30000, 0, NULL);
	EXPECT_CALLS(first, 60000);
}

static plugin_entry *inherited_entry;

static void use_both_plugins(void)
{
	inherited_entry(10, 0, NULL);
	run_plugin(arguments[1], 20, 0);
}

SCENARIO(child_uses_inherited_and_new_plugins)
{
	inherited_entry = get_plugin_entry(load_plugin(arguments[0]));
	inherited_entry(1, 0, NULL);
	run_in_child(use_both_plugins);
	EXPECT_CALLS(first, 11);
	EXPECT_CALLS(second, 20);
}

SCENARIO(loads_by_relative_path_then_changes_directory)
{
	REQUIRE(symlink(arguments[0], "relative.so") == 0);

	void *plugin = load_plugin("./relative.so");

	REQUIRE(chdir("/") == 0);
	get_plugin_entry(plugin)(10, 0, NULL);
	EXPECT_CALLS(first, 10);
}

SCENARIO(dlerror_is_preserved)
{
	REQUIRE(!dlopen("/no/such/library.so", RTLD_NOW));
	work();
	join_thread(start_thread(work_in_thread, NULL));
	signal(SIGUSR1, SIG_IGN);
	REQUIRE(dlerror() && !dlerror());
}

static int work_under_loader_lock(struct dl_phdr_info *object, size_t size, void *unused)
{
	(void)object, (void)size, (void)unused;
	work();
	return 1;
}

SCENARIO(runs_with_the_loader_lock_held)
{
	dl_iterate_phdr(work_under_loader_lock, NULL);
}

/* JIT code, which belongs to no ELF object, repeatedly calls an instrumented function. */
SCENARIO(runs_generated_code)
{
#ifdef __x86_64__
	/* push %rax; call *%rdi; pop %rax; ret */
	static const uint8_t code[] = { 0x50, 0xff, 0xd7, 0x58, 0xc3 };
#else
	/* stp x29, x30, [sp, -16]!; blr x0; ldp x29, x30, [sp], 16; ret */
	static const uint32_t code[] = { 0xa9bf7bfd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0 };
#endif
	char *page = map_memory(sizeof code, PROT_READ | PROT_WRITE | PROT_EXEC);
	void (*call)(void (*)(void)) = (void (*)(void (*)(void)))page;

	memcpy(page, code, sizeof code);
	__builtin___clear_cache(page, page + sizeof code);
	for (int i = 0; i < 3000000; i++)
		call(leaf);
	call(work);
	EXPECT_CALLS(leaf, 3000000);
}

static void run_isolated_plugin(void *plugin)
{
	REQUIRE(plugin);
	get_plugin_entry(plugin)(100000, 0, NULL);
	REQUIRE(dlclose(plugin) == 0);
}

/* These libraries bind to glibc's mcount, so their calls are not counted: see kernelprof(7). */
SCENARIO(loads_plugins_with_deepbind_and_dlmopen)
{
	const int saved_stdout = dup(1);

	dup2(open("/dev/null", O_WRONLY), 1);
	run_isolated_plugin(dlopen(arguments[0], RTLD_NOW | RTLD_DEEPBIND));
	run_isolated_plugin(dlmopen(LM_ID_NEWLM, arguments[0], RTLD_NOW));
	dup2(saved_stdout, 1);
	run_plugin(arguments[1], 100000, 0);
	EXPECT_CALLS(second, 100000);
	work();
}

/* Hot reloading: the new build reuses the path and the load address of the old one. */
SCENARIO(reloads_a_rebuilt_plugin)
{
	for (int i = 0; i < 2; i++) {
		unlink("reloaded.so");
		REQUIRE(symlink(arguments[i], "reloaded.so") == 0);
		run_plugin("./reloaded.so", 50000 + i, 0);
	}
	EXPECT_CALLS(first, 50000);
	EXPECT_CALLS(second, 50001);
}

SCENARIO(unloads_a_plugin_then_runs_workload)
{
	run_plugin(arguments[0], 100000, 0);
	EXPECT_CALLS(first, 100000);
	BURN_MS(30);
	join_thread(start_thread(work_in_thread, NULL));
}

SCENARIO(calls_a_plugin_then_runs_workload)
{
	get_plugin_entry(load_plugin(arguments[0]))(0, 0, NULL);
	work();
}

/* Most of dlsym's time is in ld.so. */
SCENARIO(looks_up_symbols)
{
	for (const double end_ms = get_thread_cpu_ms() + 200; get_thread_cpu_ms() < end_ms;)
		for (int i = 0; i < 20000; i++)
			REQUIRE(dlsym(RTLD_DEFAULT, "getpid"));
	call_leaf(1);
}
