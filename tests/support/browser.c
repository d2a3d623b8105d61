#include "tests/support/browser.h"

#include "tests/support/test.h"

const char *render_dom(const char *url)
{
	require_tool("chromium");
	/* As root, Chromium starts only with --no-sandbox. */
	return OK(RUN("chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
		      "--disable-background-networking", "--disable-component-update",
		      "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND",
		      format_string("--user-data-dir=%s/browser", scratch_directory()),
		      geteuid() == 0 ? "--no-sandbox" : "--no-default-browser-check",
		      "--window-size=1200,800", "--virtual-time-budget=10000", "--dump-dom", url))
		.out;
}

void run_page_scenario(const char *call)
{
	OK(KGMONCTL("dump", "--format", "html", "-o", "page.html", "gmon.kprof"));
	write_text("scenario.html",
		   format_string(
			   "%s<script>%s\nrunScenario(() => %s);</script>",
			   read_file("page.html", nullptr),
			   read_file(source_path("tests/integration/page/scenarios.js"), nullptr),
			   call));

	const char *document =
		render_dom(format_string("file://%s/scenario.html", scratch_directory()));

	ck_assert_msg(strstr(document, "<body>passed</body>"), "%.1000s", document);
}
