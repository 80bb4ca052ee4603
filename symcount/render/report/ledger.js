// The ledger's table. Only the rows that are open exist in the page, so its size does not matter.

const SCREENFUL = 24; // rows that are open at first
const BATCH = 100; // rows of one module that are added at a time

function element(tag, className, text) {
  return Object.assign(document.createElement(tag), { className, textContent: text ?? "" });
}

function toEntry([name, op, repeats, shape, params, macs, inside]) {
  return { name, op, repeats, shape, params, macs, inside: inside.map(toEntry), limit: 0 };
}

class LedgerTable {
  constructor(table, data, size) {
    Object.assign(this, { table, totals: data.totals, size, order: null });
    this.root = { inside: data.tree.map(toEntry), limit: BATCH };
    for (const key of ["name", "params", "macs"]) {
      table.querySelector(`#sort-${key}`).onclick = () => this.sortBy(key);
    }
    this.openDearest();
  }

  share(entry, metric) {
    return roughly(this.size(entry[metric])) / roughly(this.size(this.totals[metric])) || 0;
  }

  openDearest() {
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
    if (!this.order || !this.size) return entries;
    const { key, sign } = this.order;
    const names = new Intl.Collator("en", { numeric: true });
    const byName = (a, b) => names.compare(a.name, b.name);
    const bySize = (a, b) => compare(this.size(a[key]), this.size(b[key]));
    return [...entries].sort((a, b) => sign * (key === "name" ? byName : bySize)(a, b));
  }

  text(size, separators) {
    if (typeof size === "string") return size;
    return this.size ? written(this.size(size), separators) : "?";
  }

  // `entry.button` is looked up after drawing, so that the keyboard keeps its place.
  button(label, press, focused) {
    const button = element("button", "", label);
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
      entry.button = this.button(entry.name, toggle, () => entry.button);
      entry.button.setAttribute("aria-expanded", entry.limit > 0);
    }
    cell.append(entry.button ?? entry.name);
    const repeats = this.text(entry.repeats);
    if (repeats !== "1" && entry.repeats !== parent.repeats) cell.append(element("span", "quiet", `×${repeats}`));
    if (entry.op) cell.append(" ", element("span", "quiet op", entry.op));
    return cell;
  }

  amountCell(entry, metric) {
    const amount = this.text(entry[metric]);
    const cell = element("td", "amount", amount === "0" ? "" : amount);
    const percent = `${(this.size ? 100 * this.share(entry, metric) : 0).toFixed(1)}%`;
    cell.style.setProperty("--share", percent);
    cell.title = `${percent} of the total`;
    return cell;
  }

  moreRow(parent, depth) {
    const label = `Show more (${THOUSANDS.format(parent.inside.length - parent.limit)} left)`;
    const cell = Object.assign(element("th", "more"), { colSpan: 4 });
    cell.style.setProperty("--depth", depth);
    const focused = () => (parent.more.isConnected ? parent.more : this.table.parentElement);
    parent.more = this.button(label, () => (parent.limit += 5 * BATCH), focused);
    cell.append(parent.more);
    const row = element("tr", "");
    row.append(cell);
    return row;
  }

  *rows(parent, depth) {
    for (const entry of this.sorted(parent.inside).slice(0, parent.limit)) {
      const shape = entry.shape?.map((size) => this.text(size, false)).join("×") ?? "?";
      const row = element("tr", "");
      row.append(this.nameCell(entry, parent, depth), element("td", "wide-only", shape));
      row.append(this.amountCell(entry, "params"), this.amountCell(entry, "macs"));
      yield row;
      if (entry.limit) yield* this.rows(entry, depth + 1);
    }
    if (parent.inside.length > parent.limit) yield this.moreRow(parent, depth);
  }

  // `size` is null while the sizes describe no real model.
  draw(size = this.size) {
    this.size = size;
    const body = document.createDocumentFragment();
    for (const row of this.rows(this.root, 0)) body.append(row);
    this.table.tBodies[0].replaceChildren(body);
  }
}
