// The ledger's table. Only the rows that are open exist in the page, so its size does not matter.

const SCREENFUL = 24; // rows that are open at first
const BATCH = 100; // rows of one module that are added at a time

function toEntry([name, op, repeats, formula, shape, params, macs, inside]) {
  return { name, op, repeats, formula, shape, params, macs, inside: inside.map(toEntry), limit: 0 };
}

const leavesOf = (entry) => (entry.inside.length ? entry.inside.flatMap(leavesOf) : [entry]);

// A name without the modules that the rows above it give, but "layers.3" rather than "3".
function shortName(entry, parent) {
  if (!parent.name) return entry.name;
  const own = entry.name.slice(parent.name.length + 1);
  return /^[\d*]/.test(own) ? `${parent.name.match(/[^.]*(\.[\d*][^.]*)*$/)[0]}.${own}` : own;
}

class LedgerTable {
  constructor(table, data, size) {
    Object.assign(this, { table, totals: data.totals, size, order: null });
    this.root = { inside: data.tree.map(toEntry), limit: BATCH };
    this.layers = this.root.inside.flatMap(leavesOf);
    for (const key of ["name", "params", "macs"]) {
      table.querySelector(`#sort-${key}`).onclick = () => this.sortBy(key);
    }
    this.openMostExpensive();
  }

  share(entry, metric) {
    if (typeof entry[metric] === "string") return 0;
    return roughly(this.size(entry[metric])) / roughly(this.size(this.totals[metric])) || 0;
  }

  openMostExpensive() {
    const weight = (entry) => this.share(entry, "params") + this.share(entry, "macs");
    const waiting = this.root.inside.slice(0, SCREENFUL);
    let rows = this.root.inside.length;
    while (waiting.length) {
      const entry = waiting.sort((a, b) => weight(a) - weight(b)).pop();
      if (rows > 1 && rows + entry.inside.length > SCREENFUL) continue;
      entry.limit = BATCH;
      rows += entry.inside.length;
      waiting.push(...entry.inside.slice(0, SCREENFUL));
    }
  }

  // The first press gives the natural order, the second its reverse, the third the graph's.
  sortBy(key) {
    const first = key === "name" ? 1 : -1;
    const again = this.order?.key === key;
    this.order = !again ? { key, sign: first } : this.order.sign === first ? { key, sign: -first } : null;
    for (const heading of this.table.tHead.rows[0].cells) heading.removeAttribute("aria-sort");
    if (this.order) {
      const heading = this.table.querySelector(`#sort-${key}`).parentElement;
      heading.setAttribute("aria-sort", this.order.sign > 0 ? "ascending" : "descending");
    }
    this.draw();
  }

  sorted(entries) {
    if (!this.order) return entries;
    const { key, sign } = this.order;
    const names = new Intl.Collator("en", { numeric: true });
    const byName = (a, b) => names.compare(a.name, b.name);
    const bySize = (a, b) => this.share(a, key) - this.share(b, key);
    return [...entries].sort((a, b) => sign * (key === "name" ? byName : bySize)(a, b));
  }

  // `entry.button` is looked up after drawing, so that the keyboard keeps its place.
  button(label, press, focused) {
    const button = element("button", "", ...breakable(label));
    button.onclick = () => {
      press();
      this.draw();
      focused()?.focus();
    };
    return button;
  }

  nameCell(entry, parent, depth) {
    const cell = Object.assign(element("th", ""), { scope: "row" });
    cell.style.setProperty("--depth", depth);
    if (entry.inside.length) {
      const toggle = () => (entry.limit = entry.limit ? 0 : BATCH);
      entry.button = this.button(shortName(entry, parent), toggle, () => entry.button);
      entry.button.setAttribute("aria-expanded", entry.limit > 0);
    }
    cell.append(...(entry.button ? [entry.button] : breakable(shortName(entry, parent))));
    if (entry.repeats !== parent.repeats) cell.append(repeatsOf(entry, this.size));
    if (entry.op) cell.append(" ", element("span", "quiet op", entry.op));
    return cell;
  }

  amountCell(entry, metric) {
    const amount = sizeText(this.size, entry[metric]);
    const cell = element("td", "amount");
    if (amount === "0") return cell;
    const short = typeof entry[metric] === "string" ? amount : withMagnitude(roughly(this.size(entry[metric])), metric);
    cell.append(element("span", "wide-only", amount), element("span", "narrow-only", short));
    cell.style.setProperty("--share", `${100 * this.share(entry, metric)}%`);
    cell.title = `${percent(this.share(entry, metric))} of the total`;
    return cell;
  }

  moreRow(parent, depth) {
    const label = `Show more (${THOUSANDS.format(parent.inside.length - parent.limit)} left)`;
    const cell = Object.assign(element("th", "more"), { colSpan: 4 });
    cell.style.setProperty("--depth", depth);
    const focused = () => (parent.more.isConnected ? parent.more : this.table);
    parent.more = this.button(label, () => (parent.limit += 5 * BATCH), focused);
    cell.append(parent.more);
    const row = element("tr", "");
    row.append(cell);
    return row;
  }

  *rows(parent, depth) {
    for (const entry of this.sorted(parent.inside).slice(0, parent.limit)) {
      const shape = shapeText(this.size, entry.shape);
      const row = element("tr", "");
      row.append(this.nameCell(entry, parent, depth), element("td", "wide-only", shape));
      row.append(this.amountCell(entry, "params"), this.amountCell(entry, "macs"));
      yield row;
      if (entry.limit) yield* this.rows(entry, depth + 1);
    }
    if (parent.inside.length > parent.limit) yield this.moreRow(parent, depth);
  }

  draw(size = this.size) {
    this.size = size;
    const body = document.createDocumentFragment();
    for (const row of this.rows(this.root, 0)) body.append(row);
    this.table.tBodies[0].replaceChildren(body);
  }
}
