/* QEMU's arm64 "virt" board: memory map, timer and serial port. */
#ifndef EXAMPLE_BOARD_H
#define EXAMPLE_BOARD_H

#include <stdint.h>

#define BOARD_TICKS_PER_SECOND 1000

void board_init(void);
void board_interrupt(uintptr_t interrupted_address);
void board_power_off(void);
uint16_t board_get_cpu(void);
void board_print(const char *text);

/* Sleeps until a key arrives. That time is not sampled. */
char board_read_key(void);

/* Called after board_init(). The machine powers off when it returns. */
void kernel_main(void);

#endif
