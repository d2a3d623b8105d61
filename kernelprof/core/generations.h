/*
 * The ring of generations, which takes the samples that the permanent tables have no room for. When
 * the newest generation is full, the oldest is recycled. See struct kp_generation_record.
 */
#ifndef KP_CORE_GENERATIONS_H
#define KP_CORE_GENERATIONS_H

#include "kernelprof/core/recorder.h"

/* Whether an empty generation can hold a stack of `depth` frames. */
bool kp_fits_generation(const struct kp_recorder *recorder, size_t depth);

/* Adds the sample's stack and, if `includes_bin`, its bin. Returns false if nothing was added. */
bool kp_add_to_generation(struct kp_recorder *recorder, const struct kp_sample *sample,
			  bool includes_bin);

#endif
