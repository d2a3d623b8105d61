/*
 * The flame graph's tree. A box represents a set of the model's frames. Its children are computed
 * lazily, so the cost is proportional to what is visible.
 */

class Box {
	/** @type {number} */
	depth = 0;

	/**
	 * @param {Model} model
	 * @param {boolean} bottomUp
	 * @param {Box | null} parent
	 * @param {number} fn
	 */
	constructor(model, bottomUp, parent, fn) {
		this.model = model;
		this.bottomUp = bottomUp;
		this.parent = parent;
		this.function = fn;
		this.depth = parent ? parent.depth + 1 : 0;
		/** The weight to the left of this box. */
		this.start = 0;
		this.weight = 0;
		/** @type {number[]} */
		this.frames = [];
		/** @type {number[]} how much of each frame's weight passes through this box */
		this.weights = [];
		/** @type {Box[] | null} */
		this.cachedChildren = null;
	}

	/**
	 * @param {Model} model
	 * @param {boolean} bottomUp
	 * @param {number} focus a function, or NONE
	 */
	static root(model, bottomUp, focus) {
		const root = new Box(model, bottomUp, null, focus);
		if (focus !== NONE) {
			for (const frame of model.getOutermostFrames(focus))
				root.add(frame, model.frameTotal[frame]);
			return root;
		}
		const weights = bottomUp ? model.frameSelf : model.frameTotal;
		const first = model.filterFrames((frame) =>
			bottomUp ? weights[frame] > 0 : model.parent[frame] === NONE,
		);
		root.weight = model.weight;
		root.cachedChildren = root.groupByFunction((visit) =>
			first.forEach((frame) => visit(frame, weights[frame])),
		);
		return root;
	}

	/**
	 * @param {number} frame
	 * @param {number} weight
	 */
	add(frame, weight) {
		this.frames.push(frame);
		this.weights.push(weight);
		this.weight += weight;
	}

	/**
	 * Sorted by descending weight.
	 * @returns {Box[]}
	 */
	get children() {
		return (this.cachedChildren ??= this.groupByFunction((visit) =>
			this.visitNextFrames(visit),
		));
	}

	/** @param {(frame: number, weight: number) => void} visit */
	visitNextFrames(visit) {
		const { parent, firstChild, nextSibling, frameTotal } = this.model;
		this.frames.forEach((frame, i) => {
			if (this.bottomUp) {
				if (parent[frame] !== NONE) visit(parent[frame], this.weights[i]);
				return;
			}
			for (let child = firstChild[frame]; child !== NONE; child = nextSibling[child]) {
				visit(child, frameTotal[child]);
			}
		});
	}

	/**
	 * @param {(visit: (frame: number, weight: number) => void) => void} forEachFrame
	 * @returns {Box[]}
	 */
	groupByFunction(forEachFrame) {
		/** @type {Map<number, Box>} */
		const groups = new Map();
		forEachFrame((frame, weight) => {
			const fn = this.model.function[frame];
			const box = groups.get(fn) ?? new Box(this.model, this.bottomUp, this, fn);
			groups.set(fn, box);
			box.add(frame, weight);
		});
		const boxes = [...groups.values()].sort(
			(a, b) => b.weight - a.weight || a.function - b.function,
		);
		let start = this.start;
		for (const box of boxes) {
			box.start = start;
			start += box.weight;
		}
		return boxes;
	}

	/** The weight not covered by its children. */
	get selfWeight() {
		const last = this.children.at(-1);
		return last ? this.start + this.weight - last.start - last.weight : this.weight;
	}

	/**
	 * @param {number} step
	 * @returns {Box | undefined}
	 */
	sibling(step) {
		const siblings = this.parent?.children ?? [];
		return siblings[siblings.indexOf(this) + step];
	}

	/** @param {Box} other */
	contains(other) {
		let box = other;
		while (box.parent && box.depth > this.depth) box = box.parent;
		return box === this;
	}
}
