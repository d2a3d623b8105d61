#include "kernelprof/core/control.h"

void kp_set_mode(struct kp_segment *segment, enum kp_mode mode)
{
	atomic_store(&segment->leased_from_mode, 0);
	if (atomic_exchange(&segment->state.mode, (uint8_t)mode) != mode)
		atomic_fetch_add(&segment->switches, 1);
}

void kp_set_tracing(struct kp_segment *segment, bool tracing)
{
	atomic_store(&segment->state.tracing,
		     tracing && !atomic_load(&segment->is_cycle_counter_disabled));
}

void kp_set_debug(struct kp_segment *segment, bool debug)
{
	atomic_store(&segment->debug, debug);
}

void kp_request_event(struct kp_segment *segment, const struct kp_event *event)
{
	/* Already odd if the last controller died here. */
	const uint32_t writing = atomic_load(&segment->event_serial) | 1;

	atomic_store(&segment->event_serial, writing);
	atomic_thread_fence(memory_order_release);
	segment->event = *event;
	atomic_store(&segment->event_serial, writing + 1);
}

bool kp_get_requested_event(const struct kp_segment *segment, struct kp_event *event,
			    uint32_t *serial)
{
	*serial = atomic_load(&segment->event_serial);
	*event = segment->event;
	event->name[sizeof event->name - 1] = '\0';
	atomic_thread_fence(memory_order_acquire);
	return *serial % 2 == 0 && *serial == atomic_load(&segment->event_serial);
}
