// The hosts as cells, by rack. A change repaints only its cell, and racks out of sight are not laid out.

import { instanceOn, marksOf, phaseOf, rackOf } from "../data/status.js";
import { byName } from "../data/store.js";
import { address } from "./address.js";
import { h } from "./dom.js";
import { count, joined } from "./format.js";

/** @import { Host } from "../data/types.js" */

// Up to this many hosts, each cell has room for its name.
const maxNamed = 48;
// A larger rack is split, since only a whole block can be skipped.
const blockSize = 100;

/** All that a cell shows, in words. @param {Host} host */
export function describe(host) {
  return `${host.metadata.name}: ${joined([stateWords(host), host.status.hostType, userOf(host)])}`;
}

/** @param {Host} host */
const stateWords = (host) => joined([phaseOf(host), ...marksOf(host)].map(({ word }) => word));

/** @param {Host} host */
function userOf(host) {
  const owner = instanceOn(host);
  return owner && `${owner.tenant}/${owner.name}`;
}

export class Grid {
  element = h("div", { class: "racks", role: "group", "aria-label": "Hosts by rack. The arrow keys move between them." });
  /** Tells of the cell under the pointer or the focus. */
  readout = h("p", { class: "readout", "aria-hidden": "true" });
  /** @type {Map<string, {host: Host, element: HTMLElement}>} */
  #cells = new Map();
  #named = false;
  /** The one cell that Tab stops at. @type {HTMLElement | undefined} */
  #stop;
  /** @type {Element | undefined} */
  #read;

  constructor() {
    /** @param {string} type @param {(cell: HTMLElement, event: Event) => void} handle */
    const onCell = (type, handle) => this.element.addEventListener(type, (event) => {
      const cell = /** @type {Element} */ (event.target).closest("a");
      if (cell) handle(cell, event);
    });
    onCell("keydown", (cell, event) => move(cell, /** @type {KeyboardEvent} */ (event)));
    onCell("pointerover", (cell) => this.#tell(cell));
    onCell("focusin", (cell) => {
      this.#stopAt(cell);
      this.#tell(cell);
    });
  }

  /** @param {Host[]} hosts In order. */
  show(hosts) {
    const [named, link] = [hosts.length <= maxNamed, address("hosts/*")];
    const restyled = named !== this.#named;
    let moved = hosts.length !== this.#cells.size;
    this.#named = named;
    for (const host of hosts) {
      const { name } = host.metadata;
      const cell = this.#cells.get(name);
      if (cell?.host === host && !restyled) continue;
      moved ||= !cell || rackOf(cell.host) !== rackOf(host);
      const element = cell?.element ?? h("a", { class: "cell", href: link.replace("*", name), tabindex: -1 });
      this.#cells.set(name, { host, element });
      if (restyled || element.ariaLabel !== describe(host)) this.#paint(element, host);
    }
    if (moved) this.#arrange(hosts);
  }

  /** @param {HTMLElement} cell @param {Host} host */
  #paint(cell, host) {
    const tones = marksOf(host).map(({ tone }) => tone);
    cell.ariaLabel = describe(host);
    cell.dataset.tone = phaseOf(host).tone;
    cell.dataset.mark = tones.find((tone) => tone !== "kept") ?? "";
    cell.classList.toggle("kept", tones.includes("kept"));
    cell.replaceChildren(...(this.#named ? [h("strong", {}, host.metadata.name), h("span", {}, stateWords(host)), h("span", { class: "faint" }, userOf(host))] : []));
    if (cell === this.#read) this.#tell(cell);
  }

  /** @param {Host[]} hosts */
  #arrange(hosts) {
    const focused = document.activeElement === this.#stop;
    const kept = new Set(hosts.map((host) => host.metadata.name));
    for (const name of this.#cells.keys()) {
      if (!kept.has(name)) this.#cells.delete(name);
    }
    const blocks = [];
    for (const [rack, members] of [...Map.groupBy(hosts, rackOf)].sort(([a], [b]) => byName(a, b))) {
      for (let from = 0; from < members.length; from += blockSize) {
        const cells = members.slice(from, from + blockSize).map((host) => this.#cells.get(host.metadata.name)?.element);
        const size = h("span", { class: "faint" }, from ? "continued" : count(members.length, "host"));
        blocks.push(h("div", { class: "rack" }, h("h3", {}, rack || "No rack label", " ", size), h("div", { class: "cells" }, cells)));
      }
    }
    this.element.classList.toggle("named", this.#named);
    this.element.replaceChildren(...blocks);
    if (!this.#stop || !this.element.contains(this.#stop)) this.#stopAt(this.element.querySelector("a") ?? undefined);
    if (focused) this.#stop?.focus({ preventScroll: true });
  }

  /** @param {HTMLElement | undefined} cell */
  #stopAt(cell) {
    this.#stop?.setAttribute("tabindex", "-1");
    this.#stop = cell;
    cell?.setAttribute("tabindex", "0");
  }

  /** @param {Element} cell */
  #tell(cell) {
    this.#read = cell;
    this.readout.textContent = this.#named ? "" : cell.ariaLabel;
  }
}

/** @param {HTMLElement} cell @param {KeyboardEvent} event */
function move(cell, event) {
  if (event.altKey || event.metaKey) return;
  const cells = /** @type {HTMLElement} */ (cell.parentElement);
  const rack = /** @type {HTMLElement} */ (cells.parentElement);
  const cellsOf = (/** @type {Element | null | undefined} */ block) => [...(block?.querySelectorAll("a") ?? [])];
  const [own, before, after] = [rack, rack.previousElementSibling, rack.nextElementSibling].map(cellsOf);
  const at = [...cells.children].indexOf(cell);
  const columns = getComputedStyle(cells).gridTemplateColumns.split(" ").length;
  const target = {
    ArrowLeft: own[at - 1] ?? before.at(-1),
    ArrowRight: own[at + 1] ?? after[0],
    ArrowUp: own[at - columns] ?? before.at(-1),
    ArrowDown: own[at + columns] ?? after[0],
    PageUp: before[0],
    PageDown: after[0],
    Home: cellsOf(rack.parentElement?.firstElementChild)[0],
    End: cellsOf(rack.parentElement?.lastElementChild).at(-1),
  }[event.key];
  if (!target) return;
  event.preventDefault();
  target.focus();
}
