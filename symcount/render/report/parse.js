// A size as `--set` takes it: 1,024, 0.75, 1e4, 2**10 or max(4*d, 256). The text is never run.

const LONGEST_SIZE = 1000; // characters
const TOKEN = /\s*((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,2})?|[a-z_]\w*|\*\*|\/\/|\S)/giy;
const SPELLINGS = { "×": "*", "·": "*", "−": "-", "^": "**" };

const minus = (left, [above, below]) => plus(left, [-above, below]);
const floorOver = (left, right) => FUNCTIONS.floor(over(left, right));
const remainder = (left, right) => minus(left, times(right, floorOver(left, right)));
const SUMS = new Map([["+", plus], ["-", minus]]);
const PRODUCTS = new Map([["*", times], ["/", over], ["//", floorOver], ["%", remainder]]);
const TYPED_FUNCTIONS = new Map(Object.entries({
  floor: FUNCTIONS.floor, ceil: FUNCTIONS.ceiling, ceiling: FUNCTIONS.ceiling,
  max: FUNCTIONS.Max, min: FUNCTIONS.Min, mod: remainder,
}));

function decimal(token) {
  const [digits, exponent = 0] = token.toLowerCase().split("e");
  const [whole, decimals = ""] = digits.split(".");
  return times([BigInt(whole + decimals), 1n], raised([10n, 1n], BigInt(exponent - decimals.length)));
}

// `valueOf` gives a symbol's value by its name. A RangeError says what is wrong with the text.
function parseSize(text, valueOf) {
  const malformed = () => new RangeError("type a number, such as 1024, or an expression, such as 2**10");
  if (text.length > LONGEST_SIZE) throw malformed();
  const grouping = text.includes("(") ? /(?<=\b\d[\d_]*)_(?=\d)/g : /(?<=\b\d[\d_]*)_(?=\d)|(?<=\d),(?=\d{3}(?!\d))/g;
  const tokens = [...text.replace(grouping, "").matchAll(TOKEN)].map(([, token]) => SPELLINGS[token[0]] ?? token);
  const take = (token) => tokens[0] === token && tokens.shift();

  function chain(operators, operand) {
    let value = operand();
    while (operators.has(tokens[0])) value = operators.get(tokens.shift())(value, operand());
    return value;
  }

  const sum = () => chain(SUMS, () => chain(PRODUCTS, signed));

  function signed() {
    if (take("-")) return minus([0n, 1n], signed());
    if (take("+")) return signed();
    const base = primary();
    return take("**") ? FUNCTIONS.power(base, signed()) : base;
  }

  function bracketed() {
    const values = [sum()];
    while (take(",")) values.push(sum());
    if (!take(")")) throw malformed();
    return values;
  }

  function primary() {
    const token = tokens.shift() ?? "";
    if (/^\.?\d/.test(token)) return decimal(token);
    if (token !== "(" && !/^[a-z_]/i.test(token)) throw malformed();
    if (token !== "(" && !take("(")) return valueOf(token);
    const apply = token === "(" ? (value) => value : TYPED_FUNCTIONS.get(token.toLowerCase());
    const values = bracketed();
    if (!apply || (apply.length && apply.length !== values.length)) throw malformed();
    return apply(...values);
  }

  const value = sum();
  if (tokens.length) throw malformed();
  return value;
}
