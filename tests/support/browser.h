/* Headless Chromium. */
#pragma once

/* Loads `url`, runs its scripts and returns the DOM. Skips the test if Chromium is missing. */
const char *render_dom(const char *url);

/* Exports gmon.kprof as HTML and evaluates `call`, a scenario in scenarios.js, which must pass. */
void run_page_scenario(const char *call);
