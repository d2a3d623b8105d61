/* The profile and its aggregates. Traversals are iterative, because stacks can be deep. */

/**
 * What html.c writes. Tables are stored by column and refer to each other by index.
 * @typedef {object} Profile
 * @property {string} title
 * @property {string} metric
 * @property {string} source
 * @property {boolean} isTime weights are nanoseconds, or else events
 * @property {boolean} hasStacks or else each stack is one frame deep, and totals are not known
 * @property {number} durationNs or 0
 * @property {number} samples
 * @property {number} calls
 * @property {number} profiler a weight, which is in the stacks too
 * @property {number} unsampled likewise
 * @property {number} lostSamples
 * @property {number} lostCalls
 * @property {string[]} notes
 * @property {string[]} objectName
 * @property {Kind[]} objectKind
 * @property {string[]} functionName
 * @property {number[]} functionObject
 * @property {(number | null)[]} functionCalls
 * @property {number[]} edgeCaller
 * @property {number[]} edgeCallee
 * @property {number[]} edgeCalls 0 where the edge was only sampled
 * @property {string[]} threadName
 * @property {number[]} frameParent an earlier frame, or NONE
 * @property {number[]} frameFunction
 * @property {number[]} stackFrame the innermost
 * @property {number[]} stackThread
 * @property {number[]} stackWeight
 *
 * @typedef {"program" | "library" | "kernel" | "other"} Kind
 * @typedef {{function: number, weight: number, calls: number | null}} Neighbor
 */

const NONE = -1;

/** The stacks of one thread, or of all. */
class Model {
	/**
	 * @param {Profile} profile
	 * @param {number} thread or NONE for all
	 */
	constructor(profile, thread) {
		this.profile = profile;
		this.thread = thread;
		this.parent = profile.frameParent;
		this.function = profile.frameFunction;

		const frames = this.parent.length;
		const functions = profile.functionName.length;
		this.frameSelf = new Float64Array(frames);
		this.frameTotal = new Float64Array(frames);
		this.firstChild = new Int32Array(frames).fill(NONE);
		this.nextSibling = new Int32Array(frames).fill(NONE);
		this.firstRoot = NONE;
		/** Set where no caller is the same function: only those count towards its total. */
		this.isOutermost = new Uint8Array(frames);
		this.self = new Float64Array(functions);
		this.total = new Float64Array(functions);
		this.weight = 0;
		/** @type {string[]} indexed by function + 1, computed on first use */
		this.shortNames = new Array(functions + 1);

		this.addStacks();
		this.linkFrames();
		this.addTotals();
	}

	addStacks() {
		const { stackFrame: frame, stackThread: thread, stackWeight: weight } = this.profile;
		for (let i = 0; i < frame.length; i++) {
			if (this.thread !== NONE && thread[i] !== this.thread) continue;
			this.frameSelf[frame[i]] += weight[i];
			this.self[this.function[frame[i]]] += weight[i];
			this.weight += weight[i];
		}
	}

	linkFrames() {
		for (let frame = this.parent.length - 1; frame >= 0; frame--) {
			const parent = this.parent[frame];
			this.frameTotal[frame] += this.frameSelf[frame];
			if (this.frameTotal[frame] === 0) continue;
			if (parent === NONE) {
				this.nextSibling[frame] = this.firstRoot;
				this.firstRoot = frame;
			} else {
				this.frameTotal[parent] += this.frameTotal[frame];
				this.nextSibling[frame] = this.firstChild[parent];
				this.firstChild[parent] = frame;
			}
		}
	}

	addTotals() {
		const active = new Int32Array(this.total.length);
		let frame = this.firstRoot;
		while (frame !== NONE) {
			if (active[this.function[frame]]++ === 0) {
				this.isOutermost[frame] = 1;
				this.total[this.function[frame]] += this.frameTotal[frame];
			}
			let next = this.firstChild[frame];
			for (; next === NONE && frame !== NONE; frame = this.parent[frame]) {
				active[this.function[frame]]--;
				next = this.nextSibling[frame];
			}
			frame = next;
		}
	}

	/**
	 * @param {(frame: number) => boolean} accept
	 * @returns {number[]}
	 */
	filterFrames(accept) {
		const frames = [];
		for (let frame = 0; frame < this.parent.length; frame++) {
			if (this.frameTotal[frame] > 0 && accept(frame)) frames.push(frame);
		}
		return frames;
	}

	/** @param {number} fn */
	getOutermostFrames(fn) {
		return this.filterFrames(
			(frame) => this.function[frame] === fn && this.isOutermost[frame] > 0,
		);
	}

	/**
	 * Calls are not counted by thread.
	 * @param {number} fn
	 */
	calls(fn) {
		return this.thread === NONE ? this.profile.functionCalls[fn] : null;
	}

	/** @param {number} fn */
	name(fn) {
		return fn === NONE ? "all" : this.profile.functionName[fn];
	}

	/** @param {number} fn */
	shortenName(fn) {
		return (this.shortNames[fn + 1] ??= shortenName(this.name(fn)));
	}

	/** @param {number} fn */
	objectName(fn) {
		return this.kind(fn) === "other"
			? ""
			: this.profile.objectName[this.profile.functionObject[fn]];
	}

	/**
	 * @param {number} fn
	 * @returns {Kind}
	 */
	kind(fn) {
		return fn === NONE ? "other" : this.profile.objectKind[this.profile.functionObject[fn]];
	}

	/** @param {number} weight */
	format(weight) {
		return this.profile.isTime ? formatTime(weight) : formatEvents(weight);
	}

	/**
	 * The weight of the stacks that contain a matched function.
	 * @param {Uint8Array} matchMask
	 */
	getMatchedWeight(matchMask) {
		const covered = new Uint8Array(this.parent.length);
		let weight = 0;
		this.parent.forEach((parent, frame) => {
			covered[frame] =
				matchMask[this.function[frame]] || (parent !== NONE ? covered[parent] : 0);
			if (covered[frame]) weight += this.frameSelf[frame];
		});
		return weight;
	}

	/**
	 * Whether the same caller-callee pair also occurs among the frame's ancestors.
	 * @param {number} frame
	 */
	repeatsCall(frame) {
		if (this.isOutermost[frame]) return false;
		const [caller, callee] = [this.function[this.parent[frame]], this.function[frame]];
		for (let up = this.parent[frame]; this.parent[up] !== NONE; up = this.parent[up]) {
			if (this.function[up] === callee && this.function[this.parent[up]] === caller)
				return true;
		}
		return false;
	}

	/**
	 * Weights come from the stacks, each counted once, and calls from the counted arcs.
	 * @param {number} fn
	 * @param {"callers" | "callees"} side
	 * @returns {Neighbor[]}
	 */
	getNeighbors(fn, side) {
		/** @type {Map<number, Neighbor>} */
		const found = new Map();
		/**
		 * @param {number} caller
		 * @param {number} callee
		 */
		const getEntry = (caller, callee) => {
			if ((side === "callers" ? callee : caller) !== fn) return undefined;
			const other = side === "callers" ? caller : callee;
			if (!found.has(other)) found.set(other, { function: other, weight: 0, calls: null });
			return found.get(other);
		};
		for (let frame = 0; frame < this.parent.length; frame++) {
			if (this.parent[frame] === NONE || this.frameTotal[frame] === 0) continue;
			const entry = getEntry(this.function[this.parent[frame]], this.function[frame]);
			if (entry && !this.repeatsCall(frame)) entry.weight += this.frameTotal[frame];
		}
		const { edgeCaller, edgeCallee, edgeCalls } = this.profile;
		for (let i = 0; this.thread === NONE && i < edgeCalls.length; i++) {
			const entry = edgeCalls[i] > 0 && getEntry(edgeCaller[i], edgeCallee[i]);
			if (entry) entry.calls = edgeCalls[i];
		}
		return [...found.values()].sort(
			(a, b) => b.weight - a.weight || (b.calls ?? 0) - (a.calls ?? 0),
		);
	}
}
