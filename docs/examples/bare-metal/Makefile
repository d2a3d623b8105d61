# A kernel for QEMU's arm64 "virt" board that profiles itself. See docs/porting.md.

KERNELPROF ?= ../../..
OUT ?= .
KERNEL_CC ?= clang-22 --target=aarch64-none-elf
# The port's _mcount takes the call site in x0, where gcc passes it and clang does not.
PROFILED_CC ?= aarch64-linux-gnu-gcc
RAM ?= $(OUT)/ram.img

FLAGS := -O2 -g -Wall -Wextra $(WERROR) -I$(KERNELPROF) -ffreestanding -fno-pie \
	-fno-stack-protector -mgeneral-regs-only -mno-outline-atomics
CORE := $(wildcard $(KERNELPROF)/kernelprof/core/*.c)
HEADERS := $(wildcard *.h $(KERNELPROF)/include/*.h $(KERNELPROF)/kernelprof/core/*.h)

# Only the code whose calls are to be counted gets -pg. The port and the core must not.
$(OUT)/example-kernel: $(OUT)/main.o boot.S board.c memory.c port.c $(CORE) kernel.ld $(HEADERS)
	$(KERNEL_CC) -std=gnu23 $(FLAGS) -nostdlib -static -T kernel.ld \
		-fuse-ld=lld -Wl,--build-id=none \
		$(filter %.o %.S %.c,$^) -o $@

$(OUT)/main.o: main.c $(HEADERS)
	@mkdir -p $(@D)
	$(PROFILED_CC) $(FLAGS) -pg -c $< -o $@

.PHONY: run clean
run: $(OUT)/example-kernel
	rm -f $(RAM)
	qemu-system-aarch64 -M virt,gic-version=2,memory-backend=ram -cpu cortex-a72 -nic none \
		-object memory-backend-file,id=ram,size=16M,mem-path=$(RAM),share=on \
		-display none -monitor none -serial stdio -kernel $<

clean:
	rm -f $(OUT)/example-kernel $(OUT)/main.o $(RAM)
