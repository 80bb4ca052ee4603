// Which sizes make a model, which are near those that do not, and where a slider stops.
// `texts` maps each symbol to what its field holds: a number, or an expression in the others.

const LARGEST_SIZE = [2n ** 63n, 1n];
const NEARBY = 1024; // candidates on each side of an impossible size
const REACH = { batch: [1, 4096], sequence: [1 / 64, 1024], resolution: [1 / 7, 10], depth: [0, 8] };

class SizeProblem extends RangeError {
  // `names` are the symbols whose fields could fix it, and `limits` values that might.
  constructor(message, names, limits = []) {
    super(message);
    Object.assign(this, { names, limits });
  }
}

class Sizes {
  constructor(data) {
    this.data = data;
    this.symbols = new Map(data.symbols.map((symbol) => [symbol.name, symbol]));
    this.start = new Map(data.symbols.map((symbol) => [symbol.name, symbol.start]));
  }

  resolve(texts) {
    const values = new Map();
    const pending = new Set();
    const valueOf = (name) => {
      if (!texts.has(name)) throw new RangeError(`there is no symbol ${name}`);
      if (pending.has(name)) throw new SizeProblem(`${name} is set in terms of itself`, [...pending]);
      if (!values.has(name)) {
        pending.add(name);
        try {
          values.set(name, parseSize(texts.get(name), valueOf));
        } catch (error) {
          if (error instanceof SizeProblem || !(error instanceof RangeError)) throw error;
          throw new SizeProblem(`Cannot read ${name}: ${error.message}`, [name]);
        }
        pending.delete(name);
      }
      return values.get(name);
    };
    for (const name of texts.keys()) valueOf(name);
    return values;
  }

  // The names, and those that their fields refer to.
  withSources(names, texts) {
    const found = new Set(names);
    for (const name of found) {
      for (const word of texts.get(name).match(/[a-z_]\w*/gi) ?? []) if (texts.has(word)) found.add(word);
    }
    return [...found];
  }

  // Whether each symbol that the short formulas leave out still follows the others.
  isProportional(values) {
    const follows = ({ name, follows }) => compare(parseSize(follows, (n) => values.get(n)), values.get(name)) === 0;
    return this.data.symbols.every((symbol) => !symbol.follows || follows(symbol));
  }

  requireRange(symbol, value, texts) {
    const text = texts.get(symbol.name);
    const subject = /[a-z_]/i.test(text.replace(/\de/gi, "")) ? `${symbol.name} = ${text}` : symbol.name;
    const refuse = (demand) => {
      throw new SizeProblem(`${subject} must be ${demand}`, this.withSources([symbol.name], texts));
    };
    if (value[0] < 0n || (value[0] === 0n && !symbol.may_be_zero)) refuse(symbol.whole ? "at least 1" : "positive");
    if (symbol.whole && value[1] !== 1n) refuse("a whole number");
    if (compare(value, LARGEST_SIZE) >= 0) refuse("below 2**63");
  }

  requireConditions(conditions, size, texts) {
    for (const [sentence, names, left, relation, right] of conditions) {
      const sides = [size(left), size(right)];
      if (RELATIONS[relation](...sides)) continue;
      const words = sentence.replace(/\{([01])\}/g, (_, side) => written(sides[side]));
      throw new SizeProblem(words, this.withSources(names, texts), sides);
    }
  }

  // The model at these sizes; a SizeProblem says why there is none.
  at(texts) {
    const values = this.resolve(texts);
    const size = evaluator(this.data, values);
    try {
      const isFollower = (symbol) => Boolean(symbol.follows);
      for (const s of this.data.symbols) if (!isFollower(s)) this.requireRange(s, values.get(s.name), texts);
      const variant = this.isProportional(values) ? this.data.variants[0] : this.data.variants.at(-1);
      this.requireConditions(variant.conditions, size, texts);
      for (const s of this.data.symbols.filter(isFollower)) this.requireRange(s, values.get(s.name), texts);
      this.requireConditions(this.data.checks, size, texts);
      Object.values(this.data.totals).forEach(size);
      return { values, size, variant };
    } catch (error) {
      if (error instanceof SizeProblem || !(error instanceof RangeError)) throw error;
      throw new SizeProblem(`At these sizes ${error.message}`, [...texts.keys()]);
    }
  }

  // The same with one symbol at another value, or null.
  with(texts, name, value) {
    try {
      return this.at(new Map(texts).set(name, written(value, false)));
    } catch (error) {
      if (error instanceof SizeProblem) return null;
      throw error;
    }
  }

  // The valid values of one symbol that are next below and next above what its field holds.
  nearest(texts, name, limits) {
    let typed;
    try {
      typed = this.resolve(texts).get(name);
    } catch {
      return [];
    }
    const step = this.symbols.get(name).whole ? [1n, 1n] : [1n, 100n];
    const onGrid = times(floorOver(typed, step), step);
    const known = [step, ...limits, ...this.roundValues(name)];
    return [-1, 1].flatMap((side) => {
      const near = Array.from({ length: NEARBY }, (_, n) => plus(onGrid, times(step, [BigInt(side * n), 1n])));
      const outwards = [...near, ...known].filter((value) => compare(value, typed) === side);
      outwards.sort((a, b) => side * compare(a, b));
      return [outwards.find((value) => this.with(texts, name, value))].filter(Boolean);
    });
  }

  // The sizes that people use: few binary digits, and every small depth.
  roundValues(name) {
    const { role, whole, own: text } = this.symbols.get(name);
    const own = parseFraction(text);
    const [down, up] = REACH[role] ?? [1 / 8, 16];
    const middle = roughly(own) || 64;
    if (!whole) {
      const twentieths = Array.from({ length: 80 }, (_, n) => fraction(BigInt(n + 1), 20n));
      return [own, ...twentieths.map((part) => times(part, FUNCTIONS.ceiling(over(own, [2n, 1n]))))];
    }
    const found = role === "depth" ? Array.from({ length: 48 }, (_, n) => n + 1) : [];
    const lowest = role === "batch" || !roughly(own) ? 1 : middle * down;
    for (let octave = 1; octave <= middle * up; octave *= 2) {
      const isFine = (role === "width" && octave >= 512) || (role === "resolution" && octave >= 256);
      const parts = role === "batch" || role === "sequence" ? 2 : isFine ? 8 : 4;
      for (let n = 0; n < parts; n++) found.push(octave * (1 + n / parts));
    }
    const kept = found.filter((n) => Number.isInteger(n) && n >= lowest && n <= Math.max(middle * up, 48));
    return [own, ...kept.map((n) => [BigInt(n), 1n])];
  }

  // Each valid round value with its model, in order. Where few are valid, multiples of the own one.
  stops(texts, name) {
    const valid = (values) => values.map((value) => [value, this.with(texts, name, value)]).filter(([, model]) => model);
    const stops = valid([...this.roundValues(name), this.resolve(texts).get(name)]);
    if (stops.length < 10) {
      const own = parseFraction(this.symbols.get(name).own);
      stops.push(...valid([1, 2, 3, 5, 6, 8, 10, 12, 16, 24, 32].map((n) => times(own, fraction(BigInt(n), 4n)))));
    }
    stops.sort(([a], [b]) => compare(a, b));
    return stops.filter(([value], n) => n === 0 || compare(value, stops[n - 1][0]) !== 0);
  }
}
