/* Handles the perf records of sampled tracees. */
#pragma once

struct kp_collector;

void kp_read_perf_records(struct kp_collector *collector);
