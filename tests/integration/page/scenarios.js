/* UI test scenarios for the HTML export. browser.c appends this file to the page and runs one. */

/**
 * @param {unknown} actual
 * @param {unknown} expected
 * @param {string} label
 */
function expect(actual, expected, label) {
	const [actualJson, expectedJson] = [JSON.stringify(actual), JSON.stringify(expected)];
	if (actualJson !== expectedJson)
		throw new Error(`${label}: expected ${expectedJson}, got ${actualJson}`);
}

/**
 * @param {string} id
 * @param {string} substring
 */
function expectText(id, substring) {
	const text = byId(id).textContent ?? "";
	if (!text.includes(substring)) throw new Error(`#${id} lacks "${substring}": ${text}`);
}

/**
 * @param {string} tableBodyId
 * @returns {string[][]} the text of each cell
 */
function getTableCells(tableBodyId) {
	const rows = [...byId(tableBodyId).querySelectorAll("tr[data-function]")];
	return rows.map((row) => [...row.children].map((cell) => cell.textContent ?? ""));
}

function getListedNames() {
	return getTableCells("rows").map((cells) => cells[4]);
}

/**
 * @param {string} type
 * @param {number} xFraction from 0 to 1
 * @param {number} depth
 */
function dispatchMouseEvent(type, xFraction, depth) {
	const { left, top, width } = byId("canvas").getBoundingClientRect();
	const clientY = top + GRAPH_MARGIN + (depth + 0.5) * BOX_HEIGHT;
	const clientX = left + xFraction * width;
	byId("canvas").dispatchEvent(new MouseEvent(type, { clientX, clientY }));
}

/**
 * @param {number} xFraction
 * @param {number} depth
 */
function getFrameNameAt(xFraction, depth) {
	dispatchMouseEvent("mousemove", xFraction, depth);
	return byId("tooltip").hidden ? null : byId("tooltip").querySelector("b")?.textContent;
}

/**
 * @param {number} xFraction
 * @param {number} depth
 */
function getColourAt(xFraction, depth) {
	const { canvas, context } = page.graph;
	return context
		.getImageData(xFraction * canvas.width, GRAPH_MARGIN + depth * BOX_HEIGHT + 3, 1, 1)
		.data.join();
}

/** @param {...string} keys */
function pressKeys(...keys) {
	for (const key of keys)
		document.activeElement?.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
}

/**
 * @param {string} id
 * @param {string} value
 * @param {string} event
 */
function setInputValue(id, value, event) {
	/** @type {HTMLInputElement} */ (byId(id)).value = value;
	byId(id).dispatchEvent(new Event(event));
}

function testZoom() {
	expect(
		[0, 1, 2, 3].map((depth) => getFrameNameAt(0.1, depth)),
		["all", "main", "parse", "eval"],
		"the first stack",
	);
	expectText("tooltip", "450 ms (45.0%)");
	expectText("tooltip", "5,000,000,007");
	dispatchMouseEvent("click", 0.5, 3);
	expect(getFrameNameAt(0.95, 3), "copy", "the zoomed frame");
	pressKeys("Escape");
	expect(getFrameNameAt(0.95, 3), null, "after Escape");

	pressKeys("ArrowDown", "ArrowDown", "ArrowDown", "ArrowRight");
	expectText("current", "copy: 100 ms (10.0%)");
	pressKeys("ArrowUp", "Enter");
	expect(getFrameNameAt(0.99, 2), "parse", "after Enter");
	expect(
		getTableCells("callers"),
		[
			["main", "580 ms", "3"],
			["eval", "150 ms", "40"],
		],
		"callers",
	);
	expect(
		getTableCells("callees").slice(0, 2),
		[
			["eval", "450 ms", "5,000,000,000"],
			["copy", "100 ms", ""],
		],
		"callees",
	);

	pressKeys("f");
	expect([getFrameNameAt(0.9, 0), getFrameNameAt(0.1, 1)], ["parse", "eval"], "the focus");
	pressKeys("Escape", "i");
	expect([getFrameNameAt(0.49, 1), getFrameNameAt(0.1, 2)], ["eval", "parse"], "bottom up");
	pressKeys("i");
}

function testSearch() {
	const before = getColourAt(0.5, 2);
	setInputValue("search", "PARS", "input");
	expectText("matched", "1 function, 580 ms (58.0%)");
	expect(getListedNames(), ["parse"], "the matches");
	expect(getColourAt(0.5, 2) === before, false, "colour unchanged after search");
	setInputValue("search", "/^(eval|copy)$/", "input");
	expectText("matched", "2 functions, 600 ms");
	setInputValue("search", "[profiler]", "input");
	expectText("matched", "1 function, 30.0 ms");
	setInputValue("search", "/(/", "input");
	expectText("matched", "not a valid");
	pressKeys("Escape");
}

function testSort() {
	expect(
		getTableCells("rows")[0].slice(0, 3),
		["500 ms50.0%", "500 ms50.0%", "5,000,000,007"],
		"the first row",
	);
	byId("sort-total").click();
	expect(getListedNames().slice(0, 3), ["main", "parse", "eval"], "by total");
	byId("sort-calls").click();
	expect(getListedNames().slice(0, 3), ["eval", "parse", "twin"], "by calls");
	byId("sort-name").click();
	byId("sort-name").click();
	expect(getListedNames().slice(0, 3), ["twin", "twin", "parse"], "by name, descending");
	byId("sort-self").click();
}

/** @param {string} escapedName */
function testNameEscaping(escapedName) {
	expect(getFrameNameAt(0.7, 2), escapedName, "in the tooltip");
	expect(getListedNames()[1], escapedName, "in the table");
	dispatchMouseEvent("click", 0.7, 2);
	expectText("details-name", escapedName);
	expectText("thread", '<\/script>\\x1b";');
	expect(
		[document.images.length, performance.getEntriesByType("resource").length],
		[0, 0],
		"loaded images and resources",
	);
}

function testNameShortening() {
	expect(
		shortenName("std::map<a, b<c> >::at(a const&) const"),
		"std::map<>::at() const",
		"a template",
	);
	expect(
		shortenName("(anonymous namespace)::x::operator<<(int)"),
		"x::operator<<()",
		"an operator",
	);
	expect(shortenName("<a::B as c::D>::run"), "<a::B as c::D>::run", "a trait's method");
	expect(shortenName("a::b>c"), "a::b>c", "unbalanced brackets");
}

function testThreadFilter() {
	const threadSelect = /** @type {HTMLSelectElement} */ (byId("thread"));
	setInputValue("thread", threadSelect.options[2].value, "change");
	expectText("current", "all: 350 ms");
	expect(
		getTableCells("rows").map((cells) => cells[2]),
		["", "", "", ""],
		"a thread's calls",
	);
}

/**
 * Requires the profile from make_known_profile().
 * @param {string} escapedName
 */
function testAllControls(escapedName) {
	for (const field of [
		"CPU time1.00 s",
		"Overhead30.0 ms (3.0%)",
		"Unsampled20.0 ms",
		"Lost0",
		" Hz",
	]) {
		expectText("summary", field);
	}
	const lightColour = getColourAt(0.5, 2);
	pressKeys("t");
	expect(getColourAt(0.5, 2) === lightColour, false, "colour unchanged after theme toggle");
	testZoom();
	testSearch();
	testSort();
	testNameEscaping(escapedName);
	testNameShortening();
	testThreadFilter();
}

/** Requires the profile from make_wide_profile(100000). */
function testLargeProfile() {
	expect(getTableCells("rows").length < 50, true, "only visible rows exist");
	expect(/^f\d{4,}$/.test(getFrameNameAt(0.8, 2) ?? ""), true, "a subpixel frame has a tooltip");
	byId("sort-calls").click();
	expect(getListedNames()[0], "f99999", "by calls");
	setInputValue("search", "f9999", "input");
	expectText("matched", "11 functions, 11.0 ms");
	pressKeys("Escape");
	for (let screens = 0; screens < 30 && page.graph.rows.length <= 512; screens++) {
		byId("graph").scrollTop = byId("graph").scrollHeight;
		byId("graph").dispatchEvent(new Event("scroll"));
	}
	page.graph.moveTo(page.graph.rows[510][0]);
	pressKeys("ArrowDown", "ArrowDown", "ArrowDown");
	expect(page.graph.cursor.depth, 512, "the deepest frame");
	expect(byId("graph").scrollTop > 400 * BOX_HEIGHT, true, "the graph follows the cursor");
	expect(byId("canvas").clientHeight <= innerHeight, true, "the canvas fits the window");
}

/**
 * @param {number} weight
 * @param {number} mainSelfWeight
 * @param {number} mainTotalWeight
 */
function testWeights(weight, mainSelfWeight, mainTotalWeight) {
	const main = page.profile.functionName.indexOf("main");
	expect(
		[page.model.weight, page.model.self[main] ?? 0, page.model.total[main] ?? 0],
		[weight, mainSelfWeight, mainTotalWeight],
		"weights",
	);
	expect(byId("no-samples").hidden, weight > 0, "the no-samples notice is hidden");
	pressKeys("ArrowDown", "Enter", "f", "i", "Escape", "Escape");
}

/**
 * Runs `scenario` and replaces the document with "passed" or the error.
 * @param {() => void} scenario
 */
function runScenario(scenario) {
	let result = "passed";
	addEventListener("error", (event) => (result = event.message));
	try {
		scenario();
	} catch (error) {
		result = error instanceof Error ? String(error.stack) : String(error);
	}
	document.documentElement.replaceChildren(element("body", "", result));
}
