#include "ctl/collector/kernel_text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "ctl/base/clock.h"
#include "ctl/base/memory.h"
#include "ctl/proc/kernel.h"
#include "ctl/proc/process.h"
#include "lib/elf/reader.h"

static constexpr uint64_t MODULES_MAX_AGE_NS = 2 * KP_NS_PER_SECOND;
static constexpr uint64_t MODULES_RETRY_NS = KP_NS_PER_SECOND / 5;
#define JIT_REGION_SIZE (1ULL << 30)

struct kp_kernel_module {
	uint64_t start;
	uint64_t size;
	char name[KP_NAME_BYTES];
	kp_ref object;
};

static const char *const marker_names[KP_MARKER_COUNT] = {
	"_stext",
	"_etext",
	"_einittext",
	"__irqentry_text_start",
	"__irqentry_text_end",
	"__softirqentry_text_start",
	"__softirqentry_text_end",
};

/* Stops the iteration once all markers are found. */
static bool match_marker(void *context, const struct kp_kallsyms_entry *entry)
{
	uint64_t *markers = context;
	bool is_incomplete = false;

	for (size_t i = 0; i < KP_MARKER_COUNT; i++) {
		if (entry->name[0] == '_' && !*entry->module &&
		    strcmp(entry->name, marker_names[i]) == 0)
			markers[i] = entry->address;
		is_incomplete |= !markers[i];
	}
	return is_incomplete;
}

/* Reads KERNELOFFSET from the VMCOREINFO note of /proc/kcore. */
static bool read_kcore_kaslr_offset(uint64_t *kaslr_offset)
{
	static const char key[] = "KERNELOFFSET=";
	const int fd = open("/proc/kcore", O_RDONLY | O_CLOEXEC);
	struct kp_elf_reader core;
	struct kp_buffer notes = {};
	const char *value = nullptr;

	if (fd < 0)
		return false;
	const Elf64_Phdr *segment =
		kp_elf_open(&core, fd) == 0 ? kp_elf_segment_of_type(&core, PT_NOTE) : nullptr;
	if (segment && kp_elf_read_part(&core, &notes, segment->p_offset, segment->p_filesz) &&
	    (value = memmem(notes.bytes, notes.size, key, strlen(key))))
		*kaslr_offset = strtoull(value + strlen(key), nullptr, 16);
	kp_buffer_release(&notes);
	kp_elf_close(&core);
	close(fd);
	return value != nullptr;
}

/* The link-time address of _stext in the default configuration. */
static uint64_t get_default_text_start([[maybe_unused]] const char *release)
{
#ifdef __aarch64__
	if (strverscmp(release, "6.5") >= 0)
		return 0xffff800080010000;
	return strverscmp(release, "5.17") >= 0 ? 0xffff800008010000 : 0xffff800010010000;
#else
	return 0xffffffff81000000;
#endif
}

static uint64_t find_kaslr_offset(uint64_t text_start)
{
	uint64_t linked[KP_MARKER_COUNT] = {};
	struct utsname system;
	uint64_t kaslr_offset;

	if (read_kcore_kaslr_offset(&kaslr_offset))
		return kaslr_offset;
	uname(&system);
	char *map = kp_xasprintf("/boot/System.map-%s", system.release);
	kp_parse_kallsyms(map, match_marker, linked);
	free(map);
	return text_start -
	       (linked[KP_MARKER_TEXT_START] ?: get_default_text_start(system.release));
}

bool kp_kernel_text_load(struct kp_kernel_text *text, struct kp_error *error)
{
	*text = (struct kp_kernel_text){};
	if (!kp_parse_kallsyms("/proc/kallsyms", match_marker, text->markers))
		return kp_error_set(
			error,
			"cannot read /proc/kallsyms; the kernel needs CONFIG_KALLSYMS, and a container hides the file");
	if (!text->markers[KP_MARKER_TEXT_START] || !text->markers[KP_MARKER_TEXT_END])
		return kp_error_set(
			error,
			"the kernel hides its addresses: kernel.kptr_restrict is %ld; run 'sysctl kernel.kptr_restrict=1', and keep CAP_SYSLOG",
			kp_read_kernel_sysctl("kptr_restrict", 0));
	/* The boot CPU's idle task keeps frames in .init.text. */
	text->markers[KP_MARKER_TEXT_END] =
		KP_MAX(text->markers[KP_MARKER_TEXT_END], text->markers[KP_MARKER_INIT_END]);
	text->kaslr_offset = find_kaslr_offset(text->markers[KP_MARKER_TEXT_START]);
	return true;
}

void kp_kernel_text_release(struct kp_kernel_text *text)
{
	free(text->modules);
	text->modules = nullptr;
	text->module_count = 0;
}

kp_ref kp_kernel_text_add_object(struct kp_kernel_text *text, struct kp_recorder *recorder)
{
	struct kp_object_identity identity = {
		.start = text->markers[KP_MARKER_TEXT_START] - text->kaslr_offset,
		.text_start = text->markers[KP_MARKER_TEXT_START] - text->kaslr_offset,
		.text_end = text->markers[KP_MARKER_TEXT_END] - text->kaslr_offset,
		.load_bias = text->kaslr_offset,
		.kind = KP_OBJECT_KERNEL,
	};

	kp_read_kernel_build_id(nullptr, &identity);
	text->object = kp_add_object(recorder, &identity, "[kernel]");
	return text->object;
}

/* Lines are "NAME SIZE USERS DEPENDENTS STATE ADDRESS". */
static bool parse_module_line(void *context, char *line)
{
	struct kp_kernel_text *text = context;
	struct kp_kernel_module module = {};

	if (sscanf(line, "%63s %" SCNu64 " %*s %*s %*s %" SCNx64, module.name, &module.size,
		   &module.start) == 3)
		*KP_APPEND(text->modules, text->module_count) = module;
	return true;
}

static void refresh_modules(struct kp_kernel_text *text, uint64_t max_age_ns)
{
	const uint64_t now = kp_read_clock(CLOCK_MONOTONIC);

	if (text->modules_read_ns && now - text->modules_read_ns < max_age_ns)
		return;
	kp_kernel_text_release(text);
	kp_for_each_line("/proc/modules", parse_module_line, text);
	text->modules_read_ns = now;
}

/* A module's size includes its data, which may not be contiguous, so ranges can overlap. */
static struct kp_kernel_module *find_module(const struct kp_kernel_text *text, uint64_t address)
{
	struct kp_kernel_module *nearest = nullptr;

	for (size_t i = 0; i < text->module_count; i++) {
		struct kp_kernel_module *module = &text->modules[i];

		if (address - module->start < module->size &&
		    (!nearest || module->start > nearest->start))
			nearest = module;
	}
	return nearest;
}

static kp_ref add_module(struct kp_recorder *recorder, const char *name, uint64_t start,
			 uint64_t size)
{
	struct kp_object_identity identity = { .text_end = size,
					       .load_bias = start,
					       .kind = KP_OBJECT_MODULE };
	char text[2 * KP_NAME_BYTES];

	kp_read_kernel_build_id(name, &identity);
	snprintf(text, sizeof text, "[%s]", name);
	return kp_add_object(recorder, &identity, text);
}

static bool is_in_range(const struct kp_kernel_text *text, enum kp_kernel_marker start,
			uint64_t address)
{
	return address >= text->markers[start] && address < text->markers[start + 1];
}

kp_location kp_kernel_text_resolve(struct kp_kernel_text *text, struct kp_recorder *recorder,
				   uint64_t address)
{
	if (is_in_range(text, KP_MARKER_TEXT_START, address))
		return kp_location_of(text->object, address - text->markers[KP_MARKER_TEXT_START]);
	refresh_modules(text, find_module(text, address) ? MODULES_MAX_AGE_NS : MODULES_RETRY_NS);

	struct kp_kernel_module *module = find_module(text, address);

	if (module && !module->object)
		module->object = add_module(recorder, module->name, module->start, module->size);
	if (module)
		return kp_location_of(module->object, address - module->start);

	/* Any other address is JIT-compiled code. */
	const struct kp_object_identity generated = {
		.text_end = JIT_REGION_SIZE,
		.load_bias = address / JIT_REGION_SIZE * JIT_REGION_SIZE,
		.file_mtime_ns = address / JIT_REGION_SIZE, /* makes the identity unique */
		.kind = KP_OBJECT_MODULE,
	};

	return kp_location_of(kp_add_object(recorder, &generated, "[bpf]"),
			      address % JIT_REGION_SIZE);
}

bool kp_kernel_text_is_interrupt(const struct kp_kernel_text *text, uint64_t address)
{
	return is_in_range(text, KP_MARKER_IRQ_START, address) ||
	       is_in_range(text, KP_MARKER_SOFTIRQ_START, address);
}
