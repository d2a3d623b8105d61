#include "ctl/perf/sampler.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ctl/base/memory.h"
#include "lib/config/settings.h"

static constexpr uint32_t PROCESS_RING_BYTES = 8U << 20;
static constexpr uint32_t KERNEL_RING_BYTES = 512U << 10;
static constexpr uint32_t MAX_STACK_DUMP_SIZE = 60U << 10; /* a record is under 64 KiB */
static constexpr uint32_t MIN_STACK_DUMP_SIZE = 4U << 10;
/* A buffer must hold 1/32 s of samples, because the reader may be descheduled for that long. */
#define MAX_RING_FILLS_PER_SECOND 32
/* The kernel's lower limit for a clock event. */
#define MIN_CLOCK_PERIOD_NS 10000
/* The next scheduler tick ends throttling, and a thread is not running for the rest of a span. */
static constexpr uint64_t MAX_THROTTLE_NS = 10'000'000;

#ifdef __aarch64__
#define SAMPLED_REGISTERS 0x1ffffffffULL
#define PC_INDEX 32
#define DWARF_NUMBER(index) (index)
#else
#define SAMPLED_REGISTERS 0xff01ffULL
#define PC_INDEX 8
#define DWARF_NUMBER(index) ((index) < 8 ? first_dwarf_numbers[index] : (index) - 1)
/* perf's order is ax, bx, cx, dx, si, di, bp, sp, ip and then r8 to r15. */
static const uint8_t first_dwarf_numbers[] = { 0, 3, 2, 1, 4, 5, 6, 7 };
#endif

/* Offset by 0.3% to avoid aliasing with the scheduler tick and the program's timers. */
uint64_t kp_get_clock_period(const struct kp_event *event)
{
	const uint64_t nominal = KP_NS_PER_SECOND / kp_get_event_rate(event);

	return KP_MAX(event->period ? event->period : nominal + nominal / 331, MIN_CLOCK_PERIOD_NS);
}

static struct perf_event_attr make_attributes(const struct kp_event *event, bool is_kernel)
{
	struct perf_event_attr attributes = { .sample_type = KP_RING_SAMPLE_TYPE,
					      .sample_id_all = true,
					      .exclude_hv = true };

	if (event->kind != KP_EVENT_PERF) {
		attributes.type = PERF_TYPE_SOFTWARE;
		attributes.config = is_kernel ? PERF_COUNT_SW_CPU_CLOCK : PERF_COUNT_SW_TASK_CLOCK;
		attributes.sample_period = kp_get_clock_period(event);
		attributes.sample_type |= PERF_SAMPLE_PERIOD;
		return attributes;
	}
	attributes.type = event->perf_type;
	attributes.config = event->perf_config[0];
	attributes.config1 = event->perf_config[1];
	attributes.config2 = event->perf_config[2];
	attributes.sample_period = event->period ? event->period : kp_get_event_rate(event);
	attributes.freq = !event->period;
	/* With a fixed period, this flag would make a software counter sample every event. */
	if (attributes.freq)
		attributes.sample_type |= PERF_SAMPLE_PERIOD;
	return attributes;
}

static void set_stack_dump_size(struct kp_perf_sampler *sampler, uint64_t rate)
{
	const uint64_t size =
		(uint64_t)sampler->rings.data_size * MAX_RING_FILLS_PER_SECOND / KP_MAX(rate, 1U);

	sampler->sampling.attributes.sample_stack_user =
		(uint32_t)KP_MIN(KP_MAX(size / 8 * 8, MIN_STACK_DUMP_SIZE), MAX_STACK_DUMP_SIZE);
}

void kp_perf_sampler_set_period(struct kp_perf_sampler *sampler, uint64_t period_ns)
{
	sampler->sampling.attributes.sample_period = period_ns;
	if (sampler->sampling.attributes.sample_type & PERF_SAMPLE_STACK_USER)
		set_stack_dump_size(sampler, KP_NS_PER_SECOND / period_ns);
}

static void configure_user_sampling(struct kp_perf_sampler *sampler, const struct kp_event *event,
				    enum kp_perf_scope scope)
{
	struct perf_event_attr *attributes = &sampler->sampling.attributes;

	attributes->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	attributes->sample_regs_user = SAMPLED_REGISTERS;
	attributes->inherit = true;
	attributes->inherit_thread = scope == KP_SCOPE_THREADS;
	attributes->context_switch = event->kind == KP_EVENT_WALL;
	if (event->kind == KP_EVENT_PERF)
		set_stack_dump_size(sampler,
				    event->period ? KP_MAX_RATE : kp_get_event_rate(event));
	else
		kp_perf_sampler_set_period(sampler, attributes->sample_period);
	if (sampler->tracking.count)
		return;
	sampler->tracking.attributes = (struct perf_event_attr){
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = KP_RING_SAMPLE_TYPE,
		.sample_id_all = true,
		.exclude_kernel = true,
		.exclude_hv = true,
		.inherit = true,
		.inherit_thread = attributes->inherit_thread,
		.task = true,
		.comm = true,
		.comm_exec = true,
		.mmap = true,
		.mmap2 = true,
		.mmap_data = true, /* detects the runtime mapping its segment */
	};
}

int kp_perf_sampler_configure(struct kp_perf_sampler *sampler, const struct kp_event *event,
			      enum kp_perf_scope scope)
{
	struct perf_event_attr *attributes = &sampler->sampling.attributes;
	const bool is_kernel = scope == KP_SCOPE_KERNEL;

	if (!sampler->rings.count) {
		const int error_number = kp_ring_set_open(
			&sampler->rings, is_kernel ? KERNEL_RING_BYTES : PROCESS_RING_BYTES);
		if (error_number)
			return error_number;
	}
	*attributes = make_attributes(event, is_kernel);
	if (is_kernel) {
		attributes->sample_type |= PERF_SAMPLE_CALLCHAIN;
		attributes->exclude_user = true;
		attributes->exclude_callchain_user = true;
	} else {
		configure_user_sampling(sampler, event, scope);
	}
	return 0;
}

/* Disables a feature that this user or kernel may lack. Returns false if no fallback applies. */
static bool apply_fallback(struct perf_event_attr *attributes, int error_number)
{
	if (error_number == -EACCES && !attributes->exclude_kernel && !attributes->exclude_user) {
		attributes->exclude_kernel = true;
		return true;
	}
	if (error_number == -EINVAL && attributes->inherit_thread) { /* before Linux 5.13 */
		attributes->inherit_thread = false;
		return true;
	}
	return false;
}

static int open_on_ring(struct kp_perf_event_set *set, const struct kp_ring_buffer *ring, pid_t tid)
{
	int fd;

	do
		fd = kp_ring_buffer_add_event(ring, set->attributes, tid);
	while (fd < 0 && !set->count && apply_fallback(&set->attributes, fd));
	if (fd < 0)
		return fd;
	*KP_APPEND(set->events, set->count) = (struct pollfd){ .fd = fd };
	return 0;
}

int kp_perf_sampler_add(struct kp_perf_sampler *sampler, struct kp_perf_event_set *set, pid_t tid,
			bool enable_on_exec)
{
	const size_t count_before = set->count;
	int error_number = -ENODEV;

	set->attributes.disabled = enable_on_exec;
	set->attributes.enable_on_exec = enable_on_exec;
	for (size_t i = 0; i < sampler->rings.count; i++) {
		error_number = open_on_ring(set, &sampler->rings.buffers[i], tid);
		/* The kernel selects each CPU's own PMU. It may lack the event, or be offline. */
		if (error_number && error_number != -ENODEV && error_number != -ENOENT)
			return error_number;
	}
	return set->count > count_before ? 0 : error_number;
}

static void prune_events(struct kp_perf_event_set *set)
{
	size_t kept = 0;

	if (poll(set->events, set->count, 0) <= 0)
		return;
	for (size_t i = 0; i < set->count; i++) {
		if (set->events[i].revents & POLLHUP)
			close(set->events[i].fd);
		else
			set->events[kept++] = set->events[i];
	}
	set->count = kept;
}

void kp_perf_sampler_prune(struct kp_perf_sampler *sampler)
{
	prune_events(&sampler->tracking);
	prune_events(&sampler->sampling);
}

static void close_events(struct kp_perf_event_set *set)
{
	for (size_t i = 0; i < set->count; i++)
		close(set->events[i].fd);
	free(set->events);
	set->events = nullptr;
	set->count = 0;
}

void kp_perf_sampler_stop(struct kp_perf_sampler *sampler)
{
	close_events(&sampler->sampling);
}

void kp_perf_sampler_close(struct kp_perf_sampler *sampler)
{
	close_events(&sampler->sampling);
	close_events(&sampler->tracking);
	kp_ring_set_close(&sampler->rings);
}

/* The unread 64-bit words of a record. */
struct record_reader {
	const uint64_t *next;
	size_t count;
	bool is_truncated;
};

static const uint64_t *read_words(struct record_reader *record_reader, uint64_t count)
{
	const uint64_t *start = record_reader->next;

	record_reader->is_truncated |= count > record_reader->count;
	if (record_reader->is_truncated)
		return nullptr;
	record_reader->next += count;
	record_reader->count -= count;
	return start;
}

static uint64_t read_word(struct record_reader *record_reader)
{
	const uint64_t *word = read_words(record_reader, 1);

	return word ? *word : 0;
}

static void read_registers(struct record_reader *record_reader,
			   struct kp_unwind_registers *registers)
{
	const uint64_t abi = read_word(record_reader);

	if (abi == PERF_SAMPLE_REGS_ABI_NONE)
		return;
	for (int index = 0; index < __builtin_popcountll(SAMPLED_REGISTERS); index++) {
		if (index == PC_INDEX)
			registers->pc = read_word(record_reader);
		else
			registers->value[DWARF_NUMBER(index)] = read_word(record_reader);
	}
	if (abi == PERF_SAMPLE_REGS_ABI_64)
		registers->known =
			(uint32_t)((1ULL << (__builtin_popcountll(SAMPLED_REGISTERS) - 1)) - 1);
}

static void read_stack(struct record_reader *record_reader, struct kp_perf_sample *sample)
{
	const uint64_t capacity = read_word(record_reader);

	sample->stack = (const char *)read_words(record_reader, capacity / 8);

	const uint64_t copied = capacity ? read_word(record_reader) : 0;

	sample->stack_size = KP_MIN(copied, capacity);
}

bool kp_perf_sampler_parse(const struct kp_perf_sampler *sampler,
			   const struct perf_event_header *record, struct kp_perf_sample *sample)
{
	const struct perf_event_attr *attributes = &sampler->sampling.attributes;
	struct record_reader record_reader = { (const uint64_t *)(record + 1),
					       record->size / 8U - 1, false };
	const uint64_t *sample_id = read_words(&record_reader, sizeof sample->sample_id / 8);

	if (!sample_id)
		return false;
	*sample = (struct kp_perf_sample){
		.period = attributes->sample_type & PERF_SAMPLE_PERIOD ? read_word(&record_reader)
								       : attributes->sample_period,
		.in_kernel =
			(record->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL,
	};
	memcpy(&sample->sample_id, sample_id, sizeof sample->sample_id);
	if (attributes->sample_type & PERF_SAMPLE_CALLCHAIN) {
		sample->callchain_length = read_word(&record_reader);
		sample->callchain = read_words(&record_reader, sample->callchain_length);
	} else {
		read_registers(&record_reader, &sample->registers);
		read_stack(&record_reader, sample);
	}
	return !record_reader.is_truncated;
}

uint64_t kp_count_lost_samples(const struct kp_perf_sampler *sampler, struct kp_ring_buffer *ring,
			       const struct perf_event_header *record)
{
	const struct perf_event_attr *attributes = &sampler->sampling.attributes;
	const uint64_t *words = (const uint64_t *)(record + 1); /* id, lost; or time, id */

	if (record->type == PERF_RECORD_LOST)
		return words[1];
	if (record->type == PERF_RECORD_THROTTLE)
		ring->throttle_ns = words[0];
	if (record->type != PERF_RECORD_UNTHROTTLE)
		return 0;

	const uint64_t span_ns = KP_MIN(words[0] - ring->throttle_ns, MAX_THROTTLE_NS);

	if (attributes->freq)
		return KP_MAX(span_ns * attributes->sample_freq / KP_NS_PER_SECOND, 1U);
	/* A counter with a fixed period has no rate to estimate from. */
	return attributes->sample_type & PERF_SAMPLE_PERIOD
		       ? KP_MAX(span_ns / attributes->sample_period, 1U)
		       : 1;
}
