/* Symbolization uses only the build that was profiled. */
#include <sys/stat.h>

#include "lib/elf/symbols.h"
#include "tests/support/profile_builder.h"

#define VOLUME_SYMBOL "_ZN6shapes3BoxIiE6volumeEi"

static uint64_t parse_first_address(const char *shell_command)
{
	const uint64_t address = strtoull(OK(SHELL(shell_command)).out, nullptr, 16);

	ck_assert_msg(address != 0, "no address from: %s", shell_command);
	return address;
}

static uint64_t find_symbol_address(const char *file, const char *symbol)
{
	return parse_first_address(format_string("nm '%s' | grep ' %s$'", file, symbol));
}

static void copy_program(const char *source, const char *flags)
{
	const char *built = build_program(source, BUILD(.flags = flags));

	require_tool("nm");
	copy_file(built, "app");
	ck_assert_int_eq(chmod("app", 0755), 0);
}

/* Saves an unsymbolized profile with one sample at `address`, as the runtime would. */
static const char *save_single_sample_profile(const struct kp_object_identity *identity,
					      const char *path, uint64_t address)
{
	struct profile_builder *builder = create_profile_builder(1);
	const kp_id object = kp_profile_add_object(&builder->profile, identity, path);

	add_samples_at(builder, 1, kp_profile_add_location(&builder->profile, object, address));
	return save_profile(builder, "one.kprof");
}

static const char *save_sample_in_app(uint64_t address)
{
	struct kp_symbol_table elf;

	ck_assert_int_eq(kp_symbol_table_load(&elf, "app", nullptr), 0);
	return save_single_sample_profile(&elf.identity,
					  format_string("%s/app", scratch_directory()), address);
}

static const char *get_top_function_name(const char *profile)
{
	return get_string(json_array_get(json_object_get(REPORT(profile), "functions"), 0), "name");
}

static const char *symbolize_address(uint64_t address)
{
	return get_top_function_name(save_sample_in_app(address));
}

TEST(names_are_demangled_and_the_public_alias_wins)
{
	copy_program("views/names.cc", nullptr);
	ck_assert_str_eq(symbolize_address(find_symbol_address("app", VOLUME_SYMBOL) + 1),
			 "shapes::Box<int>::volume(int)");
	ck_assert_str_eq(symbolize_address(find_symbol_address("app", "__internal_fetch")),
			 "fetch");
}

static const char *const demangling_cases[][2] = {
	{ "_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write" },
	{ "_RNvCs1234_7mycrate3foo", "mycrate::foo" },
	{ "_Z4workv.isra.0", "work() [clone .isra.0]" },
	{ "_Z4workv@plt", "work()@plt" },
	{ "_Zealous", "_Zealous" },
	{ "f", "f" },
};

TEST_EACH(cxx_and_rust_symbols_are_demangled, demangling_cases)
{
	struct profile_builder *builder = create_profile_builder(1);

	ADD_SAMPLES(builder, 1, demangling_cases[_i][0]);
	ck_assert_str_eq(get_top_function_name(save_profile(builder, "one.kprof")),
			 demangling_cases[_i][1]);
}

/* With few samples, the ELF reader loads symbols and their names individually. */
TEST(large_function_with_long_name_resolves_at_every_offset)
{
	const char *name = format_string("f%0*d", 3000, 0);

	write_text(
		"long.c",
		format_string(
			"void %s(void) { __asm__(\".fill 20000\"); }\nint main(void) { return 0; }\n",
			name));
	require_tool("nm");
	OK(SHELL("cc long.c -o app"));

	const uint64_t start = parse_first_address("nm app | grep ' f00'");

	for (uint64_t offset = 0; offset < 20000; offset += 3999)
		ck_assert_str_eq(symbolize_address(start + offset), name);
}

TEST(plt_stubs_are_symbolized)
{
	copy_program("views/names.cc", nullptr);
	ck_assert_str_eq(
		symbolize_address(parse_first_address("objdump -d app | grep '<getpid@plt>:'") + 4),
		"getpid@plt");
}

static const char *const strip_commands[] = { "strip app", "strip --discard-all app" };

TEST_EACH(stripped_code_is_not_attributed_to_preceding_symbol, strip_commands)
{
	copy_program("views/names.cc", "-rdynamic");

	const uint64_t hidden = find_symbol_address("app", "hidden"),
		       fetch = find_symbol_address("app", "fetch");

	OK(SHELL(strip_commands[_i]));
	ck_assert_str_eq(symbolize_address(fetch + 1), "fetch");
	ck_assert_str_eq(symbolize_address(hidden + 5), format_string("app+0x%lx", hidden));
}

TEST(a_symbol_without_a_size_stops_at_the_next_function)
{
	copy_program("views/names.cc", "-fno-toplevel-reorder");

	const uint64_t dummy = find_symbol_address("app", "frame_dummy"),
		       fetch = find_symbol_address("app", "fetch");

	OK(SHELL("strip -N fetch -N __internal_fetch app"));
	ck_assert_str_eq(symbolize_address(dummy + 1), "frame_dummy");
	ck_assert_str_eq(symbolize_address(fetch + 1), format_string("app+0x%lx", fetch));
}

static const char *const build_id_flags[] = { "-Wl,--build-id", "-Wl,--build-id=none" };

TEST_EACH(debuglink_is_followed_only_to_matching_build, build_id_flags)
{
	const char *other_build = build_program("views/names.cc", BUILD(.flags = "-O1"));

	copy_program("views/names.cc", build_id_flags[_i]);

	const uint64_t hidden = find_symbol_address("app", "hidden");

	OK(SHELL("objcopy --only-keep-debug app app.dbg && strip app && "
		 "objcopy --add-gnu-debuglink=app.dbg app && mkdir .debug && mv app.dbg .debug"));
	ck_assert_str_eq(symbolize_address(hidden), "hidden");
	ASSERT_CONTAINS(OK(KGMONCTL("report", "--lines", "one.kprof")).out, "names.cc:");
	copy_file(other_build, ".debug/app.dbg");
	ck_assert_str_eq(symbolize_address(hidden), format_string("app+0x%lx", hidden));
}

TEST(debuglink_file_installed_later_resolves_saved_profile)
{
	copy_program("views/names.cc", nullptr);

	const uint64_t hidden = find_symbol_address("app", "hidden");

	OK(SHELL("objcopy --only-keep-debug app app.dbg && strip app && "
		 "objcopy --add-gnu-debuglink=app.dbg app && mv app.dbg away"));
	OK(KGMONCTL("dump", "-o", "saved.kprof", save_sample_in_app(hidden)));
	ck_assert_str_eq(get_top_function_name("saved.kprof"), format_string("app+0x%lx", hidden));
	ck_assert_int_eq(rename("away", "app.dbg"), 0);
	ck_assert_str_eq(get_top_function_name("saved.kprof"), "hidden");
}

TEST(exe_option_locates_renamed_executable)
{
	copy_program("views/names.cc", nullptr);

	const char *profile = save_sample_in_app(find_symbol_address("app", "hidden"));

	ck_assert_int_eq(rename("app", "app.old"), 0);
	ck_assert_str_eq(get_top_function_name(profile), "[app]");
	ck_assert_ptr_nonnull(find_function(REPORT("--exe", "app.old", profile), "hidden"));
	EXPECT_STATUS(KGMONCTL("report", "--exe", "absent", profile), 1);
}

TEST(a_debug_file_installed_later_is_found_by_build_id)
{
	copy_program("views/names.cc", "-Wl,--build-id=0xabcdef0123456789");

	const uint64_t hidden = find_symbol_address("app", "hidden");

	OK(SHELL("mkdir -p store/.build-id/ab && objcopy --only-keep-debug app "
		 "store/.build-id/ab/cdef0123456789.debug && strip app"));
	OK(KGMONCTL("merge", "-o", "saved.kprof", save_sample_in_app(hidden)));
	ck_assert_str_eq(get_top_function_name("saved.kprof"), format_string("app+0x%lx", hidden));
	unlink("app");
	setenv("KERNELPROF_SYMBOL_PATH", "/nowhere:store", 1);
	ck_assert_str_eq(get_top_function_name("saved.kprof"), "hidden");
}

TEST_EACH(mismatched_build_is_ignored_and_saved_symbols_persist, build_id_flags)
{
	const char *other_build = build_program("views/names.cc", BUILD(.flags = "-O1"));

	copy_program("views/names.cc", build_id_flags[_i]);
	OK(KGMONCTL("merge", "-o", "saved.kprof",
		    save_sample_in_app(find_symbol_address("app", "hidden"))));
	copy_file(other_build, "app");
	ck_assert_str_eq(get_top_function_name("one.kprof"), "[app]");
	ASSERT_CONTAINS(OK(KGMONCTL("report", "one.kprof")).out, "another build");
	ck_assert_str_eq(get_top_function_name("saved.kprof"), "hidden");
	ASSERT_CONTAINS(OK(KGMONCTL("report", "--lines", "saved.kprof")).out, "names.cc:");
}

static const char *const invalid_elf_commands[] = { "mkfifo app", "mkdir app",
						    "ln -s /dev/zero app", "echo text > app",
						    "head -c 2000 real > app" };

TEST_EACH(invalid_elf_file_is_skipped, invalid_elf_commands)
{
	copy_program("views/names.cc", nullptr);
	save_sample_in_app(find_symbol_address("app", "hidden"));
	OK(SHELL(format_string("mv app real && %s", invalid_elf_commands[_i])));
	ck_assert_str_eq(get_top_function_name("one.kprof"), "[app]");
}

/* The build ID is intact, so the corrupt file passes the identity check. */
TEST(corrupt_section_headers_do_not_crash)
{
	copy_program("views/names.cc", "-pg -Wl,--build-id");

	const char *profile = save_sample_in_app(find_symbol_address("app", "_start") + 1);
	size_t size;
	char *bytes = read_file("app", &size);
	const size_t section_table_offset = ((const Elf64_Ehdr *)bytes)->e_shoff;
	unsigned seed = 1;

	for (int iteration = 0; iteration < 60; iteration++) {
		for (int i = 0; i < 4; i++)
			bytes[section_table_offset +
			      (size_t)rand_r(&seed) % (size - section_table_offset)] =
				(char)rand_r(&seed);
		write_file("app", bytes, size);
		ck_assert_str_ne(get_top_function_name(profile), "");
	}
}

TEST(deleted_executable_is_symbolized_while_running)
{
	copy_program("views/whole.c", nullptr);

	struct process *app = START_PROFILED(INJECT_PRELOAD, "./app", "ready");

	read_line(app);
	unlink("app");
	write_text("app", "another build");
	ck_assert_int_eq(get_calls(REPORT(format_pid(app)), "draw"), 1);
	OK(finish_process(app));
}

static const struct build call_encodings[] = {
	{ .injection_mode = INJECT_PRELOAD },
	{ .injection_mode = INJECT_PRELOAD, .compiler = CLANG },
	{ .injection_mode = INJECT_STATIC },
};

TEST_EACH(a_function_that_was_not_called_has_zero_calls_and_libc_has_none, call_encodings)
{
	const char *executable = build_program("views/whole.c", call_encodings[_i]);
	struct process *app =
		START_PROFILED(call_encodings[_i].injection_mode, executable, "ready");

	read_line(app);
	OK(KGMONCTL("reset", format_pid(app)));
	for (int i = 0; i < 50; i++)
		send_request(app, "again");

	const json_t *report = REPORT(format_pid(app));

	ck_assert_int_eq(get_calls(report, "scale.constprop.0"), 50);
	ck_assert(json_is_integer(json_object_get(find_function(report, "main"), "calls")));
	ck_assert_int_eq(get_calls(report, "main"), 0);
	ck_assert(json_is_null(json_object_get(find_function(report, "_start"), "calls")));
	OK(finish_process(app));
}

static const struct build dwarf_builds[] = { { .flags = "-gdwarf-4" },
					     { .flags = "-gdwarf-5 -gz" },
					     { .compiler = CLANG } };

TEST_EACH(lines_show_inlined_functions, dwarf_builds)
{
	const char *app = build_program("views/inlined.c", dwarf_builds[_i]);
	const char *source = source_path("tests/programs/views/inlined.c");
	const long hot_line =
		strtol(OK(RUN("grep", "-n", "the hot line", source)).out, nullptr, 10);

	OK(RUN_PROFILED(INJECT_RUN, app));

	const json_t *line = json_array_get(json_object_get(REPORT("--lines"), "lines"), 0);

	ck_assert_str_eq(get_string(line, "name"), "outer");
	ck_assert_str_eq(get_string(line, "inlined"), "inner");
	ck_assert_str_eq(get_string(find_function(REPORT("--lines"), "main"), "file"), source);
	ASSERT_CONTAINS(OK(KGMONCTL("report", "--lines")).out,
			format_string("inlined.c:%ld  inner inlined in outer", hot_line));
}

static const char *const dwarf_flags[] = { "-O0 -gdwarf-4", "-O0 -gdwarf-5", "-gdwarf-5 -gz" };

TEST_EACH(header_lines_are_not_attributed_to_including_file, dwarf_flags)
{
	copy_program("views/names.cc", dwarf_flags[_i]);
	save_sample_in_app(find_symbol_address("app", "_ZL9in_headeri"));
	ASSERT_CONTAINS(OK(KGMONCTL("report", "--lines", "one.kprof")).out, "first.h:6 ");
	save_sample_in_app(find_symbol_address("app", "main"));
	ASSERT_CONTAINS(OK(KGMONCTL("report", "--lines", "one.kprof")).out, "names.cc:");
}

TEST(kernel_symbols_require_same_boot_or_build_id)
{
	const uint64_t text = strtoull(SHELL("grep ' _stext$' /proc/kallsyms").out, nullptr, 16);

	if (text == 0)
		skip("/proc/kallsyms shows no addresses");

	const uint64_t offset = parse_first_address("grep ' vfs_read$' /proc/kallsyms") - text;
	struct kp_object_identity kernel = { .kind = KP_OBJECT_KERNEL,
					     .text_start = 0x1000,
					     .text_end = 1ULL << 30,
					     .load_bias = text - 0x1000 };

	ck_assert_str_eq(get_top_function_name(
				 save_single_sample_profile(&kernel, "[kernel]", 0x1001 + offset)),
			 "vfs_read");
	kernel.build_id_size = 20;
	memset(kernel.build_id, 0x5a, kernel.build_id_size);
	ck_assert_str_eq(get_top_function_name(
				 save_single_sample_profile(&kernel, "[kernel]", 0x1001 + offset)),
			 "[kernel]");
}

/* Moves the segment count into section 0, as for a file with PN_XNUM segments or more. */
static void extend_segment_count(const char *path)
{
	size_t size;
	char *bytes = read_file(path, &size);
	Elf64_Ehdr *header = (Elf64_Ehdr *)bytes;
	FILE *file = fopen(path, "w");

	ck_assert_uint_eq(header->e_shnum, 0);
	((Elf64_Shdr *)(bytes + header->e_shoff))->sh_info = header->e_phnum;
	header->e_phnum = PN_XNUM;
	ck_assert_uint_eq(fwrite(bytes, 1, size, file), size);
	fclose(file);
}

TEST(extended_section_numbering_keeps_names)
{
	struct kp_symbol_table elf;

	require_tool("cc");
	require_tool("ld.gold");
	OK(SHELL(
		"awk 'BEGIN { for (i = 0; i < 66000; i++) printf \""
		".section code%d,\\\"ax\\\"\\n.type f%d,%%function\\nf%d: .skip 4\\n.size f%d,4\\n\", "
		"i, i, i, i }' >app.s && cc -fuse-ld=gold -shared -nostdlib app.s -o app"));

	const uint64_t address = find_symbol_address("app", "f65999");

	ck_assert_str_eq(symbolize_address(address), "f65999");
	extend_segment_count("app");
	ck_assert_int_eq(kp_symbol_table_load(&elf, "app", nullptr), 0);
	/* The linker adds __bss_start, _edata and _end to the last section. */
	ck_assert_uint_eq(elf.symbols.count, 66003);
	ck_assert_str_eq(kp_symbol_table_find_by_address(&elf, address)->name, "f65999");
}
