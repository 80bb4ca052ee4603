// The page: its fields and sliders, its address, and all that follows them.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const sizes = new Sizes(data);
const atStart = sizes.at(sizes.start);
const ledger = new LedgerTable(byId("ledger"), data, atStart.size);
const kinds = mostExpensiveKinds();
const stops = new Map(); // of each slider
let texts = new Map(sizes.start);
let shown = { ...atStart, texts }; // the last valid model
let isEditing = false; // one drag or one typed number is one step back

function mostExpensiveKinds() {
  const shares = Object.keys(TITLES).flatMap((metric) => ranked(ledger.layers, metric, atStart.size, data.totals));
  return [...sharesByKind(shares)].sort((a, b) => b[1] - a[1]).slice(0, MOST_KINDS).map(([kind]) => kind);
}

function showTotals(size) {
  for (const [metric, position] of Object.entries(data.totals)) {
    const [value, start] = [size?.(position), atStart.size(position)];
    const hasChanged = value && compare(value, start) !== 0 && start[0] !== 0n;
    const short = ["weight_bytes", "kv_cache"].includes(metric) ? inBytes : withMagnitude;
    byId(metric).textContent = value ? written(value) : "?";
    byId(`${metric}-short`).textContent = value ? short(roughly(value), metric) : "?";
    byId(`${metric}-change`).textContent = hasChanged ? `×${Number(roughly(over(value, start)).toPrecision(3))}` : "";
  }
}

function showGrowth() {
  const symbol = sizes.symbols.get(byId("against")?.value);
  if (!symbol) return;
  const along = sizes.stops(shown.texts, symbol.name);
  for (const metric of Object.keys(TITLES)) {
    const point = (value, model) => [roughly(value), roughly(model.size(data.totals[metric]))];
    const points = along.map(([value, model]) => point(value, model));
    drawGrowth(byId(`growth-${metric}`), points, point(shown.values.get(symbol.name), shown), metric, symbol);
  }
}

// A slider's stops depend on the other sizes. The one being dragged keeps its own.
function showSlider(name, isDragged) {
  const [slider, value] = [byId(`slider-${name}`), shown.values.get(name)];
  const isExpression = texts.get(name).replaceAll(",", "").trim() !== written(value, false);
  byId(`worth-${name}`).textContent = isExpression ? `= ${written(value)}` : "";
  slider.setAttribute("aria-valuetext", written(value));
  if (isDragged) return;
  stops.set(name, sizes.stops(texts, name).map(([stop]) => stop));
  slider.max = stops.get(name).length - 1;
  slider.value = stops.get(name).findIndex((stop) => compare(stop, value) >= 0);
}

function showModel() {
  const { size, variant } = shown;
  for (const shape of document.querySelectorAll("[data-shape]")) {
    shape.textContent = shapeText(size, JSON.parse(shape.dataset.shape));
  }
  for (const metric of Object.keys(TITLES)) {
    const shares = ranked(ledger.layers, metric, size, data.totals);
    drawKinds(byId(`kinds-${metric}`), shares, kinds);
    drawRanking(byId(`ranking-${metric}`), shares, metric, size);
  }
  data.variants.forEach((one, n) => (byId(`variant-${n}`).hidden = one !== variant));
  byId("latex").value = withSizes(variant.latex);
  showGrowth();
  ledger.draw(size);
}

function showProblem(problem, edited) {
  const changed = problem.names.find((name) => texts.get(name) !== sizes.start.get(name));
  const name = problem.names.includes(edited) ? edited : changed ?? problem.names[0];
  const offers = sizes.nearest(texts, name, problem.limits).map((value) => {
    const offer = element("button", "", written(value));
    offer.onclick = () => {
      edit(name, written(value, false));
      endEdit();
      byId(`value-${name}`).focus();
    };
    return offer;
  });
  byId("problem").replaceChildren(`${problem.message}.`, ...(offers.length ? [" ", element("span", "offers", "Nearest: ", ...offers)] : []));
  byId(`value-${name}`).setAttribute("aria-invalid", true);
  byId(`value-${name}`).after(byId("problem"));
}

function update(edited, isDragged = false) {
  for (const [name, text] of texts) {
    const field = byId(`value-${name}`);
    if (field.value !== text) field.value = text;
    field.setAttribute("aria-invalid", false);
  }
  let problem = null;
  try {
    shown = { ...sizes.at(texts), texts };
  } catch (error) {
    if (!(error instanceof SizeProblem)) throw error;
    problem = error;
  }
  byId("problem").hidden = !problem;
  document.body.classList.toggle("impossible", Boolean(problem));
  for (const button of document.querySelectorAll("[data-copy]")) button.disabled = Boolean(problem);
  showTotals(problem ? null : shown.size);
  if (problem) return showProblem(problem, edited);
  // Until an edit ends, only the sliders that it moves are worked out again.
  const moved = [...texts.keys()].filter((name) => !edited || name === edited || /[a-z]/i.test(texts.get(name)));
  for (const name of moved) showSlider(name, isDragged && name === edited);
  showModel();
}

function writeAddress() {
  const changed = [...texts].filter(([name, text]) => text !== sizes.start.get(name));
  const address = location.href.split("#")[0] + (changed.length ? `#${new URLSearchParams(changed)}` : "");
  try {
    history[isEditing ? "replaceState" : "pushState"](null, "", address);
  } catch {
    // A page in a sandboxed frame has no address of its own.
  }
}

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  texts = new Map([...sizes.start].map(([name, text]) => [name, given.get(name) ?? text]));
  isEditing = false;
  update();
}

function edit(name, text, isDragged) {
  texts = new Map(texts).set(name, text);
  if (byId("against")) byId("against").value = name;
  writeAddress();
  isEditing = true;
  update(name, isDragged);
}

function endEdit() {
  isEditing = false;
  if (byId("problem").hidden) for (const name of texts.keys()) showSlider(name, false);
}

// The LaTeX has @n@ where the value of size n goes.
function withSizes(latex) {
  return latex.replace(/@(\d+)@/g, (mark, n) => (n < data.sizes.length ? written(shown.size(n)).replaceAll(",", "{,}") : mark));
}

async function copy(button) {
  const { latex, alone } = shown.variant;
  const [source, label] = [withSizes(alone[button.dataset.copy] ?? latex), (button.dataset.label ??= button.textContent)];
  try {
    await navigator.clipboard.writeText(source);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = label), 2000);
  } catch {
    // The browser withholds its clipboard, so select the source for the reader to copy.
    byId("source").open = true;
    byId("latex").value = source;
    byId("latex").select();
  }
}

for (const { name } of data.symbols) {
  const [slider, field] = [byId(`slider-${name}`), byId(`value-${name}`)];
  slider.oninput = () => edit(name, written(stops.get(name)[slider.value], false), true);
  field.oninput = () => edit(name, field.value);
  slider.onchange = field.onchange = endEdit;
}
for (const button of document.querySelectorAll("[data-copy]")) button.onclick = () => copy(button);
byId("against")?.addEventListener("change", showGrowth);
byId("reset")?.addEventListener("click", () => {
  [texts, isEditing] = [new Map(sizes.start), false];
  writeAddress();
  update();
});
addEventListener("popstate", readAddress);
addEventListener("resize", showGrowth);
update();
if (location.hash) readAddress();
