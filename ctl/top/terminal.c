#include "ctl/top/terminal.h"

#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <fcntl.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <wchar.h>

#include "ctl/base/clock.h"
#include "ctl/base/escape.h"
#include "ctl/base/memory.h"

static constexpr int ESCAPE_KEY_DELAY_MS = 25;
static constexpr int DEFAULT_COLOR = -1;

static const struct {
	attr_t with_color, without_color;
	short foreground, background;
} styles[KP_TOP_STYLE_COUNT] = {
	[KP_TOP_PLAIN] = { A_NORMAL, A_NORMAL, DEFAULT_COLOR, DEFAULT_COLOR },
	[KP_TOP_BOLD] = { A_BOLD, A_BOLD, DEFAULT_COLOR, DEFAULT_COLOR },
	[KP_TOP_DIM] = { A_DIM, A_DIM, DEFAULT_COLOR, DEFAULT_COLOR },
	[KP_TOP_ACTIVE] = { A_BOLD, A_BOLD, COLOR_GREEN, DEFAULT_COLOR },
	[KP_TOP_WARNING] = { A_NORMAL, A_NORMAL, COLOR_YELLOW, DEFAULT_COLOR },
	[KP_TOP_ALERT] = { A_BOLD, A_BOLD, COLOR_RED, DEFAULT_COLOR },
	[KP_TOP_HEADING] = { A_NORMAL, A_UNDERLINE, COLOR_BLACK, COLOR_CYAN },
	[KP_TOP_SORT_HEADING] = { A_NORMAL, A_REVERSE | A_BOLD, COLOR_BLACK, COLOR_YELLOW },
	[KP_TOP_CURSOR] = { A_REVERSE, A_REVERSE, DEFAULT_COLOR, DEFAULT_COLOR },
};

static attr_t attributes[KP_TOP_STYLE_COUNT];
static volatile sig_atomic_t quit_requested;
static int saved_stderr;
static off_t stderr_read_offset;

/* Redirects standard error to a memfd: messages would corrupt the screen and be lost with it. */
static bool capture_stderr(struct kp_error *error)
{
	const int capture_fd = memfd_create("messages", MFD_CLOEXEC);

	if (capture_fd < 0)
		return kp_error_set(error, "cannot redirect standard error: %m");
	saved_stderr = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);

	const bool is_redirected = saved_stderr >= 0 && dup2(capture_fd, STDERR_FILENO) >= 0;

	if (!is_redirected)
		kp_error_set(error, "cannot redirect standard error: %m");
	close(capture_fd);
	return is_redirected;
}

char *kp_terminal_take_message(void)
{
	const off_t size = lseek(STDERR_FILENO, 0, SEEK_CUR) - stderr_read_offset;

	if (size <= 0)
		return nullptr;

	char *text = kp_xcalloc((size_t)size, 1);

	/* Omit the final newline. */
	if (pread(STDERR_FILENO, text, (size_t)size - 1, stderr_read_offset) < 0)
		*text = '\0';
	stderr_read_offset += size;

	const char *newline = strrchr(text, '\n');

	return newline ? memmove(text, newline + 1, strlen(newline)) : text;
}

static void close_terminal(void)
{
	char *message = kp_terminal_take_message();

	endwin();
	dup2(saved_stderr, STDERR_FILENO);
	if (message)
		fprintf(stderr, "%s\n", message);
	free(message);
}

static void handle_quit_signal(int)
{
	quit_requested = 1;
}

static void init_attributes(void)
{
	const char *no_color = getenv("NO_COLOR");
	const bool uses_color = !(no_color && *no_color) && has_colors() && start_color() == OK &&
				use_default_colors() == OK;

	for (int style = 0; style < KP_TOP_STYLE_COUNT; style++) {
		const short pair = (short)(style + 1);

		if (uses_color &&
		    init_pair(pair, styles[style].foreground, styles[style].background) == OK)
			attributes[style] = styles[style].with_color | (attr_t)COLOR_PAIR(pair);
		else
			attributes[style] = styles[style].without_color;
	}
}

bool kp_terminal_open(struct kp_error *error)
{
	static const int quit_signals[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT };

	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		return kp_error_set_usage(
			error, "top needs a terminal; in a script use `kgmonctl report --for 1s`");
	for (size_t i = 0; i < KP_COUNT_OF(quit_signals); i++)
		sigaction(quit_signals[i], &(struct sigaction){ .sa_handler = handle_quit_signal },
			  nullptr);
	if (!capture_stderr(error))
		return false;
	atexit(close_terminal);
	setlocale(LC_CTYPE, "");
	if (!newterm(nullptr, stdout, stdin) || !tigetstr("cup"))
		return kp_error_set(
			error,
			"top cannot draw with TERM=%s; try TERM=xterm, or `kgmonctl report --for 1s`",
			getenv("TERM") ?: "");
	cbreak();
	noecho();
	curs_set(0);
	keypad(stdscr, TRUE);
	nodelay(stdscr, TRUE);
	set_escdelay(ESCAPE_KEY_DELAY_MS);
	init_attributes();
	return true;
}

int kp_terminal_read_key(uint64_t deadline_ns)
{
	while (!quit_requested) {
		const int key = getch();
		const uint64_t now_ns = kp_read_clock(CLOCK_MONOTONIC);

		if (key != ERR)
			return key;
		if (now_ns >= deadline_ns)
			return KP_KEY_NONE;

		const struct timespec timeout = kp_ns_to_timespec(deadline_ns - now_ns);
		struct pollfd input = { .fd = STDIN_FILENO, .events = POLLIN };

		if (ppoll(&input, 1, &timeout, nullptr) > 0 && (input.revents & ~POLLIN))
			break;
	}
	return KP_KEY_QUIT;
}

/* Consumes one character. Returns '?' if the locale cannot display it. */
static wchar_t read_character(const char **text)
{
	wchar_t character;
	const size_t length = mbrtowc(&character, *text, MB_CUR_MAX, &(mbstate_t){ 0 });
	const bool is_valid = length <= MB_CUR_MAX;

	*text += is_valid ? length : 1;
	return is_valid && wcwidth(character) >= 0 ? character : L'?';
}

int kp_terminal_draw_text(int line, int column, int width, enum kp_top_style style,
			  const char *text)
{
	const int end = KP_MIN(column + width, COLS);
	char *printable = kp_escape_text(text);

	attrset((int)attributes[style]);
	for (const char *next = printable; *next && column < end && move(line, column) == OK;) {
		const wchar_t character = read_character(&next);
		const bool fits = column + wcwidth(character) + (*next != '\0') <= end;

		addnwstr(fits ? &character : L"~", 1);
		column = fits ? column + wcwidth(character) : end;
	}
	free(printable);
	return column;
}

void kp_terminal_fill_line(int line, enum kp_top_style style)
{
	attrset((int)attributes[style]);
	mvhline(line, 0, ' ', COLS);
}
