// The charts, drawn again whenever a size changes.

const TITLES = { params: "Parameters", macs: "MACs" };
const MOST_EXPENSIVE = 6; // layers in each list
const MOST_KINDS = 5; // of operators; the rest are joined

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function drawn(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// A long name breaks after its dots, slashes and underscores.
const breakable = (name) => name.split(/(?<=[./_])/).flatMap((piece) => [piece, element("wbr", "")]);
const percent = (share) => (share < 0.0005 ? "<0.1%" : `${(100 * share).toFixed(1)}%`);

// Several stages may have one name, such as features.*, and only their depths tell them apart.
function repeatsOf({ name, repeats, formula }, size) {
  const count = sizeText(size, repeats);
  const which = name.includes("*") && !count.includes(formula) && formula !== "L" ? ` = ${formula}` : "";
  return element("span", "quiet repeats", formula === "1" ? "" : `×${count}${which}`);
}

// Each layer that has some of the metric, with its amount and its share; the largest first.
function ranked(layers, metric, size, totals) {
  const whole = roughly(size(totals[metric]));
  const known = layers.filter((layer) => typeof layer[metric] === "number");
  const amounts = known.map((layer) => ({ layer, amount: roughly(size(layer[metric])) }));
  const shares = amounts.filter(({ amount }) => amount > 0).map((one) => ({ ...one, share: one.amount / whole }));
  return shares.sort((a, b) => b.amount - a.amount);
}

function drawRanking(list, shares, metric, size) {
  const items = shares.slice(0, MOST_EXPENSIVE).map(({ layer, amount, share }) => {
    const name = element("span", "name", ...breakable(layer.name), " ", repeatsOf(layer, size));
    const item = element("li", "", name, element("span", "quiet", withMagnitude(amount, metric)), element("b", "", percent(share)));
    item.style.setProperty("--share", `${(100 * amount) / shares[0].amount}%`);
    return item;
  });
  list.replaceChildren(...(items.length ? items : [element("li", "quiet", "None")]));
}

function sharesByKind(shares) {
  const kinds = new Map();
  for (const { layer, share } of shares) kinds.set(layer.op, (kinds.get(layer.op) ?? 0) + share);
  return kinds;
}

// `kinds` are those with a colour of their own.
function drawKinds(box, shares, kinds) {
  const parts = kinds.map((kind, colour) => [kind, sharesByKind(shares).get(kind) ?? 0, colour]);
  const rest = shares.filter(({ layer }) => !kinds.includes(layer.op));
  parts.push(["other", rest.reduce((sum, { share }) => sum + share, 0), "other"]);
  const [bar, key] = [element("div", "bar"), element("p", "key quiet")];
  for (const [kind, share, colour] of parts.filter(([, share]) => share > 0)) {
    bar.append(element("span", `colour-${colour}`));
    bar.lastChild.style.flexGrow = 1000 * share;
    key.append(element("span", "", element("i", `colour-${colour}`), `${kind} ${percent(share)}`), " ");
  }
  box.replaceChildren(bar, key);
}

// Round values within a range, about evenly spaced on a log scale.
function logTicks(low, high, base, most) {
  const fine = base === 2 ? [[1], [1, 1.5]] : [[1], [1, 3], [1, 2, 5], [1, 1.5, 2, 3, 5, 7]];
  const [first, last] = [low, high].map((end) => Math.floor(Math.log(end) / Math.log(base)));
  const powers = Array.from({ length: last - first + 2 }, (_, n) => base ** (first + n));
  const options = fine.map((steps) => powers.flatMap((power) => steps.map((step) => step * power)).filter((n) => n >= low && n <= high));
  const ticks = options.find((option) => option.length >= 3) ?? [low, high];
  return ticks.filter((_, n) => n % Math.ceil(ticks.length / most) === 0);
}

// One metric against one symbol, on log axes. `points` are [size, amount]; `here` is one of them.
function drawGrowth(box, points, here, metric, symbol) {
  const shown = points.filter(([x, y]) => x > 0 && y > 0 && y < Infinity);
  const [xs, ys] = [0, 1].map((axis) => shown.map((point) => point[axis]));
  if (new Set(ys).size < 2) {
    const reason = shown.length > 1 ? `${TITLES[metric]} do not depend on ${symbol.name}.` : `No curve in ${symbol.name} at these sizes.`;
    return box.replaceChildren(element("p", "quiet", reason));
  }
  const [width, height, left, bottom] = [Math.max(box.clientWidth, 240), 200, 52, 38];
  const [lowest, highest] = [Math.min(...ys) / 1.1, Math.max(...ys) * 1.1];
  const scale = (low, high, from, to) => (value) => from + ((to - from) * Math.log(value / low)) / Math.log(high / low);
  const [across, up] = [scale(xs[0], xs.at(-1), left, width - 18), scale(lowest, highest, height - bottom, 8)];
  const label = (x, y, anchor, text, kind = "tick") => drawn("text", { x, y, "text-anchor": anchor, class: kind }, text);
  const chart = drawn("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${TITLES[metric]} against ${symbol.name}` });
  for (const y of logTicks(lowest, highest, 10, 6)) {
    chart.append(drawn("path", { d: `M${left} ${up(y)}H${width - 18}`, class: "grid" }), label(left - 6, up(y) + 4, "end", withMagnitude(y, metric)));
  }
  for (const x of logTicks(xs[0], xs.at(-1), 2, 6)) {
    const text = symbol.role === "sequence" && x >= 1024 && x % 1024 === 0 ? (x % 2 ** 20 ? `${x / 1024}k` : `${x / 2 ** 20}M`) : String(Number(x.toPrecision(6)));
    chart.append(drawn("path", { d: `M${across(x)} 8V${height - bottom}`, class: "grid" }), label(across(x), height - bottom + 15, "middle", text));
  }
  chart.append(label((left + width) / 2, height - 4, "middle", `${symbol.name}, ${symbol.meaning}`.slice(0, 44)));
  chart.append(drawn("polyline", { points: shown.map(([x, y]) => `${across(x)},${up(y)}`).join(" "), class: "curve" }));
  if (here[0] > 0 && here[1] > 0) {
    const [x, y] = [across(here[0]), up(here[1])];
    const isRight = x > (left + width) / 2;
    chart.append(drawn("circle", { cx: x, cy: y, r: 5, class: "here" }));
    chart.append(label(isRight ? x - 9 : x + 9, Math.max(y + (isRight ? -6 : 14), 12), isRight ? "end" : "start", withMagnitude(here[1], metric), "value"));
  }
  box.replaceChildren(chart);
}
