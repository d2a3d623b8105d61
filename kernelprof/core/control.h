/* Controls a segment: the one implementation behind the API, kgmonctl and bare-metal ports. */
#ifndef KP_CORE_CONTROL_H
#define KP_CORE_CONTROL_H

#include "include/segment.h"

void kp_set_mode(struct kp_segment *segment, enum kp_mode mode);
void kp_set_tracing(struct kp_segment *segment, bool tracing);
void kp_set_debug(struct kp_segment *segment, bool debug);

/* Asks the writer to sample another event. One controller at a time. */
void kp_request_event(struct kp_segment *segment, const struct kp_event *event);

/* Copies the requested event and its serial. Returns false while a controller is writing it. */
bool kp_get_requested_event(const struct kp_segment *segment, struct kp_event *event,
			    uint32_t *serial);

#endif
