/* The table of functions. Only the rows that are on the screen exist as elements. */

const ROW_HEIGHT = 22;

/** @typedef {"self" | "total" | "calls" | "perCall" | "name" | "object"} Column */

/**
 * @param {Model} model
 * @param {number} fn
 */
function getWeightPerCall(model, fn) {
	const calls = model.calls(fn);
	return calls && model.total[fn] && model.profile.hasStacks ? model.total[fn] / calls : null;
}

/** @type {Record<Column, (model: Model, fn: number) => number | string>} */
const SORT_KEYS = {
	self: (model, fn) => model.self[fn],
	total: (model, fn) => model.total[fn],
	calls: (model, fn) => model.calls(fn) ?? -1,
	perCall: (model, fn) => getWeightPerCall(model, fn) ?? -1,
	name: (model, fn) => model.shortenName(fn).toLowerCase(),
	object: (model, fn) => model.objectName(fn).toLowerCase(),
};
const COLUMNS = /** @type {Column[]} */ (Object.keys(SORT_KEYS));

/**
 * @param {Model} model
 * @param {number} fn
 */
function createNameCell(model, fn) {
	const name = model.shortenName(fn);
	const scopeEnd = Math.max(0, name.lastIndexOf("::"));
	const parts = [
		element("span", "scope", name.slice(0, scopeEnd)),
		element("span", "", name.slice(scopeEnd)),
	];
	const cell = element("td", "name", element("div", "", ...parts));
	cell.title = model.name(fn);
	return cell;
}

/** @param {number | null} calls */
function createCallsCell(calls) {
	return element("td", "number counted", calls === null ? "" : formatCount(calls));
}

/**
 * @param {number} fn
 * @param {...HTMLElement} cells
 */
function createFunctionRow(fn, ...cells) {
	const row = element("tr", "", ...cells);
	row.dataset.function = String(fn);
	return row;
}

/**
 * @param {HTMLElement} table
 * @param {(fn: number) => void} select
 */
function onRowClick(table, select) {
	table.addEventListener("click", (event) => {
		const fn = /** @type {HTMLElement} */ (event.target).closest("tr")?.dataset.function;
		if (fn) select(Number(fn));
	});
}

class Table {
	/**
	 * @param {Model} model
	 * @param {(fn: number) => void} select
	 */
	constructor(model, select) {
		this.model = model;
		this.select = select;
		this.scroller = byId("table");
		/** @type {Column} */
		this.column = model.weight > 0 ? "self" : "calls";
		this.descending = true;
		/** @type {number[]} */
		this.sorted = [];
		/** @type {number[]} those of `sorted` that match the search */
		this.listed = [];
		/** @type {Uint8Array | null} */
		this.matchMask = null;
		this.selectedFunction = NONE;

		new ResizeObserver(() => this.draw()).observe(this.scroller);
		this.scroller.addEventListener("scroll", () => this.draw());
		this.scroller.addEventListener("keydown", (event) => this.handleKey(event));
		onRowClick(this.scroller, select);
		for (const column of COLUMNS) {
			byId(`sort-${column}`).addEventListener("click", () => this.sortBy(column));
		}
	}

	/** @param {Model} model */
	show(model) {
		this.model = model;
		this.sort();
	}

	/** @param {Column} column */
	sortBy(column) {
		const isText = column === "name" || column === "object";
		this.descending = column === this.column ? !this.descending : !isText;
		this.column = column;
		this.sort();
	}

	sort() {
		const { model } = this;
		const all = [...model.self.keys()];
		const keys = all.map((fn) => SORT_KEYS[this.column](model, fn));
		const sign = this.descending ? -1 : 1;
		this.sorted = all
			.filter((fn) => model.thread === NONE || model.total[fn] > 0)
			.sort((a, b) =>
				keys[a] === keys[b]
					? model.total[b] - model.total[a]
					: keys[a] < keys[b]
						? -sign
						: sign,
			);
		for (const column of COLUMNS) byId(`sort-${column}`).removeAttribute("aria-sort");
		byId(`sort-${this.column}`).setAttribute(
			"aria-sort",
			this.descending ? "descending" : "ascending",
		);
		this.filter(this.matchMask);
	}

	/** @param {Uint8Array | null} matchMask */
	filter(matchMask) {
		this.matchMask = matchMask;
		this.listed = matchMask ? this.sorted.filter((fn) => matchMask[fn]) : this.sorted;
		this.scroller.scrollTop = 0;
		this.draw();
	}

	/** @param {KeyboardEvent} event */
	handleKey(event) {
		const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
		const fn = step && this.listed[this.listed.indexOf(this.selectedFunction) + step];
		if (fn === undefined) return;
		event.preventDefault();
		this.select(fn);
	}

	/** @param {number} fn */
	scrollToFunction(fn) {
		this.selectedFunction = fn;
		const top = this.listed.indexOf(fn) * ROW_HEIGHT;
		const minScrollTop = top + 3 * ROW_HEIGHT - this.scroller.clientHeight;
		if (top >= 0)
			this.scroller.scrollTop = Math.min(
				top,
				Math.max(this.scroller.scrollTop, minScrollTop),
			);
		this.draw();
	}

	draw() {
		const first = Math.min(
			this.listed.length,
			Math.floor(this.scroller.scrollTop / ROW_HEIGHT),
		);
		const shown = this.listed.slice(first, first + 2 + this.scroller.clientHeight / ROW_HEIGHT);
		const gap = (/** @type {number} */ rows) => {
			const row = element("tr", "");
			row.style.height = `${rows * ROW_HEIGHT}px`;
			return row;
		};
		const rest = this.listed.length - first - shown.length;
		byId("rows").replaceChildren(gap(first), ...shown.map((fn) => this.row(fn)), gap(rest));
	}

	/** @param {number} fn */
	row(fn) {
		const { model } = this;
		const perCall = getWeightPerCall(model, fn);
		const row = createFunctionRow(
			fn,
			this.createPercentCell(model.self[fn]),
			model.profile.hasStacks ? this.createPercentCell(model.total[fn]) : element("td", ""),
			createCallsCell(model.calls(fn)),
			element("td", "number counted", perCall === null ? "" : model.format(perCall)),
			createNameCell(model, fn),
			element("td", "object", model.objectName(fn)),
		);
		row.classList.toggle("selected", fn === this.selectedFunction);
		return row;
	}

	/** @param {number} weight */
	createPercentCell(weight) {
		const percent = formatPercent(weight, this.model.weight);
		const cell = element(
			"td",
			"percent",
			this.model.format(weight),
			element("small", "", percent),
		);
		cell.style.setProperty("--percent", percent);
		return cell;
	}
}
