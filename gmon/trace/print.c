#include "gmon/trace/print.h"

#include <errno.h>
#include <string.h>

#include "gmon/snapshot/records.h"
#include "gmon/trace/text.h"
#include "lib/base/allocator.h"
#include "lib/elf/symbols.h"

#define NAME_BYTES 1024
#define OUTPUT_BYTES 16384

/* An object whose symbols were requested. It has none if its file is gone or was replaced. */
struct object {
	kp_ref ref;
	/* End of key. */
	const struct kp_object_record *record;
	struct kp_symbol_table elf;
};

#define OBJECT_LAYOUT ((struct kp_row_layout){ sizeof(struct object), sizeof(kp_ref) })

/* It is kept off the stack, which in a crash handler may be small. */
struct printer {
	struct kp_trace_reader reader;
	KP_TABLE(struct object) objects;
	int fd;
	int error;
	bool has_printed;
	struct kp_string_builder output;
	char output_bytes[OUTPUT_BYTES];
	char name[NAME_BYTES];
};

static void load_symbols(struct object *object)
{
	const struct kp_object_identity *identity = &object->record->identity;

	if (identity->kind == KP_OBJECT_VDSO ||
	    (identity->kind == KP_OBJECT_EXECUTABLE &&
	     kp_symbol_table_load(&object->elf, "/proc/self/exe", identity) == 0))
		return;
	kp_symbol_table_load(&object->elf, object->record->path, identity);
}

/* The result is valid until the next call. */
static const struct object *get_object(struct printer *printer, kp_location location)
{
	const kp_ref ref = kp_location_object(location);
	const struct object new_row = { .ref = ref,
					.record = kp_get_record(kp_trace_get_view(&printer->reader),
								ref, KP_RECORD_OBJECT) };
	const uint32_t old_count = printer->objects.count;
	const kp_id id = new_row.record
				 ? kp_table_intern(&printer->objects.rows, OBJECT_LAYOUT, &new_row)
				 : KP_NONE;

	if (id == old_count)
		load_symbols(&printer->objects.at[id]);
	return id == KP_NONE ? nullptr : &printer->objects.at[id];
}

static uint64_t get_address(const struct object *object, kp_location location)
{
	return object->record->identity.start + kp_location_offset(location);
}

static struct kp_trace_function get_function(struct printer *printer, kp_location location)
{
	const struct object *object = get_object(printer, location);

	if (!object)
		return (struct kp_trace_function){ 0 };

	const struct kp_elf_symbol *symbol =
		kp_symbol_table_find_by_address(&object->elf, get_address(object, location));

	return (struct kp_trace_function){
		.id = symbol ? kp_location_of(object->ref, symbol->address) : 0,
		.object = object->ref,
		.is_in_vdso = object->record->identity.kind == KP_OBJECT_VDSO,
	};
}

static const char *format_name(struct printer *printer, kp_location location)
{
	const struct object *object = get_object(printer, location);

	if (!object)
		return "[unknown]";

	const uint64_t address = get_address(object, location);
	const struct kp_elf_symbol *symbol = kp_symbol_table_find_by_address(&object->elf, address);
	struct kp_string_builder name = kp_string_builder_init(printer->name, sizeof printer->name);

	kp_string_append_printable(&name, symbol ? symbol->name : basename(object->record->path),
				   NAME_BYTES);
	if (!symbol) {
		kp_string_append(&name, "+0x");
		kp_string_append_hex(&name, address);
	}
	return printer->name;
}

static void flush_output(struct printer *printer)
{
	if (!printer->error)
		printer->error = kp_string_write(&printer->output, printer->fd);
	printer->output =
		kp_string_builder_init(printer->output_bytes, sizeof printer->output_bytes);
}

static void print_calls(struct printer *printer, const struct kp_trace *trace,
			const struct kp_trace_nesting *nestings, size_t start)
{
	struct kp_trace_listing listing = { .next_number = trace->calls[start].number };

	if (printer->has_printed)
		kp_string_append_char(&printer->output, '\n');
	kp_trace_add_title(&printer->output, trace, "");
	kp_trace_add_columns(&printer->output);
	for (size_t i = start; i < trace->count; i++) {
		if (printer->output.length > OUTPUT_BYTES - NAME_BYTES - KP_TRACE_TEXT_BYTES)
			flush_output(printer);
		kp_trace_add_call(&printer->output, &listing, &trace->calls[i], nestings[i].depth,
				  format_name(printer, trace->calls[i].callee));
	}
	flush_output(printer);
	printer->has_printed = true;
}

/* It reads the whole ring, since older calls determine the depth of the requested ones. */
static void print_ring(struct printer *printer, kp_ref ring, size_t requested)
{
	const size_t capacity = kp_trace_get_ring_length(&printer->reader, ring);
	const size_t size =
		capacity * (sizeof(struct kp_trace_call) + sizeof(struct kp_trace_nesting)) +
		kp_trace_nest_scratch_bytes(capacity);

	if (capacity == 0)
		return;

	struct kp_trace trace = { .calls = kp_memory_allocate(size) };

	if (!trace.calls) {
		printer->error = -ENOMEM;
		return;
	}

	struct kp_trace_nesting *nestings = (struct kp_trace_nesting *)(trace.calls + capacity);

	kp_trace_read(&printer->reader, ring, &trace, capacity);
	for (size_t i = 0; i < trace.count; i++) {
		nestings[i].caller = get_function(printer, trace.calls[i].caller);
		nestings[i].callee = get_function(printer, trace.calls[i].callee);
	}
	kp_trace_compute_depths(&trace, nestings, nestings + capacity);
	if (trace.count > 0)
		print_calls(printer, &trace, nestings,
			    kp_trace_keep_last(nestings, trace.count, requested));
	kp_memory_free(trace.calls, size);
}

static void release_printer(struct printer *printer)
{
	for (kp_id id = 0; id < printer->objects.count; id++)
		kp_symbol_table_release(&printer->objects.at[id].elf);
	kp_table_release(&printer->objects.rows, OBJECT_LAYOUT);
	kp_memory_free(printer, sizeof *printer);
}

int kp_trace_print_segment(const struct kp_segment *segment, uint32_t used, int fd, size_t entries)
{
	struct printer *printer = kp_memory_allocate(sizeof *printer);
	struct kp_record_iterator iterator = { 0 };

	if (!printer)
		return -ENOMEM;
	kp_trace_reader_init(&printer->reader, segment, used);
	printer->fd = fd;
	printer->output =
		kp_string_builder_init(printer->output_bytes, sizeof printer->output_bytes);
	while (entries > 0 && !printer->error &&
	       kp_next_record(kp_trace_get_view(&printer->reader), &iterator))
		if (iterator.kind == KP_RECORD_RING)
			print_ring(printer, iterator.ref, entries);

	const int error = printer->error;

	release_printer(printer);
	return error;
}
