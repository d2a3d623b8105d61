#include "ctl/perf/ring_buffers.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "ctl/base/clock.h"
#include "ctl/base/memory.h"
#include "ctl/perf/events.h"

static constexpr uint32_t MIN_DATA_SIZE = 64U << 10;
static constexpr uint32_t MAX_TOTAL_SIZE = 128U << 20;
static constexpr uint32_t MAX_RECORD_SIZE = 1U << 16;

int kp_ring_buffer_add_event(const struct kp_ring_buffer *ring, struct perf_event_attr attributes,
			     pid_t tid)
{
	attributes.use_clockid = true;
	attributes.clockid = CLOCK_MONOTONIC;
	return kp_perf_event_open(attributes, tid, ring->cpu, ring->fd);
}

static int open_ring(struct kp_ring_set *rings, int cpu)
{
	const struct perf_event_attr owner = { .type = PERF_TYPE_SOFTWARE,
					       .config = PERF_COUNT_SW_DUMMY,
					       .disabled = true,
					       .exclude_kernel = true,
					       .exclude_hv = true,
					       .use_clockid = true,
					       .clockid = CLOCK_MONOTONIC,
					       .watermark = true,
					       .wakeup_watermark = rings->data_size / 4 };
	const int fd = kp_perf_event_open(owner, getpid(), cpu, -1);

	if (fd < 0)
		return fd == -ENODEV ? 0 : fd; /* the CPU is offline */
	char *memory = mmap(nullptr, (size_t)getpagesize() + rings->data_size,
			    PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED) {
		close(fd);
		return -ENOMEM;
	}
	rings->poll_fds[1 + rings->count] = (struct pollfd){ .fd = fd, .events = POLLIN };
	rings->buffers[rings->count++] = (struct kp_ring_buffer){ .fd = fd,
								  .cpu = (uint16_t)cpu,
								  .metadata = (void *)memory,
								  .data = memory + getpagesize() };
	return 0;
}

static int open_rings(struct kp_ring_set *rings, size_t cpu_count, uint32_t size)
{
	int error_number = 0;

	*rings = (struct kp_ring_set){ .data_size = size };
	rings->buffers = kp_xcalloc(cpu_count, sizeof *rings->buffers);
	rings->poll_fds = kp_xcalloc(1 + cpu_count, sizeof *rings->poll_fds);
	rings->record_copy = kp_xcalloc(1, MAX_RECORD_SIZE);
	for (size_t cpu = 0; cpu < cpu_count && !error_number; cpu++)
		error_number = open_ring(rings, (int)cpu);
	if (error_number)
		kp_ring_set_close(rings);
	return error_number;
}

int kp_ring_set_open(struct kp_ring_set *rings, uint32_t max_size)
{
	const size_t cpu_count = (size_t)sysconf(_SC_NPROCESSORS_CONF);
	int error_number = -ENOMEM;

	for (uint32_t size = max_size; size >= MIN_DATA_SIZE && error_number == -ENOMEM; size /= 2)
		if (size * cpu_count <= MAX_TOTAL_SIZE || size == MIN_DATA_SIZE)
			error_number = open_rings(rings, cpu_count, size);
	return error_number;
}

void kp_ring_set_close(struct kp_ring_set *rings)
{
	for (size_t i = 0; i < rings->count; i++) {
		munmap(rings->buffers[i].metadata, (size_t)getpagesize() + rings->data_size);
		close(rings->buffers[i].fd);
	}
	free(rings->buffers);
	free(rings->poll_fds);
	free(rings->record_copy);
	*rings = (struct kp_ring_set){};
}

int kp_ring_set_poll(struct kp_ring_set *rings, int signal_fd, uint64_t timeout_ns)
{
	const struct timespec timeout = kp_ns_to_timespec(timeout_ns);
	struct pollfd signals_only;
	struct pollfd *poll_fds = rings->poll_fds ? rings->poll_fds : &signals_only;
	struct signalfd_siginfo signal;

	poll_fds[0] = (struct pollfd){ .fd = signal_fd, .events = POLLIN };
	ppoll(poll_fds, 1 + rings->count, &timeout, nullptr);
	return poll_fds[0].revents && read(signal_fd, &signal, sizeof signal) == sizeof signal
		       ? (int)signal.ssi_signo
		       : 0;
}

/* Records are aligned to 8 bytes, so neither a header nor a word ever wraps around. */
static const void *get_data(const struct kp_ring_set *rings, const struct kp_ring_buffer *ring,
			    uint64_t offset)
{
	return ring->data + (offset & (rings->data_size - 1));
}

static void update_next_time(const struct kp_ring_set *rings, struct kp_ring_buffer *ring)
{
	const struct perf_event_header *record = get_data(rings, ring, ring->tail);
	const size_t sample_id_size = sizeof(struct kp_sample_id);

	ring->next_time = UINT64_MAX;
	if (ring->tail == ring->head)
		return;
	if (record->size < sizeof *record + sample_id_size ||
	    record->size > ring->head - ring->tail) {
		ring->tail = ring->head;
		return;
	}
	const size_t id_offset =
		record->type == PERF_RECORD_SAMPLE ? sizeof *record : record->size - sample_id_size;
	ring->next_time = *(const uint64_t *)get_data(
		rings, ring, ring->tail + id_offset + offsetof(struct kp_sample_id, time));
}

static const struct perf_event_header *get_contiguous_record(const struct kp_ring_set *rings,
							     const struct kp_ring_buffer *ring)
{
	const struct perf_event_header *record = get_data(rings, ring, ring->tail);
	const size_t size_to_end = rings->data_size - (ring->tail & (rings->data_size - 1));

	if (record->size <= size_to_end)
		return record;
	memcpy(rings->record_copy, record, size_to_end);
	memcpy((char *)rings->record_copy + size_to_end, ring->data, record->size - size_to_end);
	return rings->record_copy;
}

/* Returns nullptr once every buffer has been read up to its drain_limit. */
static struct kp_ring_buffer *find_oldest_ring(const struct kp_ring_set *rings)
{
	struct kp_ring_buffer *oldest = rings->buffers;
	bool has_pending = false;

	for (struct kp_ring_buffer *ring = rings->buffers; ring < rings->buffers + rings->count;
	     ring++) {
		has_pending |= ring->tail < ring->drain_limit;
		if (ring->next_time < oldest->next_time)
			oldest = ring;
	}
	return has_pending ? oldest : nullptr;
}

/*
 * A sample must be handled after its mmap record, which another CPU may have written. So data_head
 * is read twice: any record that precedes one seen by the first read is visible to the second.
 */
void kp_ring_set_consume(struct kp_ring_set *rings, kp_perf_record_visitor *visit, void *context)
{
	for (size_t i = 0; i < rings->count; i++)
		rings->buffers[i].drain_limit =
			__atomic_load_n(&rings->buffers[i].metadata->data_head, __ATOMIC_ACQUIRE);
	for (size_t i = 0; i < rings->count; i++) {
		rings->buffers[i].head =
			__atomic_load_n(&rings->buffers[i].metadata->data_head, __ATOMIC_ACQUIRE);
		update_next_time(rings, &rings->buffers[i]);
	}
	for (struct kp_ring_buffer *ring; (ring = find_oldest_ring(rings));) {
		const struct perf_event_header *record = get_contiguous_record(rings, ring);

		visit(context, record, ring);
		ring->tail += record->size;
		update_next_time(rings, ring);
		__atomic_store_n(&ring->metadata->data_tail, ring->tail, __ATOMIC_RELEASE);
	}
}
