/* Number formatting and DOM helpers. Names are inserted only as text nodes, never as markup. */

/** @param {number} count */
function formatCount(count) {
	return Math.round(count).toLocaleString("en-US");
}

/** @param {number} value */
function formatThreeDigits(value) {
	return value >= 99.95 ? formatCount(value) : value.toFixed(value >= 9.995 ? 1 : 2);
}

/** @param {number} nanoseconds */
function formatTime(nanoseconds) {
	if (nanoseconds === 0) return "0";
	if (nanoseconds >= 999.5e6) return `${formatThreeDigits(nanoseconds / 1e9)} s`;
	if (nanoseconds >= 999.5e3) return `${formatThreeDigits(nanoseconds / 1e6)} ms`;
	if (nanoseconds >= 999.5) return `${formatThreeDigits(nanoseconds / 1e3)} µs`;
	return `${formatThreeDigits(nanoseconds)} ns`;
}

/** @param {number} events */
function formatEvents(events) {
	if (events >= 1e9) return `${formatThreeDigits(events / 1e9)} G`;
	if (events >= 1e6) return `${formatThreeDigits(events / 1e6)} M`;
	return Number.isInteger(events) ? formatCount(events) : formatThreeDigits(events);
}

/**
 * @param {number} part
 * @param {number} total
 */
function formatPercent(part, total) {
	return `${(total > 0 ? (100 * part) / total : 0).toFixed(1)}%`;
}

/**
 * Strips template arguments and parameters from a C++ or Rust name.
 * @param {string} name
 */
function shortenName(name) {
	// In <T as Trait>::f the brackets contain the name itself.
	if (!name.includes("::") || name.startsWith("<")) return name;
	let shortName = "";
	let depth = 0;
	for (const [token] of name
		.replaceAll("(anonymous namespace)::", "")
		.matchAll(/operator(?:<=>|<<|>>|->|[<>])|->|[<>()]|\w+|[^<>()\w-]+|-/g)) {
		const closes = token === ">" || token === ")";
		if (closes && --depth < 0) return name;
		if (depth === 0) shortName += token;
		if (token === "<" || token === "(") depth++;
	}
	return depth === 0 ? shortName : name;
}

/** @param {string} id */
function byId(id) {
	return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {...(string | Node)} content
 */
function element(tag, className, ...content) {
	const node = document.createElement(tag);
	if (className) node.className = className;
	node.append(...content);
	return node;
}

/**
 * @param {string} term
 * @param {string} value
 */
function definition(term, value) {
	return [element("dt", "", term), element("dd", "", value)];
}

/**
 * Plain text ignores case, so that `operator()` and `[profiler]` need no escapes.
 * @param {string} query
 * @returns {(name: string) => boolean}
 * @throws {SyntaxError} for a bad /regex/
 */
function createMatcher(query) {
	const [, pattern, flags] = /^\/(.+)\/(i?)$/.exec(query) ?? [];
	if (pattern) {
		const regex = new RegExp(pattern, flags);
		return (name) => regex.test(name);
	}
	const lower = query.toLowerCase();
	return (name) => name.toLowerCase().includes(lower);
}
