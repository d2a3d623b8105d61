#include "kernelprof/sampling/perf_source.h"

#include <linux/perf_event.h>
#include <sys/ioctl.h>

#include "kernelprof/runtime/threads.h"
#include "kernelprof/seccomp/inherited.h"
#include "kernelprof/seccomp/probe.h"
#include "kernelprof/signals/masks.h"
#include "kernelprof/support/helper_task.h"

/* No record is longer, even with a PERF_RECORD_LOST before it. */
#define MAX_RECORD_BYTES 64

/* The layouts of PERF_RECORD_SAMPLE, as the two open functions configure them. */
enum sample_word {
	WORD_HEADER,
	WORD_CLOCK_ADDRESS = 1,
	WORD_CLOCK_ELAPSED_NS,
	WORD_VALUE = 1,
	WORD_ENABLED_NS,
	WORD_RUNNING_NS
};

/* The control page and a ring of one page. */
static size_t get_mapping_size(void)
{
	return 2 * kp_runtime.page_size;
}

void kp_perf_close(struct kp_perf_source *perf)
{
	if (perf->page)
		kp_syscall(munmap, perf->page, get_mapping_size());
	perf->page = nullptr;
}

static long enable_signal_delivery(long fd)
{
	const struct f_owner_ex owner = { F_OWNER_TID, (pid_t)kp_thread.tid };
	long error = kp_syscall(fcntl, fd, F_SETOWN_EX, &owner);

	if (!error)
		error = kp_syscall(fcntl, fd, F_SETSIG, kp_get_sample_signal());
	if (!error)
		error = kp_syscall(fcntl, fd, F_SETFL, O_ASYNC);
	return error ? error : kp_syscall(ioctl, fd, PERF_EVENT_IOC_ENABLE, 0);
}

struct request {
	const struct perf_event_attr *attributes;
	long result; /* the mapping, or a negative errno */
};

static long map_event(long fd, size_t bytes)
{
	const long page = kp_syscall(mmap, 0, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	/* EPERM here means that the locked-memory limit is reached, which may be transient. */
	if (page < 0)
		return -ENOMEM;
	const long error = enable_signal_delivery(fd);
	if (error)
		kp_syscall(munmap, page, bytes);
	return error ? error : page;
}

static void open_and_map(void *argument)
{
	struct request *request = argument;

	request->result = -ENOTSUP;
	if (!kp_filters_are_known())
		return;
	const long fd = kp_syscall(perf_event_open, request->attributes, kp_thread.tid, -1, -1,
				   PERF_FLAG_FD_CLOEXEC);
	if (fd < 0) {
		request->result = fd == -ENOTSUP ? -ENOENT : fd;
		return;
	}
	request->result = map_event(fd, get_mapping_size());
	kp_syscall(close, fd);
}

static int open_event(struct kp_perf_source *perf, struct perf_event_attr *attributes)
{
	struct request request = { .attributes = attributes };

	attributes->size = PERF_ATTR_SIZE_VER1;
	attributes->disabled = 1;
	/* A signal raised in the kernel would interrupt the system call. */
	attributes->exclude_kernel = 1;
	attributes->exclude_hv = 1;
	if (kp_is_fatal_call(SYS_perf_event_open, (const long[6]){}))
		return -ENOTSUP;
	if (!kp_run_in_helper_task(open_and_map, &request))
		return -EAGAIN;
	if (request.result < 0)
		return (int)request.result;
	kp_perf_close(perf);
	*perf = (struct kp_perf_source){ .page = (struct perf_event_mmap_page *)request.result };
	return 0;
}

int kp_perf_open_clock(struct kp_perf_source *perf, uint64_t period_ns, bool reports_time)
{
	struct perf_event_attr attributes = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_TASK_CLOCK,
		.sample_period = period_ns,
		.sample_type = PERF_SAMPLE_IP | (reports_time ? PERF_SAMPLE_READ : 0),
	};

	return open_event(perf, &attributes);
}

int kp_perf_open_counter(struct kp_perf_source *perf, const struct kp_event *event)
{
	struct perf_event_attr attributes = {
		.type = event->perf_type,
		.config = event->perf_config[0],
		.config1 = event->perf_config[1],
		.config2 = event->perf_config[2],
		.freq = !event->period,
		.sample_period = event->period ? event->period : kp_get_event_rate(event),
		.sample_type = PERF_SAMPLE_READ,
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
	};

	return open_event(perf, &attributes);
}

static uint64_t read_ring_word(const struct kp_perf_source *perf, enum sample_word word)
{
	const size_t size = kp_runtime.page_size;
	const uint64_t position = perf->page->data_tail + 8 * word;

	return *(const uint64_t *)((const char *)perf->page + size + position % size);
}

static void consume_record(struct kp_perf_source *perf, size_t size)
{
	__atomic_store_n(&perf->page->data_tail, perf->page->data_tail + size, __ATOMIC_RELEASE);
}

/* Advances the ring's tail to the next sample. Returns its size, or 0 if there is none. */
static size_t find_sample(struct kp_perf_source *perf)
{
	const uint64_t head = __atomic_load_n(&perf->page->data_head, __ATOMIC_ACQUIRE);

	if (head - perf->page->data_tail > kp_runtime.page_size - MAX_RECORD_BYTES)
		perf->has_lost_overflows = true;
	while (perf->page->data_tail < head) {
		const union {
			uint64_t word;
			struct perf_event_header header;
		} record = { read_ring_word(perf, WORD_HEADER) };

		if (record.header.type == PERF_RECORD_SAMPLE || record.header.size == 0)
			return record.header.size;
		perf->has_lost_overflows = true;
		consume_record(perf, record.header.size);
	}
	return 0;
}

bool kp_perf_read_overflow(struct kp_perf_source *perf, struct kp_overflow *overflow)
{
	const size_t size = find_sample(perf);

	if (!size)
		return false;
	*overflow = (struct kp_overflow){ .address = read_ring_word(perf, WORD_CLOCK_ADDRESS) };
	if (size / 8 > WORD_CLOCK_ELAPSED_NS)
		overflow->elapsed_ns = read_ring_word(perf, WORD_CLOCK_ELAPSED_NS);
	consume_record(perf, size);
	return true;
}

/* Scales for multiplexing: the counter may have run for only part of the enabled time. */
static uint64_t read_scaled_value(const struct kp_perf_source *perf)
{
	const uint64_t value = read_ring_word(perf, WORD_VALUE);
	const uint64_t running = read_ring_word(perf, WORD_RUNNING_NS);
	const uint64_t idle = read_ring_word(perf, WORD_ENABLED_NS) - running;

	return running && idle ? value + value / 1024 * (idle / (running / 1024 + 1)) : value;
}

/* Each sample holds the running total, so neither merged signals nor a full ring lose events. */
uint64_t kp_perf_read_delta(struct kp_perf_source *perf)
{
	const uint64_t previous_value = perf->last_value;

	for (size_t size; (size = find_sample(perf)); consume_record(perf, size)) {
		const uint64_t value = read_scaled_value(perf);

		perf->last_value = KP_MAX(perf->last_value, value);
	}
	return perf->last_value - previous_value;
}
