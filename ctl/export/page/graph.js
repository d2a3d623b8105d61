/* Draws boxes on a canvas, and handles pointer and keyboard navigation. */

const BOX_HEIGHT = 18;
const GRAPH_MARGIN = 6;
const MIN_BOX_WIDTH = 0.6;
const MIN_LABEL_WIDTH = 26;

/** @type {Record<Kind, {hue: number, spread: number, saturation: number}>} */
const PALETTE = {
	program: { hue: 14, spread: 30, saturation: 92 },
	library: { hue: 150, spread: 40, saturation: 48 },
	kernel: { hue: 205, spread: 25, saturation: 75 },
	other: { hue: 215, spread: 0, saturation: 10 },
};

function isDark() {
	return document.documentElement.classList.contains("dark");
}

/**
 * @param {Kind} kind
 * @param {number} shade from 0 to 1
 */
function getColor(kind, shade) {
	const { hue, spread, saturation } = PALETTE[kind];
	return isDark()
		? `hsl(${hue + spread * shade} ${saturation * 0.72}% ${36 - 4 * shade}%)`
		: `hsl(${hue + spread * shade} ${saturation}% ${74 - 4 * shade}%)`;
}

/**
 * The same name has the same shade in every profile.
 * @param {string} name
 */
function getShade(name) {
	let hash = 0;
	for (let i = Math.max(0, name.length - 48); i < name.length; i++) {
		hash = Math.imul(hash ^ name.charCodeAt(i), 0x9e3779b1);
	}
	return (hash >>> 24) / 255;
}

class Graph {
	/**
	 * @param {Box} root
	 * @param {{hover: (box: Box | undefined, at?: MouseEvent) => void, select: (box: Box) => void}} listener
	 */
	constructor(root, listener) {
		this.listener = listener;
		this.scroller = byId("graph");
		this.canvas = /** @type {HTMLCanvasElement} */ (byId("canvas"));
		this.context = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
		this.root = this.zoomed = this.cursor = root;
		/** @type {Uint8Array | null} by function: 1 if it matches the search */
		this.matchMask = null;
		this.selectedFunction = NONE;
		/** @type {Box[][]} the boxes that are wide enough to draw, by depth */
		this.rows = [];
		/** @type {{parent: Box, first: number}[][]} the runs of children that are not, by depth */
		this.narrowRuns = [];
		this.width = 0;
		this.charWidth = 0;
		this.addListeners();
	}

	addListeners() {
		new ResizeObserver(() => this.layout()).observe(this.scroller);
		this.scroller.addEventListener("scroll", () => this.draw());
		this.scroller.addEventListener("keydown", (event) => this.handleKey(event));
		this.canvas.addEventListener("mouseleave", () => this.listener.hover(undefined));
		this.canvas.addEventListener("mousemove", (event) => {
			const box = this.findBoxAt(event);
			this.canvas.style.cursor = box ? "pointer" : "";
			this.listener.hover(box, event);
		});
		this.canvas.addEventListener("click", (event) => {
			const box = this.findBoxAt(event);
			if (box) this.zoom(box);
		});
	}

	/** @param {Box} root */
	show(root) {
		this.root = this.zoomed = this.cursor = root;
		this.scroller.scrollTop = 0;
		this.layout();
	}

	/** @param {Box} box */
	zoom(box) {
		this.zoomed = box;
		this.layout();
		this.moveTo(box);
	}

	/** @param {Box} box */
	moveTo(box) {
		const isAbove = box.contains(this.zoomed);
		if (!isAbove && (!this.zoomed.contains(box) || this.span(box).width < 3)) {
			this.zoom(box);
			return;
		}
		const top = box.depth * BOX_HEIGHT;
		const minScrollTop = top + 2 * (BOX_HEIGHT + GRAPH_MARGIN) - this.scroller.clientHeight;
		this.scroller.scrollTop = Math.min(top, Math.max(this.scroller.scrollTop, minScrollTop));
		this.cursor = box;
		this.listener.select(box);
	}

	/** @param {KeyboardEvent} event */
	handleKey(event) {
		if (event.altKey || event.ctrlKey || event.metaKey) return;
		const { cursor } = this;
		/** @type {Record<string, () => Box | null | undefined>} */
		const moves = {
			ArrowUp: () => cursor.parent,
			ArrowDown: () =>
				this.rows[cursor.depth + 1]?.find((box) => box.parent === cursor) ??
				cursor.children[0],
			ArrowLeft: () => cursor.sibling(-1),
			ArrowRight: () => cursor.sibling(1),
		};
		if (event.key === "Enter") this.zoom(cursor);
		else if (event.key in moves) this.moveTo(moves[event.key]() ?? cursor);
		else return;
		event.preventDefault();
	}

	/** Pixels for each unit of weight. */
	get scale() {
		return (this.width - 2 * GRAPH_MARGIN) / this.zoomed.weight;
	}

	/** @param {Box} box */
	span(box) {
		const shown = box.depth < this.zoomed.depth ? this.zoomed : box;
		return {
			left: GRAPH_MARGIN + (shown.start - this.zoomed.start) * this.scale,
			width: shown.weight * this.scale,
		};
	}

	/** @param {number} depth */
	getRowTop(depth) {
		return GRAPH_MARGIN + depth * BOX_HEIGHT - this.scroller.scrollTop;
	}

	/** @param {MouseEvent} event */
	findBoxAt({ offsetX, offsetY }) {
		const depth = Math.floor((offsetY - this.getRowTop(0)) / BOX_HEIGHT);
		const isHit = (/** @type {Box} */ box) => {
			const { left, width } = this.span(box);
			return offsetX >= left && offsetX < left + width;
		};
		const findInNarrowRuns = () =>
			this.narrowRuns[depth]?.find((run) => isHit(run.parent))?.parent.children.find(isHit);
		return this.rows[depth]?.find(isHit) ?? findInNarrowRuns();
	}

	/** Computes the rows of the viewport, plus one more viewport for scrolling. */
	findRows() {
		const visibleRowCount =
			(this.scroller.scrollTop + 2 * this.scroller.clientHeight) / BOX_HEIGHT;
		const rowCount = Math.max(
			visibleRowCount,
			this.zoomed.depth + (2 * this.scroller.clientHeight) / BOX_HEIGHT,
		);
		while (this.rows.length < rowCount && this.rows.at(-1)?.length) this.addRow();
		byId("graph-extent").style.height = `${this.rows.length * BOX_HEIGHT + GRAPH_MARGIN}px`;
	}

	addRow() {
		const depth = this.rows.length;
		const minWeight = MIN_BOX_WIDTH / this.scale;
		this.rows[depth] = [];
		this.narrowRuns[depth] = [];
		for (const parent of this.rows[depth - 1]) {
			const { children } = parent;
			let first = 0;
			while (first < children.length && children[first].weight >= minWeight) {
				this.rows[depth].push(children[first++]);
			}
			if (first < children.length) this.narrowRuns[depth].push({ parent, first });
		}
	}

	layout() {
		this.width = this.scroller.clientWidth;
		this.rows = [];
		this.narrowRuns = [];
		for (let box = /** @type {Box | null} */ (this.zoomed); box?.weight; box = box.parent) {
			this.rows[box.depth] = [box];
		}
		this.draw();
	}

	prepareCanvas() {
		const height = Math.min(
			this.scroller.clientHeight,
			this.rows.length * BOX_HEIGHT + GRAPH_MARGIN,
		);
		const [pixelWidth, pixelHeight] = [this.width, height].map((size) =>
			Math.round(size * devicePixelRatio),
		);
		// Assigning a size, even the same one, reallocates the canvas.
		if (this.canvas.width !== pixelWidth) this.canvas.width = pixelWidth;
		if (this.canvas.height !== pixelHeight) this.canvas.height = pixelHeight;
		this.canvas.style.width = `${this.width}px`;
		this.canvas.style.height = `${height}px`;
		this.context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
		this.context.clearRect(0, 0, this.width, height);
		this.context.font = `11px ${getComputedStyle(this.canvas).getPropertyValue("--mono")}`;
		this.context.textBaseline = "middle";
		this.charWidth = this.context.measureText("m").width;
	}

	draw() {
		this.findRows();
		this.prepareCanvas();
		const first = Math.max(0, Math.floor(-this.getRowTop(0) / BOX_HEIGHT));
		const end = Math.min(this.rows.length, first + 2 + this.scroller.clientHeight / BOX_HEIGHT);
		for (let depth = first; depth < end; depth++) {
			const top = this.getRowTop(depth);
			for (const box of this.rows[depth]) this.drawBox(box, top);
			for (const run of this.narrowRuns[depth] ?? [])
				this.drawNarrowRun(run.parent, run.first, top);
		}
	}

	/** @param {number} fn */
	getFillColor(fn) {
		if (this.matchMask?.[fn]) return isDark() ? "#b43fc4" : "#ee8cf5";
		const { model } = this.root;
		return getColor(model.kind(fn), getShade(model.name(fn)));
	}

	/**
	 * @param {Box} box
	 * @param {number} top
	 */
	drawBox(box, top) {
		const { context } = this;
		const { left, width } = this.span(box);
		const isFaded = this.matchMask
			? !this.matchMask[box.function]
			: box.depth < this.zoomed.depth;
		context.globalAlpha = isFaded ? 0.42 : 1;
		context.fillStyle = this.getFillColor(box.function);
		context.fillRect(left, top, width > 3 ? width - 1 : width * 0.8, BOX_HEIGHT - 1);

		context.globalAlpha = isFaded ? 0.75 : 1;
		context.fillStyle = context.strokeStyle = isDark() ? "#f6f7f9" : "#16191d";
		if (width >= MIN_LABEL_WIDTH)
			context.fillText(this.label(box, width), left + 4, top + BOX_HEIGHT / 2);
		if (box.function === this.selectedFunction && box.function !== NONE && width > 3) {
			context.lineWidth = box === this.cursor ? 2 : 1;
			context.strokeRect(left + 0.5, top + 0.5, width - 2, BOX_HEIGHT - 2);
		}
	}

	/**
	 * @param {Box} box
	 * @param {number} width
	 */
	label(box, width) {
		let name = box.model.shortenName(box.function);
		let maxLength = Math.floor((width - 7) / this.charWidth);
		while (name.length > maxLength && name.includes("::"))
			name = name.slice(name.indexOf("::") + 2);
		const cut = () => (name.length > maxLength ? `${name.slice(0, maxLength - 1)}…` : name);
		// Only non-ASCII text can be wider than length * charWidth.
		while (
			maxLength > 1 &&
			/[^ -~…]/.test(cut()) &&
			this.context.measureText(cut()).width > width - 6
		)
			maxLength--;
		return cut();
	}

	/**
	 * Children too narrow to draw are merged into one translucent bar.
	 * @param {Box} parent
	 * @param {number} first
	 * @param {number} top
	 */
	drawNarrowRun(parent, first, top) {
		const { context, matchMask } = this;
		const { children } = parent;
		const { left } = this.span(children[first]);
		const last = this.span(children[children.length - 1]);
		context.globalAlpha = 0.35;
		context.fillStyle = getColor("other", 0);
		context.fillRect(left, top, last.left + last.width - left, BOX_HEIGHT - 1);

		context.globalAlpha = 1;
		let drawnTo = 0;
		for (let i = first; matchMask && i < children.length; i++) {
			if (!matchMask[children[i].function] || this.span(children[i]).left < drawnTo) continue;
			drawnTo = this.span(children[i]).left + 1;
			context.fillStyle = this.getFillColor(children[i].function);
			context.fillRect(drawnTo - 1, top, 1, BOX_HEIGHT - 1);
		}
	}
}
