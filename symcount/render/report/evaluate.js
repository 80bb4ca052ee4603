// Exact arithmetic on the sizes that program.py lists.
// A number is a pair of BigInts, [numerator, denominator], in lowest terms.

const LARGEST_EXPONENT = 4096n;
const THOUSANDS = new Intl.NumberFormat("en-US");

function fraction(above, below = 1n) {
  if (below === 0n) throw new RangeError("a size is divided by zero");
  if (below === 1n) return [above, below];
  let [a, b] = [above, below];
  while (b !== 0n) [a, b] = [b, a % b];
  const common = (a < 0n) === (below < 0n) ? a : -a;
  return [above / common, below / common];
}

const plus = ([a, b], [c, d]) => fraction(a * d + c * b, b * d);
const times = ([a, b], [c, d]) => fraction(a * c, b * d);
const over = ([a, b], [c, d]) => fraction(a * d, b * c);
const compare = ([a, b], [c, d]) => Math.sign(Number(a * d - c * b));
const roughly = ([a, b]) => Number(a) / Number(b);
const roundDown = (a, b) => (a - (((a % b) + b) % b)) / b;

function raised([a, b], exponent) {
  if (exponent < 0n) return raised(fraction(b, a), -exponent);
  if (exponent > LARGEST_EXPONENT) throw new RangeError("an exponent is too large");
  return [a ** exponent, b ** exponent];
}

// "12", "1,024", "0.75" or "-3/4"; null for anything else.
function parseNumber(text) {
  const plain = text.trim().replace(/(?<=\d),(?=\d{3}(?!\d))/g, "");
  const match = /^(-?\d+)(?:\.(\d+)|\/([1-9]\d*))?$/.exec(plain);
  if (!match) return null;
  const [, whole, decimals = "", below = "1"] = match;
  return fraction(BigInt(whole + decimals), BigInt(below) * 10n ** BigInt(decimals.length));
}

const FUNCTIONS = {
  floor: ([a, b]) => [roundDown(a, b), 1n],
  ceiling: ([a, b]) => [-roundDown(-a, b), 1n],
  Max: (...args) => args.reduce((x, y) => (compare(x, y) >= 0 ? x : y)),
  Min: (...args) => args.reduce((x, y) => (compare(x, y) <= 0 ? x : y)),
  power: (base, [exponent]) => raised(base, exponent),
  inverse: ([a, b]) => fraction(b, a),
};

const RELATIONS = {
  "=": (left, right) => compare(left, right) === 0,
  "≥": (left, right) => compare(left, right) >= 0,
  "≤": (left, right) => compare(left, right) <= 0,
  divides: (left, right) => left[0] !== 0n && over(right, left)[1] === 1n,
};

// A function from a size's position to its value, which works out only what is asked for.
function evaluator(program, values) {
  const atoms = [];
  const sizes = [];

  function atom(position) {
    const [kind, ...args] = program.atoms[position];
    atoms[position] ??= kind === "symbol" ? values.get(args[0]) : FUNCTIONS[kind](...args.map(size));
    return atoms[position];
  }

  function term([coefficient, ...factors]) {
    let product = parseNumber(coefficient);
    for (let n = 0; n < factors.length; n += 2) {
      product = times(product, raised(atom(factors[n]), BigInt(factors[n + 1])));
    }
    return product;
  }

  function size(position) {
    sizes[position] ??= program.sizes[position].map(term).reduce(plus, [0n, 1n]);
    return sizes[position];
  }

  return size;
}

function written([above, below], separators = true) {
  const digits = separators ? THOUSANDS.format(above) : String(above);
  return below === 1n ? digits : `${digits}/${below}`;
}
