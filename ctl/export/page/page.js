/* The controller: connects the toolbar, flame graph, table and details pane. */

const MAX_NEIGHBORS = 200;

class Page {
	/** @param {Profile} profile */
	constructor(profile) {
		this.profile = profile;
		this.model = new Model(profile, NONE);
		this.hasCalls = profile.functionCalls.some((calls) => calls !== null);
		this.bottomUp = false;
		this.focus = NONE;
		this.selected = NONE;
		this.searchBox = /** @type {HTMLInputElement} */ (byId("search"));
		this.table = new Table(this.model, (fn) => this.select(fn));
		this.graph = new Graph(Box.root(this.model, false, NONE), {
			hover: (box, at) => this.showTooltip(box, at),
			select: (box) => this.selectBox(box),
		});

		this.showHeader();
		this.populateThreadMenu();
		this.addListeners();
		this.table.sort();
		this.showControls();
		const prefersDark = matchMedia("(prefers-color-scheme: dark)");
		prefersDark.addEventListener("change", () => this.setDark(prefersDark.matches));
		this.setDark(prefersDark.matches);
		this.graph.layout();
		byId("graph").focus();
	}

	/** @returns {string[][]} [term, value] pairs */
	getSummaryFields() {
		const { profile, model } = this;
		const total = profile.isTime
			? `${profile.metric === "cpu" ? "CPU" : "Wall"} time`
			: profile.metric;
		return [
			[total, model.format(model.weight)],
			["Elapsed", profile.durationNs ? formatTime(profile.durationNs) : ""],
			["Samples", formatCount(profile.samples)],
			["Calls", this.hasCalls ? formatCount(profile.calls) : "not counted"],
			["Source", profile.source],
			["Overhead", this.describe(profile.profiler)],
			["Unsampled", profile.unsampled ? this.describe(profile.unsampled) : ""],
			[
				"Lost",
				`${formatCount(profile.lostSamples)} samples, ${formatCount(profile.lostCalls)} calls`,
			],
		].filter(([, value]) => value);
	}

	showHeader() {
		const { title, notes } = this.profile;
		document.title = `${title} · kernelprof`;
		byId("title").textContent = title;
		byId("summary").append(
			...this.getSummaryFields().map(([term, value]) =>
				element("div", "", ...definition(term, value)),
			),
		);
		byId("notes").append(...notes.map((note) => element("li", "", note)));
		document.body.classList.toggle("without-calls", !this.hasCalls);
		byId("no-samples").hidden = this.model.weight > 0;
	}

	populateThreadMenu() {
		const { threadName: threads, stackThread, stackWeight } = this.profile;
		const weights = new Float64Array(threads.length);
		stackThread.forEach((thread, i) => (weights[thread] += stackWeight[i]));
		const busy = [...threads.keys()]
			.filter((i) => weights[i] > 0)
			.sort((a, b) => weights[b] - weights[a]);

		const menu = /** @type {HTMLSelectElement} */ (byId("thread"));
		// Unsampled time belongs to no thread, so it does not count as a second thread.
		menu.hidden = busy.filter((i) => weights[i] !== this.profile.unsampled).length < 2;
		menu.add(new Option("All threads", String(NONE)));
		for (const i of busy) {
			menu.add(
				new Option(
					`${threads[i]} · ${formatPercent(weights[i], this.model.weight)}`,
					String(i),
				),
			);
		}
		menu.addEventListener("change", () => this.setThread(Number(menu.value)));
	}

	addListeners() {
		/** @type {Record<string, () => void>} */
		const clicks = {
			"top-down": () => this.setGraph(false, this.focus),
			"bottom-up": () => this.setGraph(true, this.focus),
			focus: () => this.setGraph(this.bottomUp, this.selected),
			unfocus: () => this.setGraph(this.bottomUp, NONE),
			unzoom: () => this.graph.zoom(this.graph.root),
			theme: () => this.setDark(!isDark()),
			"show-help": () => /** @type {HTMLDialogElement} */ (byId("help")).showModal(),
		};
		for (const [id, action] of Object.entries(clicks))
			byId(id).addEventListener("click", action);
		this.searchBox.addEventListener("input", () => this.search());
		onRowClick(byId("details"), (fn) => this.select(fn));
		document.addEventListener("keydown", (event) => this.handleKey(event));
	}

	/** @param {KeyboardEvent} event */
	handleKey(event) {
		if (event.altKey || event.ctrlKey || event.metaKey || byId("help").hasAttribute("open"))
			return;
		this.showTooltip(undefined);
		if (event.target === this.searchBox) {
			if (event.key === "Escape") this.clearSearch();
			if (event.key === "Escape" || event.key === "Enter") byId("graph").focus();
			return;
		}
		/** @type {Record<string, () => void>} */
		const keys = {
			"/": () => this.searchBox.select(),
			"?": () => byId("show-help").click(),
			f: () => byId("focus").click(),
			i: () => this.setGraph(!this.bottomUp, this.focus),
			t: () => byId("theme").click(),
			escape: () => this.stepBack(),
		};
		const action = keys[event.key.toLowerCase()];
		if (!action) return;
		event.preventDefault();
		action();
	}

	stepBack() {
		if (this.graph.zoomed !== this.graph.root) this.graph.zoom(this.graph.root);
		else if (this.focus !== NONE) this.setGraph(this.bottomUp, NONE);
		else if (this.searchBox.value) this.clearSearch();
		else this.selectBox(this.graph.root);
	}

	/** @param {boolean} dark */
	setDark(dark) {
		document.documentElement.classList.toggle("dark", dark);
		const kinds = /** @type {Kind[]} */ (["program", "library", "kernel"]);
		const items = kinds
			.filter((kind) => this.profile.objectKind.includes(kind))
			.map((kind) => {
				const swatch = element("i", "");
				swatch.style.background = getColor(kind, 0.5);
				return element("li", "", swatch, kind);
			});
		byId("legend").replaceChildren(...items);
		this.graph.draw();
	}

	/** @param {number} thread */
	setThread(thread) {
		this.model = new Model(this.profile, thread);
		this.table.show(this.model);
		this.setGraph(this.bottomUp, this.focus);
		this.search();
		this.showDetails();
	}

	/**
	 * @param {boolean} bottomUp
	 * @param {number} focus
	 */
	setGraph(bottomUp, focus) {
		this.bottomUp = bottomUp;
		this.focus = this.model.total[focus] > 0 ? focus : NONE;
		this.graph.show(Box.root(this.model, bottomUp, this.focus));
		this.showTooltip(undefined);
		this.showControls();
	}

	showControls() {
		const { cursor, zoomed, root } = this.graph;
		byId("top-down").setAttribute("aria-pressed", String(!this.bottomUp));
		byId("bottom-up").setAttribute("aria-pressed", String(this.bottomUp));
		byId("unzoom").toggleAttribute("disabled", zoomed === root);
		byId("unfocus").hidden = this.focus === NONE;
		byId("unfocus").textContent = `× ${this.model.shortenName(this.focus)}`;
		byId("current").textContent =
			`${this.model.shortenName(cursor.function)}: ${this.describe(cursor.weight)}`;
	}

	/** @param {number} weight */
	describe(weight) {
		return `${this.model.format(weight)} (${formatPercent(weight, this.model.weight)})`;
	}

	clearSearch() {
		this.searchBox.value = "";
		this.search();
	}

	search() {
		const query = this.searchBox.value;
		let matchMask = null;
		let summary = "";
		try {
			const matches = createMatcher(query);
			if (query)
				matchMask = new Uint8Array(
					this.profile.functionName.map((name) => Number(matches(name))),
				);
		} catch {
			summary = "not a valid regular expression";
		}
		this.table.filter(matchMask);
		this.graph.matchMask = matchMask;
		this.graph.draw();
		if (matchMask) {
			const found = this.table.listed.length;
			summary = `${formatCount(found)} function${found === 1 ? "" : "s"}, ${this.describe(this.model.getMatchedWeight(matchMask))}`;
		}
		byId("matched").textContent = summary;
	}

	/** @param {Box} box */
	selectBox(box) {
		this.graph.cursor = box;
		this.showControls();
		this.select(box.function);
	}

	/** @param {number} fn */
	select(fn) {
		const isNew = fn !== this.selected;
		this.selected = this.graph.selectedFunction = fn;
		this.graph.draw();
		if (!isNew) return;
		this.table.scrollToFunction(fn);
		this.showDetails();
	}

	showDetails() {
		const fn = this.selected;
		byId("details").hidden = fn === NONE;
		if (fn === NONE) return;
		byId("details-name").textContent = this.model.shortenName(fn);
		byId("details-name").title = this.model.name(fn);
		byId("details-object").textContent = this.model.objectName(fn);
		byId("focus").toggleAttribute("disabled", this.model.total[fn] === 0);
		this.showNeighbors("callers");
		this.showNeighbors("callees");
	}

	/** @param {"callers" | "callees"} side */
	showNeighbors(side) {
		const { model } = this;
		const all = model.getNeighbors(this.selected, side);
		const rows = all
			.slice(0, MAX_NEIGHBORS)
			.map(({ function: fn, weight, calls }) =>
				createFunctionRow(
					fn,
					createNameCell(model, fn),
					element("td", "number", weight ? model.format(weight) : ""),
					createCallsCell(calls),
				),
			);
		const rest = all.length - rows.length;
		if (rest > 0)
			rows.push(element("tr", "", element("td", "rest", `and ${formatCount(rest)} more`)));
		byId(side).replaceChildren(...rows);
	}

	/** @param {Box} box */
	getTooltipFields(box) {
		const fn = box.function;
		const fields = definition(
			this.bottomUp ? "On this path" : "Total",
			this.describe(box.weight),
		);
		if (fn === NONE) return fields;
		const calls = this.model.calls(fn);
		if (!this.bottomUp) fields.push(...definition("Self", this.describe(box.selfWeight)));
		if (this.model.total[fn] !== box.weight)
			fields.push(...definition("On all paths", this.describe(this.model.total[fn])));
		if (calls !== null) fields.push(...definition("Calls, on all paths", formatCount(calls)));
		if (this.model.objectName(fn))
			fields.push(...definition("Object", this.model.objectName(fn)));
		return fields;
	}

	/**
	 * @param {Box | undefined} box
	 * @param {MouseEvent} [at]
	 */
	showTooltip(box, at) {
		const tooltip = byId("tooltip");
		tooltip.hidden = !box;
		if (!box || !at) return;
		const [name, shortName] = [
			this.model.name(box.function),
			this.model.shortenName(box.function),
		];
		tooltip.replaceChildren(
			element("b", "", shortName),
			element("dl", "", ...this.getTooltipFields(box)),
			element("p", "", name === shortName ? "" : name),
		);
		const fitsBelow = at.clientY + 18 + tooltip.offsetHeight < innerHeight;
		tooltip.style.left = `${Math.max(0, Math.min(at.clientX + 12, innerWidth - tooltip.offsetWidth - 8))}px`;
		tooltip.style.top = `${fitsBelow ? at.clientY + 18 : Math.max(0, at.clientY - tooltip.offsetHeight - 8)}px`;
	}
}

const page = new Page(JSON.parse(byId("profile").textContent ?? ""));
