// The frame around a signed-in session: navigation, the connection's state and the current page.

import { Store } from "./data/store.js";
import { createPage } from "./pages/create.js";
import { fleetPage } from "./pages/fleet.js";
import { hostPage } from "./pages/host.js";
import { instancePage } from "./pages/instance.js";
import { instancesPage } from "./pages/instances.js";
import { networksPage } from "./pages/networks.js";
import { h, patch } from "./ui/dom.js";
import { clock } from "./ui/format.js";
import { badge, brand, empty, notice } from "./ui/parts.js";
import { themeButton } from "./ui/theme.js";

/** @import { Api } from "./data/api.js" */
/** @import { Who } from "./data/types.js" */
/** @import { Status } from "./data/status.js" */

/**
 * @typedef {object} Context What a page is given.
 * @property {Api} api
 * @property {Who} who
 * @property {Store} store
 * @property {AbortSignal} signal Ends when the page is left.
 * @property {() => void} redraw Has the page's draw called soon.
 */

/**
 * @typedef {object} Page
 * @property {string} title
 * @property {HTMLElement} element
 * @property {() => void} draw Brings element up to date with the store.
 */

/** @type {{path: RegExp, section: string, operator?: boolean, open: (context: Context, ...parts: string[]) => Page}[]} */
const routes = [
  { path: /^#\/fleet$/, section: "Fleet", operator: true, open: fleetPage },
  { path: /^#\/hosts\/([a-z0-9-]+)$/, section: "Fleet", operator: true, open: hostPage },
  { path: /^#\/instances$/, section: "Instances", open: instancesPage },
  { path: /^#\/instances\/([a-z0-9-]+)\/([a-z0-9-]+)$/, section: "Instances", open: instancePage },
  { path: /^#\/create$/, section: "Instances", open: createPage },
  { path: /^#\/networks$/, section: "Networks", open: networksPage },
];

/** @type {Record<Store["state"], Status>} */
const connection = {
  connecting: { tone: "waiting", word: "Connecting" },
  live: { tone: "good", word: "Live" },
  lost: { tone: "bad", word: "Disconnected" },
};

// Changes are gathered for this many milliseconds, so that a burst costs one drawing.
const batchTime = 100;

/** @param {{api: Api, who: Who, signal: AbortSignal, signOut: () => void}} session */
export function openShell({ api, who, signal, signOut }) {
  const sections = [...(who.operator ? ["Fleet"] : []), "Instances", "Networks"];
  const store = new Store(api, who, redraw);
  const [nav, state] = [h("nav", { "aria-label": "Sections" }), h("span", { id: "connection", role: "status" })];
  const [banner, main] = [h("div", { class: "banner" }), h("main", { tabindex: -1 })];
  /** @type {Page | undefined} */
  let page;
  let visit = new AbortController();
  let timer = 0;

  function redraw() {
    timer ||= setTimeout(draw, batchTime);
  }

  function draw() {
    clearTimeout(timer);
    timer = 0;
    if (signal.aborted) return;
    patch(state, badge(connection[store.state]));
    const known = store.loaded ? `This page shows what was known at ${clock(store.lostAt)}.` : "Nothing could be loaded.";
    patch(banner, store.state === "lost" && notice("bad", "Disconnected", `${store.fault} ${known} Trying again…`));
    if (!store.loaded) return patch(main, store.state !== "lost" && empty("Loading…"));
    if (page) return page.draw();
    openPage();
  }

  function openPage() {
    if (location.hash.length <= 2) history.replaceState(null, "", `#/${sections[0].toLowerCase()}`);
    const route = routes.find((r) => r.path.test(location.hash) && (who.operator || !r.operator));
    const context = { api, who, store, redraw, signal: AbortSignal.any([signal, visit.signal]) };
    page = route ? route.open(context, ...(location.hash.match(route.path) ?? []).slice(1)) : missingPage();
    document.title = `${page.title} · Metalbus`;
    patch(nav, sections.map((name) => h("a", { href: `#/${name.toLowerCase()}`, "aria-current": name === route?.section && "page" }, name)));
    page.draw();
    main.replaceChildren(page.element);
    /** @type {HTMLElement} */ (main.querySelector("[data-first]") ?? main).focus({ preventScroll: true });
    scrollTo(0, 0);
  }

  addEventListener("hashchange", () => {
    visit.abort();
    [visit, page] = [new AbortController(), undefined];
    draw();
  }, { signal });

  document.body.replaceChildren(
    h("button", { class: "skip", onclick: () => main.focus() }, "Skip to the content"),
    h("header", { class: "top" },
      brand(), nav,
      h("div", { class: "session" },
        state,
        h("span", { class: "chip", id: "who" }, who.operator ? "Operator" : who.tenant),
        who.readOnly && h("span", { class: "chip", title: "This token can change nothing" }, "Read-only")),
      h("div", { class: "tools" }, themeButton(), h("button", { class: "quiet", onclick: signOut }, "Sign out"))),
    banner, main);
  draw();
  store.run(signal);
}

/** @returns {Page} */
function missingPage() {
  const element = empty("There is no such page", "The address is mistyped, or the page is the operator's.", h("a", { href: "#/" }, "Go to the start"));
  return { title: "No such page", element, draw() {} };
}
