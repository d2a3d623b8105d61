/* A server that blocks in read, executes one request per line and replies. It fails on EINTR. */
#include "tests/programs/work.h"

OUT_OF_LINE static void serve(void)
{
	BARRIER();
}

OUT_OF_LINE static void compute(long ms)
{
	BURN_MS((double)ms);
}

OUT_OF_LINE static void touch_pages(long count)
{
	const long size = sysconf(_SC_PAGESIZE);

	for (long i = 0; i < count; i++) {
		char *page = map_memory((size_t)size, PROT_READ | PROT_WRITE);

		*(volatile char *)page = 1;
		munmap(page, (size_t)size);
	}
}

OUT_OF_LINE static void *serve_many(void *count)
{
	for (long i = 0; i < *(long *)count; i++)
		serve();
	return NULL;
}

/* The child calls _exit, so its segment is not removed. */
UNINSTRUMENTED void serve_in_child(long count)
{
	if (fork() == 0) {
		serve_many(&count);
		_exit(0);
	}
	REQUIRE(wait(NULL) > 0);
}

UNINSTRUMENTED void handle_request(const char *request, long argument)
{
	if (strcmp(request, "call") == 0)
		serve_many(&argument);
	else if (strcmp(request, "thread") == 0)
		join_thread(start_thread(serve_many, &argument));
	else if (strcmp(request, "compute") == 0)
		compute(argument);
	else if (strcmp(request, "fault") == 0)
		touch_pages(argument);
	else if (strcmp(request, "fork") == 0)
		serve_in_child(argument);
	else if (strcmp(request, "exec") == 0)
		execl("/proc/self/exe", program_invocation_name, "again", (char *)NULL);
	else
		REQUIRE(!"unknown request");
}

int main(int argc, char **argv)
{
	char line[64];
	ssize_t length;

	if (argc > 1 && strcmp(argv[1], "again") == 0)
		print_line("done\n");
	while ((length = read(0, line, sizeof line - 1)) > 0) {
		char *argument = line;

		line[length] = '\0';

		const char *request = strsep(&argument, " ");

		handle_request(request, argument ? strtol(argument, NULL, 10) : 0);
		print_line("done\n");
	}
	REQUIRE(length == 0);
	return 0;
}
