// The sliders, the totals and the copy button.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const atStart = evaluator(data, new Map(data.symbols.map((s) => [s.name, parseNumber(s.value)])));
const ledger = new LedgerTable(byId("ledger"), data, atStart);

function withMagnitude(number) {
  const units = ["", " k", " M", " G", " T", " P", " E", " Z", " Y"];
  const rounded = Number(roughly(number).toPrecision(3));
  const rank = Math.max(Math.floor(Math.log10(rounded) / 3), 0);
  if (rank >= units.length) return rounded.toExponential(2);
  return Number((rounded / 1000 ** rank).toPrecision(3)) + units[rank];
}

function typedValue(symbol) {
  const field = byId(`value-${symbol.name}`);
  const value = field.value.length > 40 ? null : parseNumber(field.value);
  const isLarge = value && (symbol.positive ? value[0] > 0n : value[0] >= 0n);
  const isValid = Boolean(isLarge && (!symbol.whole || value[1] === 1n));
  field.setAttribute("aria-invalid", !isValid);
  return isValid ? value : null;
}

// The evaluator at the sizes in the fields; a RangeError says why there is none.
function atChosenSizes() {
  const values = new Map(data.symbols.map((symbol) => [symbol.name, typedValue(symbol)]));
  const wrong = data.symbols.find((symbol) => !values.get(symbol.name));
  if (wrong) throw new RangeError(`${wrong.name} must be a positive ${wrong.whole ? "whole " : ""}number`);
  const size = evaluator(data, values);
  const broken = data.conditions.filter(([, a, relation, b]) => !RELATIONS[relation](size(a), size(b)));
  if (broken.length) throw new RangeError(`the model needs ${broken.map(([text]) => text).join(" and ")}`);
  return size;
}

function show(size) {
  for (const [metric, position] of Object.entries(data.totals)) {
    const value = size?.(position);
    const hasChanged = value && compare(value, atStart(position)) !== 0 && atStart(position)[0] !== 0n;
    const factor = hasChanged && roughly(over(value, atStart(position)));
    byId(metric).textContent = value ? written(value) : "?";
    byId(`${metric}-short`).textContent = value ? withMagnitude(value) : "?";
    byId(`${metric}-change`).textContent = hasChanged ? `×${Number(factor.toPrecision(3))}` : "";
  }
  ledger.draw(size);
}

function update() {
  try {
    show(atChosenSizes());
    byId("problem").hidden = true;
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    show(null);
    Object.assign(byId("problem"), { hidden: false, textContent: `No such model: ${error.message}.` });
  }
}

function setValue(symbol, text) {
  const field = byId(`value-${symbol.name}`);
  const slider = byId(`slider-${symbol.name}`);
  if (field.value !== text) field.value = text;
  const value = typedValue(symbol);
  if (!value) return;
  const stop = symbol.stops.findIndex((stop) => compare(parseNumber(stop), value) >= 0);
  slider.value = stop < 0 ? slider.max : stop;
  slider.setAttribute("aria-valuetext", text);
}

function reset() {
  for (const symbol of data.symbols) setValue(symbol, symbol.value);
  update();
}

for (const symbol of data.symbols) {
  const change = (text) => {
    setValue(symbol, text);
    update();
  };
  byId(`slider-${symbol.name}`).oninput = (event) => change(symbol.stops[event.target.value]);
  byId(`value-${symbol.name}`).oninput = (event) => change(event.target.value);
}

byId("copy").onclick = async ({ target }) => {
  try {
    await navigator.clipboard.writeText(byId("latex").value);
    target.textContent = "Copied";
    setTimeout(() => (target.textContent = "Copy as LaTeX"), 2000);
  } catch {
    // The browser withholds its clipboard, so select the source for the reader to copy.
    byId("source").open = true;
    byId("latex").select();
  }
};

byId("reset")?.addEventListener("click", reset);
reset();
