/*
 * gprof adds up repeated records, which carries counters past 16 and 32 bits. It refuses ranges
 * that overlap in part, also across files, so every histogram is one block of a fixed grid.
 */
#include "gmon/format/gmon_file.h"

#include "gmon/format/gmon_format.h"
#include "lib/base/error.h"

#define BLOCK_BINS 256U
#define BLOCK_BYTES (2 * BLOCK_BINS)
/* Given several files gprof silently takes the first one's rate, so it changes only if it must. */
#define TIME_RATE 10000U
/* Above this, event counts use the next SI prefix, which limits repeated records. */
#define MAX_EVENT_COUNTS 10000000U
#define MAX_REPEATED_ARCS (1U << 21)

struct bin {
	uint64_t address;
	uint64_t weight;
};

struct arc {
	uint64_t from;
	uint64_t self;
	uint64_t calls;
};

#define BIN_LAYOUT KP_ROW_LAYOUT(struct bin, weight)
#define ARC_LAYOUT KP_ROW_LAYOUT(struct arc, calls)

struct gmon_encoder {
	struct kp_buffer *out;
	size_t pointer_size;
	struct kp_gmon_histogram histogram;
	uint64_t unit; /* the weight of one count */
};

void kp_gmon_file_add_weight(struct kp_gmon_file *file, uint64_t address, uint64_t weight)
{
	const kp_id id =
		kp_table_intern(&file->bins, BIN_LAYOUT, &(struct bin){ address & ~1ULL, 0 });
	struct bin *bins = file->bins.at;

	if (id == KP_NONE)
		file->out_of_memory = true;
	else
		bins[id].weight = kp_add_saturating(bins[id].weight, weight);
}

void kp_gmon_file_add_calls(struct kp_gmon_file *file, uint64_t from, uint64_t self, uint64_t calls)
{
	const kp_id id = kp_table_intern(&file->arcs, ARC_LAYOUT, &(struct arc){ from, self, 0 });
	struct arc *arcs = file->arcs.at;

	if (id == KP_NONE)
		file->out_of_memory = true;
	else
		arcs[id].calls = kp_add_saturating(arcs[id].calls, calls);
}

void kp_gmon_file_release(struct kp_gmon_file *file)
{
	kp_table_release(&file->bins, BIN_LAYOUT);
	kp_table_release(&file->arcs, ARC_LAYOUT);
}

static void scale_time(struct gmon_encoder *encoder, uint64_t total)
{
	uint32_t rate = TIME_RATE;

	while (rate > 1 && total / (KP_NS_PER_SECOND / rate) >= UINT32_MAX)
		rate /= 10;
	encoder->histogram = (struct kp_gmon_histogram){ BLOCK_BINS, rate, "seconds", 's' };
	encoder->unit = KP_NS_PER_SECOND / rate;
}

static void scale_events(struct gmon_encoder *encoder, uint64_t total, const char *name)
{
	struct kp_gmon_histogram *histogram = &encoder->histogram;
	size_t prefix_count = 0;

	*histogram = (struct kp_gmon_histogram){ .bins = BLOCK_BINS, .rate = 1 };
	for (encoder->unit = 1; total / encoder->unit > MAX_EVENT_COUNTS; prefix_count++) {
		encoder->unit *= prefix_count ? 1000 : 1000 / KP_GMON_PREFIXED_RATE;
		histogram->rate = KP_GMON_PREFIXED_RATE;
		histogram->dimension[0] = KP_GMON_PREFIXES[prefix_count];
	}

	const size_t start = prefix_count > 0;

	memcpy(histogram->dimension + start, name,
	       strnlen(name, sizeof histogram->dimension - start));
	histogram->abbreviation = histogram->dimension[0];
}

static void choose_scale(struct gmon_encoder *encoder, const struct kp_table *bins,
			 const struct kp_metric *metric)
{
	uint64_t total = 0;

	for (kp_id id = 0; id < bins->count; id++)
		total = kp_add_saturating(total, ((const struct bin *)bins->at)[id].weight);
	if (metric && metric->unit == KP_UNIT_EVENTS)
		scale_events(encoder, total, metric->name);
	else
		scale_time(encoder, total);
}

/* Carries each bin's remainder to the next, so a function's bins are off by less than a count. */
static void convert_to_counts(struct bin *bins, size_t count, uint64_t unit)
{
	uint64_t remainder = unit / 2;
	uint64_t remaining = UINT32_MAX;

	for (size_t i = 0; i < count; i++) {
		remainder = kp_add_saturating(remainder, bins[i].weight);
		bins[i].weight = KP_MIN(remainder / unit, remaining);
		remaining -= bins[i].weight;
		remainder %= unit;
	}
}

static void write_record_header(struct gmon_encoder *encoder, enum kp_gmon_tag tag, uint64_t first,
				uint64_t second)
{
	kp_buffer_append(encoder->out, &tag, sizeof tag);
	kp_buffer_append(encoder->out, &first, encoder->pointer_size);
	kp_buffer_append(encoder->out, &second, encoder->pointer_size);
}

/* Writes one record and subtracts its counts from `bins`. Returns whether any count remains. */
static bool write_histogram(struct gmon_encoder *encoder, uint64_t low, struct bin *bins,
			    size_t count)
{
	uint16_t counts[BLOCK_BINS] = { 0 };
	bool has_remainder = false;

	for (size_t i = 0; i < count; i++) {
		const uint16_t written = (uint16_t)KP_MIN(bins[i].weight, UINT16_MAX);

		counts[(bins[i].address - low) / 2] = written;
		bins[i].weight -= written;
		has_remainder |= bins[i].weight > 0;
	}
	write_record_header(encoder, KP_GMON_HISTOGRAM, low, low + BLOCK_BYTES);
	kp_buffer_append(encoder->out, &encoder->histogram, sizeof encoder->histogram);
	kp_buffer_append(encoder->out, counts, sizeof counts);
	return has_remainder;
}

static void write_histograms(struct gmon_encoder *encoder, struct bin *bins, size_t count)
{
	/* Without a record of each kind gprof prints neither report. */
	if (count == 0)
		write_histogram(encoder, 0, nullptr, 0);
	for (size_t first = 0, end = 0; first < count; first = end) {
		const uint64_t block = bins[first].address / BLOCK_BYTES;

		while (end < count && bins[end].address / BLOCK_BYTES == block)
			end++;
		while (write_histogram(encoder, block * BLOCK_BYTES, bins + first, end - first))
			;
	}
}

static void write_arc(struct gmon_encoder *encoder, struct arc arc)
{
	do {
		const uint32_t written = (uint32_t)KP_MIN(arc.calls, UINT32_MAX);

		write_record_header(encoder, KP_GMON_ARC, arc.from, arc.self);
		kp_buffer_append(encoder->out, &written, sizeof written);
		arc.calls -= written;
	} while (arc.calls > 0);
}

/* Only a corrupt profile has such counts, and writing them would fill the disk. */
static bool has_too_many_calls(const struct kp_table *arcs)
{
	uint64_t repeats = 0;

	for (kp_id id = 0; id < arcs->count; id++)
		repeats += ((const struct arc *)arcs->at)[id].calls / UINT32_MAX;
	return repeats > MAX_REPEATED_ARCS;
}

int kp_gmon_file_encode(struct kp_gmon_file *file, const struct kp_metric *metric,
			struct kp_buffer *out, const char **error_message)
{
	struct kp_gmon_header header = { .version = KP_GMON_VERSION,
					 .signature = KP_GMON_SIGNATURE,
					 .has_sampled_arcs = file->has_sampled_arcs };
	struct gmon_encoder encoder = { .out = out,
					.pointer_size = file->pointer_size == 4 ? 4 : 8 };

	if (file->out_of_memory || !kp_table_sort(&file->bins, BIN_LAYOUT))
		return kp_return_errno(error_message, ENOMEM);
	if (has_too_many_calls(&file->arcs))
		return kp_return_error(error_message, EOVERFLOW,
				       "more calls than gmon.out can hold; use .kprof");
	memcpy(header.magic, KP_GMON_MAGIC, sizeof header.magic);
	if (file->executable)
		memcpy(header.build_id, file->executable->build_id,
		       KP_MIN(file->executable->build_id_size, sizeof header.build_id));
	kp_buffer_append(out, &header, sizeof header);
	choose_scale(&encoder, &file->bins, metric);
	convert_to_counts(file->bins.at, file->bins.count, encoder.unit);
	write_histograms(&encoder, file->bins.at, file->bins.count);
	if (file->arcs.count == 0)
		write_arc(&encoder, (struct arc){ 0 });
	for (kp_id id = 0; id < file->arcs.count; id++)
		write_arc(&encoder, ((const struct arc *)file->arcs.at)[id]);
	return out->out_of_memory ? kp_return_errno(error_message, ENOMEM) : 0;
}
