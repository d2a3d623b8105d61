/* Per-CPU perf ring buffers, consumed as one stream in timestamp order. */
#pragma once

#include <linux/perf_event.h>
#include <poll.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* The prefix of every event's sample_type. Events must also set sample_id_all. */
#define KP_RING_SAMPLE_TYPE (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID)

/* The first fields of a sample, and the last fields of any other record. */
struct kp_sample_id {
	pid_t pid, tid;
	uint64_t time;
	uint64_t event_id;
};

struct kp_ring_buffer {
	int fd; /* a dummy event that owns the buffer, so that it outlives every thread */
	uint16_t cpu;
	struct perf_event_mmap_page *metadata;
	const char *data;
	uint64_t tail;
	uint64_t drain_limit; /* data_head at the first read */
	uint64_t head;        /* data_head at the second read */
	uint64_t next_time;
	uint64_t throttle_ns; /* of the last PERF_RECORD_THROTTLE */
};

/* The zero value is closed. */
struct kp_ring_set {
	struct kp_ring_buffer *buffers;
	size_t count;
	uint32_t data_size; /* of each buffer; a power of two */
	struct pollfd *poll_fds;
	void *record_copy; /* a copy of a record that wraps around */
};

/* Falls back to smaller buffers if memory cannot be locked. Returns 0 or a negative errno. */
[[nodiscard]] int kp_ring_set_open(struct kp_ring_set *rings, uint32_t max_size);
void kp_ring_set_close(struct kp_ring_set *rings);

/* Opens an event that writes to `ring`. Returns its descriptor or a negative errno. */
[[nodiscard]] int kp_ring_buffer_add_event(const struct kp_ring_buffer *ring,
					   struct perf_event_attr attributes, pid_t tid);

/* Returns early at a buffer's watermark. Returns the signal read from the signalfd, or 0. */
int kp_ring_set_poll(struct kp_ring_set *rings, int signal_fd, uint64_t timeout_ns);

typedef void kp_perf_record_visitor(void *context, const struct perf_event_header *record,
				    struct kp_ring_buffer *ring);

/* Visits every record that is in the buffers at the time of the call. */
void kp_ring_set_consume(struct kp_ring_set *rings, kp_perf_record_visitor *visit, void *context);
