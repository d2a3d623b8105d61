#include "board.h"

#include <stdatomic.h>
#include <stdbool.h>

#include "port.h"

#define DEVICE(address) (*(volatile uint32_t *)(address))
#define GIC_DISTRIBUTOR_CONTROL DEVICE(0x08000000)
#define GIC_SET_ENABLE DEVICE(0x08000100)
#define GIC_CPU_CONTROL DEVICE(0x08010000)
#define GIC_PRIORITY_MASK DEVICE(0x08010004)
#define GIC_ACKNOWLEDGE DEVICE(0x0801000c)
#define GIC_END_OF_INTERRUPT DEVICE(0x08010010)
#define UART_DATA DEVICE(0x09000000)
#define UART_FLAGS DEVICE(0x09000018)
#define UART_RX_FIFO_EMPTY 0x10U
#define TIMER_INTERRUPT 27U
#define PSCI_SYSTEM_OFF 0x84000008U

#define SET_REGISTER(name, value) \
	__asm__ volatile("msr " #name ", %0; isb" ::"r"((uint64_t)(value)))
#define GET_REGISTER(name, variable) __asm__ volatile("mrs %0, " #name : "=r"(variable))

static atomic_bool is_idle;

/* The core uses atomic instructions, and those need cacheable memory. */
static void map_memory(void)
{
	/* Identity-maps 1 GiB of device memory and 1 GiB of RAM. */
	static _Alignas(4096) const uint64_t table[4] = { 0x00000401, 0x40000705 };
	uint64_t control;

	SET_REGISTER(mair_el1, 0xff00);  /* attribute 0 is a device, 1 is write-back memory */
	SET_REGISTER(tcr_el1, 0x803520); /* 32-bit addresses, one table */
	SET_REGISTER(ttbr0_el1, table);
	GET_REGISTER(sctlr_el1, control);
	SET_REGISTER(sctlr_el1, control | 0x1005); /* the MMU and both caches */
}

static void arm_timer(void)
{
	uint64_t frequency;

	GET_REGISTER(cntfrq_el0, frequency);
	SET_REGISTER(cntv_tval_el0, frequency / BOARD_TICKS_PER_SECOND);
	SET_REGISTER(cntv_ctl_el0, 1);
}

void board_init(void)
{
	map_memory();
	GIC_DISTRIBUTOR_CONTROL = 1;
	GIC_SET_ENABLE = 1U << TIMER_INTERRUPT;
	GIC_PRIORITY_MASK = 0xff;
	GIC_CPU_CONTROL = 1;
	arm_timer();
	__asm__ volatile("msr daifclr, #2");
}

void board_interrupt(uintptr_t interrupted_address)
{
	const uint32_t interrupt = GIC_ACKNOWLEDGE;

	if (interrupt != TIMER_INTERRUPT)
		return;
	if (!is_idle)
		profile_tick(interrupted_address);
	arm_timer();
	GIC_END_OF_INTERRUPT = interrupt;
}

void board_power_off(void)
{
	__asm__ volatile("mov x0, %0; hvc #0" ::"r"((uint64_t)PSCI_SYSTEM_OFF) : "x0");
}

uint16_t board_get_cpu(void)
{
	uint64_t affinity;

	GET_REGISTER(mpidr_el1, affinity);
	return (uint16_t)(affinity & 0xff);
}

void board_print(const char *text)
{
	while (*text)
		UART_DATA = (uint8_t)*text++;
}

char board_read_key(void)
{
	is_idle = true;
	while (UART_FLAGS & UART_RX_FIFO_EMPTY)
		__asm__ volatile("wfi");
	is_idle = false;
	return (char)UART_DATA;
}
