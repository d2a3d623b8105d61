#include "port.h"

#include "board.h"
#include "kernelprof/core/control.h"
#include "kernelprof/core/recorder.h"

#define SEGMENT_BYTES (256 * 1024)
#define HEAP_BYTES (256 * 1024)
#define ELF_MACHINE_AARCH64 183

extern const char text_start[], text_end[];

/* `kgmon -M` finds the segment by its magic number, at a multiple of 64 bytes. */
static _Alignas(64) union {
	struct kp_segment header;
	uint8_t bytes[SEGMENT_BYTES];
} segment;

static struct kp_recorder recorder;

static struct kp_segment *map_segment(void *context, uint32_t size)
{
	(void)context;
	return size <= sizeof segment ? &segment.header : NULL;
}

static void *allocate_memory(void *context, size_t size)
{
	static _Alignas(8) uint8_t heap[HEAP_BYTES];
	static _Atomic size_t used;
	const size_t offset = atomic_fetch_add(&used, KP_ROUND_UP(size, 8));

	(void)context;
	return offset + size <= sizeof heap ? heap + offset : NULL;
}

static kp_ref add_kernel_text(void)
{
	const struct kp_object_identity text = {
		.kind = KP_OBJECT_EXECUTABLE,
		.start = (uintptr_t)text_start,
		.text_start = (uintptr_t)text_start,
		.text_end = (uintptr_t)text_end,
	};

	return kp_add_object(&recorder, &text, "example-kernel");
}

void profile_init(void)
{
	static const struct kp_port port = { .reach = map_segment, .allocate = allocate_memory };
	struct kp_segment *header = &segment.header;

	if (!kp_recorder_init(&recorder, &port, sizeof segment))
		return;
	header->machine = ELF_MACHINE_AARCH64;
	header->process = (struct kp_process_identity){
		.writer = KP_WRITER_BARE_METAL,
		.rank = -1,
		.name = "example-kernel",
	};
	header->event = (struct kp_event){
		.kind = KP_EVENT_TIMER,
		.rate = BOARD_TICKS_PER_SECOND,
		.name = "timer",
	};
	header->source = KP_SOURCE_INTERRUPT;
	header->source_rate = BOARD_TICKS_PER_SECOND;
	header->metric = kp_add_metric(&recorder, &header->event);
	header->executable = add_kernel_text();
	kp_set_mode(header, KP_MODE_ON);
	kp_recorder_publish(&recorder);
}

static kp_location get_location(uintptr_t address)
{
	return kp_location_of(segment.header.executable, address - (uintptr_t)text_start);
}

void profile_tick(uintptr_t interrupted_address)
{
	if (!kp_is_recording(&segment.header))
		return;

	const kp_location leaf = get_location(interrupted_address);
	const struct kp_sample sample = {
		.stack = &leaf,
		.depth = 1,
		.activity = KP_ACTIVITY_SYSTEM,
		.cpu = board_get_cpu(),
		.metric = segment.header.metric,
		.amount = KP_NS_PER_SECOND / BOARD_TICKS_PER_SECOND,
		.samples = 1,
	};

	kp_record_sample(&recorder, &sample);
}

/* On aarch64 this is an ordinary call, so it needs no assembly. */
void _mcount(uintptr_t return_address)
{
	const uintptr_t callee = (uintptr_t)__builtin_return_address(0);

	if (kp_is_recording(&segment.header))
		kp_record_call(&recorder, get_location(return_address - 1),
			       get_location(callee - 1));
}
