/* The port of kernelprof's core to this kernel. */
#ifndef EXAMPLE_PORT_H
#define EXAMPLE_PORT_H

#include <stdint.h>

/* Initializes the segment and starts recording. Earlier ticks and calls are ignored. */
void profile_init(void);

/* Records a sample. Called from the timer interrupt. */
void profile_tick(uintptr_t interrupted_address);

/* Called by each function that gcc compiled with -pg, with that function's return address. */
void _mcount(uintptr_t return_address);

#endif
