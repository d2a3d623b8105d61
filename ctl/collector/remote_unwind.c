#include "ctl/collector/remote_unwind.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "ctl/proc/process.h"

static const char *get_page(struct kp_remote_memory *memory, uint64_t page_number)
{
	const size_t slot = page_number % KP_REMOTE_CACHE_PAGES;

	if (page_number == 0 || page_number > INT64_MAX / KP_REMOTE_PAGE_SIZE)
		return nullptr;
	if (memory->page_numbers[slot] != page_number) {
		const bool is_read =
			pread(memory->fd, memory->pages[slot], KP_REMOTE_PAGE_SIZE,
			      (off_t)(page_number * KP_REMOTE_PAGE_SIZE)) == KP_REMOTE_PAGE_SIZE;

		memory->page_numbers[slot] = is_read ? page_number : 0;
	}
	return memory->page_numbers[slot] ? memory->pages[slot] : nullptr;
}

bool kp_read_remote_memory(struct kp_remote_memory *memory, uint64_t address, void *bytes,
			   size_t size)
{
	for (size_t done = 0; done < size;) {
		const char *page = get_page(memory, (address + done) / KP_REMOTE_PAGE_SIZE);
		const size_t offset = (address + done) % KP_REMOTE_PAGE_SIZE;
		const size_t chunk_size = KP_MIN(size - done, KP_REMOTE_PAGE_SIZE - offset);

		if (!page)
			return false;
		memcpy((char *)bytes + done, page + offset, chunk_size);
		done += chunk_size;
	}
	return true;
}

static const struct kp_unwind_table *find_table(void *context, uint64_t pc)
{
	return kp_find_unwind_table(((struct kp_remote_memory *)context)->space, pc);
}

static bool read_word(void *context, uint64_t address, uint64_t *word)
{
	return kp_read_remote_memory(context, address, word, sizeof *word);
}

size_t kp_unwind_blocked_thread(struct kp_address_space *space, pid_t tid, uint64_t pc, uint64_t sp,
				void *cache, uint64_t addresses[KP_MAX_STACK_DEPTH],
				bool *is_complete)
{
	struct kp_remote_memory memory; /* `pages` needs no initialization */
	const struct kp_unwind_target target = { find_table, read_word, &memory, cache,
						 kp_find_frame_pointer };
	const struct kp_unwind_registers registers = { .pc = pc,
						       .value[KP_UNWIND_SP] = sp,
						       .known = 1U << KP_UNWIND_SP };

	memory.space = space;
	memory.fd = open(kp_make_proc_path(space->pid, tid, "mem").text, O_RDONLY | O_CLOEXEC);
	memset(memory.page_numbers, 0, sizeof memory.page_numbers);

	const size_t depth =
		kp_unwind(&target, &registers, addresses, KP_MAX_STACK_DEPTH, is_complete);

	if (memory.fd >= 0)
		close(memory.fd);
	return depth;
}
