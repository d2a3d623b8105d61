#include "gmon/format/gmon_out.h"

#include "gmon/format/gmon_format.h"
#include "lib/base/error.h"
#include "lib/config/settings.h"

#define GLIBC_ROUNDING 4

struct cursor {
	const uint8_t *next;
	const uint8_t *end;
	size_t pointer_size;
};

struct gmon_record {
	enum kp_gmon_tag tag;
	uint64_t addresses[2]; /* low and high, or from and self */
	uint32_t calls;
	struct kp_gmon_histogram histogram;
	const uint8_t *counts;
};

struct gmon_decoder {
	struct kp_profile *profile;
	const struct kp_symbol_table *elf;
	kp_id object;
	kp_id process;
	uint64_t outside_caller;
};

/*
 * Returns the address of the consumed bytes, or nullptr if fewer than `size` remain. `to` may be
 * nullptr.
 */
static const uint8_t *read_bytes(struct cursor *cursor, void *to, uint64_t size)
{
	const uint8_t *start = cursor->next;

	if (size > (size_t)(cursor->end - start))
		return nullptr;
	if (to)
		memcpy(to, start, size);
	cursor->next += size;
	return start;
}

/* Returns false at a record that is truncated or invalid. */
static bool read_record(struct cursor *cursor, struct gmon_record *record)
{
	const struct kp_gmon_histogram *histogram = &record->histogram;

	*record = (struct gmon_record){ .tag = *cursor->next++ };
	if (record->tag == KP_GMON_BASIC_BLOCKS)
		return read_bytes(cursor, &record->calls, sizeof record->calls) &&
		       read_bytes(cursor, nullptr,
				  (uint64_t)record->calls * 2 * cursor->pointer_size);
	if (!read_bytes(cursor, &record->addresses[0], cursor->pointer_size) ||
	    !read_bytes(cursor, &record->addresses[1], cursor->pointer_size))
		return false;
	if (record->tag == KP_GMON_ARC)
		return read_bytes(cursor, &record->calls, sizeof record->calls);
	if (record->tag != KP_GMON_HISTOGRAM ||
	    !read_bytes(cursor, &record->histogram, sizeof *histogram))
		return false;
	record->counts = read_bytes(cursor, nullptr, (uint64_t)histogram->bins * sizeof(uint16_t));
	return record->counts && histogram->rate > 0 &&
	       record->addresses[0] <= record->addresses[1];
}

static bool are_records_valid(struct cursor cursor)
{
	struct gmon_record record;

	while (cursor.next < cursor.end)
		if (!read_record(&cursor, &record))
			return false;
	return true;
}

static kp_id add_location(const struct gmon_decoder *decoder, uint64_t address)
{
	const struct kp_object_identity *identity = &decoder->elf->identity;

	if (address < identity->text_start || address >= identity->text_end)
		return KP_ID_UNKNOWN;
	return kp_profile_add_location(decoder->profile, decoder->object, address);
}

/* A bin can straddle functions and padding. As in gprof, its second byte takes precedence. */
static uint64_t select_bin_address(const struct kp_symbol_table *elf, uint64_t low, uint64_t high)
{
	const uint64_t candidates[] = { KP_MIN(low + 1, high - 1), low, high - 1 };

	for (size_t i = 0; i < KP_COUNT_OF(candidates) && low < high; i++)
		if (kp_symbol_table_find_by_address(elf, candidates[i]))
			return candidates[i];
	return low + (high - low) / 2;
}

/* Sets *unit to the weight of `rate` counts. */
static kp_id add_metric(struct gmon_decoder *decoder, const struct kp_gmon_histogram *histogram,
			uint64_t *unit)
{
	char name[sizeof histogram->dimension + 1] = { 0 };

	memcpy(name, histogram->dimension, sizeof histogram->dimension);
	*unit = KP_NS_PER_SECOND;
	if (strcmp(name, "seconds") == 0)
		return kp_profile_add_metric(decoder->profile, "cpu", KP_UNIT_NANOSECONDS);

	const char *prefixes = KP_GMON_PREFIXES;
	const char *prefix = histogram->rate == KP_GMON_PREFIXED_RATE && name[0]
				     ? strchr(prefixes, name[0])
				     : nullptr;

	for (*unit = 1; prefix && prefixes <= prefix; prefixes++)
		*unit *= 1000;
	return kp_profile_add_metric(decoder->profile, name + (prefix != nullptr), KP_UNIT_EVENTS);
}

static void add_histogram(struct gmon_decoder *decoder, const struct gmon_record *record)
{
	const struct kp_gmon_histogram *histogram = &record->histogram;
	const uint64_t low = record->addresses[0];
	const unsigned __int128 width = record->addresses[1] - low;
	uint64_t unit;
	struct kp_bin bin = { .metric = add_metric(decoder, histogram, &unit),
			      .process = decoder->process,
			      .cpu = KP_NO_CPU };

	/* Our files count in units finer than a sample, which must not inflate the sample count. */
	const uint32_t counts_per_sample =
		unit == KP_NS_PER_SECOND ? KP_MAX(histogram->rate / KP_DEFAULT_RATE, 1) : 1;

	if (decoder->profile->out_of_memory)
		return;
	decoder->profile->processes.at[decoder->process].metric = bin.metric;
	decoder->profile->processes.at[decoder->process].rate = histogram->rate / counts_per_sample;
	for (size_t i = 0; i < histogram->bins; i++) {
		uint16_t count;

		memcpy(&count, record->counts + i * sizeof count, sizeof count);
		if (count == 0)
			continue;
		bin.location = add_location(
			decoder,
			select_bin_address(decoder->elf,
					   low + (uint64_t)(width * i / histogram->bins),
					   low + (uint64_t)(width * (i + 1) / histogram->bins)));
		bin.weight.value = (uint64_t)((unsigned __int128)count * unit / histogram->rate);
		bin.weight.samples = KP_ROUND_UP(count, counts_per_sample) / counts_per_sample;
		kp_profile_add_stackless_bin(decoder->profile, &bin);
	}
}

static void add_arc(struct gmon_decoder *decoder, const struct gmon_record *record)
{
	const uint64_t from = record->addresses[0];
	const struct kp_arc arc = {
		.process = decoder->process,
		.caller = from == decoder->outside_caller ? KP_ID_UNKNOWN
							  : add_location(decoder, from),
		.callee = add_location(decoder, record->addresses[1]),
		.calls = record->calls,
	};

	if (arc.calls > 0 && kp_profile_add_arc(decoder->profile, &arc) != KP_NONE)
		decoder->profile->objects.at[decoder->object].flags |= KP_OBJECT_INSTRUMENTED;
}

static void add_process(struct gmon_decoder *decoder, const char *path)
{
	const char *slash = strrchr(path, '/');

	decoder->object = kp_profile_add_object(decoder->profile, &decoder->elf->identity, path);

	const struct kp_process process = { .name = slash ? slash + 1 : path,
					    .rank = -1,
					    .executable = decoder->object,
					    .metric = KP_NONE,
					    .machine = decoder->elf->machine,
					    .finished = true,
					    .instances = 1 };

	decoder->process = kp_profile_add_process(decoder->profile, &process);
	decoder->profile->omissions |= KP_OMITS_STACKS | KP_OMITS_CPUS;
}

static bool has_other_build_id(const struct kp_gmon_header *header,
			       const struct kp_symbol_table *elf)
{
	static const uint8_t none[sizeof header->build_id];

	return memcmp(header->build_id, none, sizeof none) != 0 &&
	       memcmp(header->build_id, elf->identity.build_id, sizeof none) != 0;
}

/*
 * glibc's files carry no build ID. But only a -pg program makes calls, and its histogram runs from
 * the executable's start to etext, rounded.
 */
static bool matches_executable(struct cursor cursor, const struct kp_symbol_table *elf)
{
	const struct kp_elf_symbol *etext = kp_symbol_table_find_by_name(elf, "etext");
	struct gmon_record record;

	while (cursor.next < cursor.end && read_record(&cursor, &record)) {
		if (record.tag == KP_GMON_ARC && !elf->is_instrumented && elf->names.size != 0)
			return false;
		if (record.tag == KP_GMON_HISTOGRAM && etext &&
		    record.addresses[0] == elf->identity.start &&
		    record.addresses[1] - etext->address >= GLIBC_ROUNDING)
			return false;
	}
	return true;
}

int kp_gmon_decode(struct kp_profile *profile, const struct kp_symbol_table *elf,
		   const char *elf_path, const void *bytes, size_t size, const char **error_message)
{
	struct cursor cursor = { bytes, (const uint8_t *)bytes + size, elf->pointer_size };
	struct gmon_decoder decoder = { profile, elf,
					.outside_caller = kp_gmon_get_outside_caller(elf) };
	struct kp_gmon_header header;
	struct gmon_record record;

	if (size < sizeof header.magic || memcmp(bytes, KP_GMON_MAGIC, sizeof header.magic) != 0)
		return kp_return_error(error_message, ENOMSG, "not a gmon.out file");
	if (!read_bytes(&cursor, &header, sizeof header) || header.version != KP_GMON_VERSION ||
	    cursor.next == cursor.end || !are_records_valid(cursor))
		return kp_return_error(
			error_message, EBADMSG,
			"the file is truncated, corrupt or from another architecture");

	const bool is_ours =
		memcmp(header.signature, KP_GMON_SIGNATURE, sizeof header.signature) == 0;

	if (!is_ours)
		header = (struct kp_gmon_header){ 0 };
	if (is_ours ? has_other_build_id(&header, elf) : !matches_executable(cursor, elf))
		return kp_return_error(error_message, ESTALE,
				       "written by another build than this executable");
	add_process(&decoder, elf_path);
	while (cursor.next < cursor.end && !profile->out_of_memory &&
	       read_record(&cursor, &record)) {
		if (record.tag == KP_GMON_HISTOGRAM)
			add_histogram(&decoder, &record);
		else if (record.tag == KP_GMON_ARC && !header.has_sampled_arcs)
			add_arc(&decoder, &record);
	}
	return profile->out_of_memory ? kp_return_errno(error_message, ENOMEM) : 0;
}
