#include "lib/shm/segment_file.h"

#include <sys/resource.h>

#include "lib/base/string_builder.h"
#include "lib/base/syscall.h"
#include "lib/shm/sampling_control.h"

#define FIRST_VIEW_BYTES KP_MAX_PAGE_SIZE
#define MAX_BACKING_STEP_BYTES (1U << 20)
#define MAX_EXEC_COUNT 4096
#define RETRY_INTERVAL 1024

static size_t get_view_size(unsigned view)
{
	return FIRST_VIEW_BYTES << view;
}

static unsigned get_view_index(uint32_t size)
{
	const uint32_t first_views = (size - 1) / FIRST_VIEW_BYTES;

	return first_views ? 32 - (unsigned)__builtin_clz(first_views) : 0;
}

static struct kp_segment *map_shared(int fd, size_t size)
{
	const int flags = MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS | MAP_NORESERVE : 0);

	return kp_mapping_or_null(kp_syscall(mmap, 0, size, PROT_READ | PROT_WRITE, flags, fd, 0));
}

/* An old size of 0 maps the same file again, with no descriptor. Emulators lack that. */
static struct kp_segment *duplicate_mapping(const struct kp_segment_file *file, size_t size)
{
	struct kp_segment *view = kp_mapping_or_null(
		kp_syscall(mremap, atomic_load(&file->views[0]), 0, size, MREMAP_MAYMOVE));

	if (view || !file->path[0])
		return view;
	const int fd = kp_open(file->path, O_RDWR | O_NOFOLLOW);
	if (fd < 0)
		return nullptr;
	view = map_shared(fd, size);
	kp_syscall(close, fd);
	return view;
}

static bool open_view(struct kp_segment_file *file, unsigned index)
{
	struct kp_segment *none = nullptr;

	if (atomic_load(&file->views[index]))
		return true;
	struct kp_segment *view = duplicate_mapping(file, get_view_size(index));
	if (view && !atomic_compare_exchange_strong(&file->views[index], &none, view))
		kp_syscall(munmap, view, get_view_size(index));
	return view != nullptr;
}

static bool populate_pages(char *view, uint32_t start, uint32_t end)
{
	const long result = kp_syscall(madvise, view + start, end - start, MADV_POPULATE_WRITE);

	if (result == 0 || result == -EFAULT || result == -ENOMEM)
		return result == 0;
	/* Before Linux 5.14, with larger pages, or under a seccomp filter. */
	for (uint32_t offset = start; offset < end; offset += KP_MIN_PAGE_SIZE)
		if (!kp_is_writable(view + offset))
			return false;
	return true;
}

static bool populate_until(struct kp_segment_file *file, uint32_t end)
{
	const unsigned last_view = get_view_index(end);
	uint32_t backed = atomic_load(&file->backed);

	for (unsigned index = 0; index <= last_view; index++)
		if (!open_view(file, index))
			return false;
	if (backed < end &&
	    !populate_pages((char *)atomic_load(&file->views[last_view]), backed, end))
		return false;
	while (backed < end && !atomic_compare_exchange_weak(&file->backed, &backed, end))
		;
	return true;
}

static bool grow_backing(struct kp_segment_file *file, uint32_t size)
{
	const uint32_t needed = (uint32_t)KP_ROUND_UP(size, KP_MIN_PAGE_SIZE);
	const uint32_t step = KP_MIN(atomic_load(&file->backed) / 4, MAX_BACKING_STEP_BYTES);
	const uint32_t ahead = (uint32_t)KP_ROUND_UP(size + step, KP_MIN_PAGE_SIZE);

	if (needed > file->limit)
		return false;
	/* A full file system must not cost a system call for each call that is lost. */
	if (atomic_load(&file->failed_attempts) &&
	    atomic_fetch_add(&file->failed_attempts, 1) % RETRY_INTERVAL)
		return false;
	const bool done =
		populate_until(file, KP_MIN(ahead, file->limit)) || populate_until(file, needed);
	atomic_store(&file->failed_attempts, !done);
	return done;
}

static struct kp_segment *map_segment_prefix(void *context, uint32_t size)
{
	struct kp_segment_file *file = context;

	if (size > atomic_load(&file->backed) && !grow_backing(file, size))
		return nullptr;
	return atomic_load(&file->views[get_view_index(size)]);
}

static void *allocate_private(void *context, size_t size)
{
	struct kp_segment_file *file = context;

	return kp_arena_allocate(&file->private_memory, size);
}

/* Growing a file past this limit would kill the process. */
static uint32_t clamp_to_file_size_limit(uint32_t size)
{
	struct rlimit limit = { .rlim_cur = RLIM_INFINITY };

	kp_syscall(prlimit64, 0, RLIMIT_FSIZE, 0, &limit);
	return (uint32_t)(KP_MIN(size, limit.rlim_cur) / KP_MIN_PAGE_SIZE * KP_MIN_PAGE_SIZE);
}

static int create_file(char path[KP_PATH_BYTES], const char *directory,
		       struct kp_segment_name *name)
{
	for (unsigned attempt = 0; attempt < MAX_EXEC_COUNT; attempt++, name->exec_count++) {
		if (!kp_format_segment_path(path, directory, name))
			return -ENAMETOOLONG;
		const int fd = kp_open(path, O_RDWR | O_CREAT | O_EXCL);
		if (fd != -EEXIST)
			return fd;
	}
	return -EEXIST;
}

static int map_named(struct kp_segment_file *file, const char *directory,
		     struct kp_segment_name *name)
{
	file->limit = clamp_to_file_size_limit(file->limit);
	if (!file->limit)
		return -EFBIG;
	const int fd = create_file(file->path, directory, name);
	if (fd < 0) {
		file->path[0] = '\0';
		return fd;
	}
	int error = kp_mark_alive(fd);
	/* The umask may have cleared the owner's permission bits. */
	kp_syscall(fchmod, fd, kp_get_segment_mode(directory));
	if (!error)
		error = (int)kp_syscall(ftruncate, fd, file->limit);
	if (!error) {
		atomic_store(&file->views[0], map_shared(fd, FIRST_VIEW_BYTES));
		error = atomic_load(&file->views[0]) ? 0 : -ENOMEM;
	}
	kp_syscall(close, fd);
	return error;
}

/* The first mapping fixes how large the memory behind it can get. */
static int map_unnamed(struct kp_segment_file *file)
{
	for (; file->limit >= FIRST_VIEW_BYTES; file->limit /= 2) {
		char *mapping = (char *)map_shared(-1, file->limit);

		if (!mapping)
			continue;
		if (file->limit > FIRST_VIEW_BYTES)
			kp_syscall(munmap, mapping + FIRST_VIEW_BYTES,
				   file->limit - FIRST_VIEW_BYTES);
		atomic_store(&file->views[0], (struct kp_segment *)mapping);
		return 0;
	}
	return -ENOMEM;
}

int kp_segment_file_create(struct kp_segment_file *file, struct kp_recorder *recorder,
			   const char *directory, struct kp_segment_name *name, uint32_t limit)
{
	const struct kp_port port = { .reach = map_segment_prefix,
				      .allocate = allocate_private,
				      .context = file };

	file->limit = KP_MIN(limit, KP_SEGMENT_MAX_BYTES);
	int error = directory ? map_named(file, directory, name) : map_unnamed(file);
	if (!error &&
	    !(kp_recorder_init(recorder, &port, file->limit) && kp_add_sampling_record(recorder)))
		error = atomic_load(&file->backed) ? -ENOMEM : -ENOSPC;
	if (error) {
		if (file->path[0])
			kp_syscall(unlinkat, AT_FDCWD, file->path, 0);
		file->path[0] = '\0';
		kp_segment_file_close(file);
	}
	return error;
}

int kp_segment_file_resume(struct kp_segment_file *file, struct kp_recorder *recorder,
			   const char *path, int fd)
{
	const struct kp_port port = { .reach = map_segment_prefix,
				      .allocate = allocate_private,
				      .context = file };
	struct kp_string_builder name = kp_string_builder_init(file->path, sizeof file->path);
	struct kp_segment *segment = map_shared(fd, FIRST_VIEW_BYTES);

	if (!segment)
		return -ENOMEM;
	kp_string_append(&name, path);
	atomic_store(&file->views[0], segment);
	file->limit = KP_MIN(segment->limit, KP_SEGMENT_MAX_BYTES);
	if (kp_recorder_resume(recorder, &port, file->limit))
		return 0;
	kp_segment_file_close(file);
	return -EBADMSG;
}

void kp_segment_file_reserve(struct kp_segment_file *file, uint32_t size)
{
	populate_until(file, KP_MIN((uint32_t)KP_ROUND_UP(size, KP_MIN_PAGE_SIZE), file->limit));
}

void kp_segment_file_visit(const struct kp_segment_file *file, kp_mapping_visitor *visit,
			   void *context)
{
	for (unsigned index = 0; index < KP_SEGMENT_VIEWS; index++)
		if (file->views[index])
			visit(context, (uintptr_t)file->views[index], get_view_size(index));
	kp_arena_visit(&file->private_memory, visit, context);
}

void kp_segment_file_close(struct kp_segment_file *file)
{
	for (unsigned index = 0; index < KP_SEGMENT_VIEWS; index++) {
		struct kp_segment *view = atomic_exchange(&file->views[index], nullptr);

		if (view)
			kp_syscall(munmap, view, get_view_size(index));
	}
	atomic_store(&file->backed, 0);
	atomic_store(&file->failed_attempts, 0);
	kp_arena_release(&file->private_memory);
}

void kp_segment_file_detach(struct kp_segment_file *file)
{
	for (unsigned index = 0; index < KP_SEGMENT_VIEWS; index++) {
		struct kp_segment *view = atomic_load(&file->views[index]);

		if (view)
			kp_syscall(mmap, view, get_view_size(index), PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
	}
	file->path[0] = '\0';
}
