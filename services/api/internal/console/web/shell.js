// The frame around a signed-in session: navigation, the connection's state and the current page.

import { Store } from "./data/store.js";
import { addressesPage } from "./pages/addresses.js";
import { auditPage } from "./pages/audit.js";
import { createInstancePage, createPoolPage, enrolPage } from "./pages/create.js";
import { fleetPage } from "./pages/fleet.js";
import { groupsPage } from "./pages/groups.js";
import { hardwarePage } from "./pages/hardware.js";
import { hostPage } from "./pages/host.js";
import { instancePage } from "./pages/instance.js";
import { instancesPage } from "./pages/instances.js";
import { membersPage } from "./pages/members.js";
import { networksPage } from "./pages/networks.js";
import { poolPage, poolsPage } from "./pages/pools.js";
import { quotaPage } from "./pages/quota.js";
import { reservationsPage } from "./pages/reservations.js";
import { serialPage } from "./pages/serial.js";
import { usagePage } from "./pages/usage.js";
import { address, addressWith, currentPath, parameter } from "./ui/address.js";
import { h, patch } from "./ui/dom.js";
import { namesOf, optionsOf } from "./ui/form.js";
import { clock } from "./ui/format.js";
import { chooser } from "./ui/list.js";
import { badge, brand, card, empty, heading, notice, page } from "./ui/parts.js";
import { themeButton } from "./ui/theme.js";

/** @import { Api } from "./data/api.js" */
/** @import { Who } from "./data/types.js" */
/** @import { Status } from "./data/status.js" */

/**
 * @typedef {object} Context What a page is given.
 * @property {Api} api
 * @property {Who} who
 * @property {Store} store
 * @property {string} [tenant] The token's, or the one that the operator has chosen.
 * @property {AbortSignal} signal Ends when the page is left.
 * @property {() => void} redraw Has the page's draw called soon.
 */

/**
 * @typedef {object} Page
 * @property {string} title
 * @property {HTMLElement} element
 * @property {() => void} draw Brings element up to date with the store.
 */

/**
 * @typedef {object} Route
 * @property {string} path Each * stands for a name, which open is given. The first route of a section is its link.
 * @property {string} section
 * @property {(context: Context, ...names: string[]) => Page} open
 * @property {"operator" | "admin"} [only]
 * @property {"any" | "one"} [tenants] Lets the operator choose a tenant. A page that needs one is given its name.
 */

/** @type {Route[]} */
const routes = [
  { path: "fleet", section: "Fleet", open: fleetPage, only: "operator" },
  { path: "hosts/*", section: "Fleet", open: hostPage, only: "operator" },
  { path: "enrol", section: "Fleet", open: enrolPage, only: "operator" },
  { path: "hardware", section: "Hardware", open: hardwarePage, only: "operator" },
  { path: "reservations", section: "Reservations", open: reservationsPage, only: "operator" },
  { path: "instances", section: "Instances", open: instancesPage, tenants: "any" },
  { path: "instances/*/*", section: "Instances", open: instancePage },
  { path: "instances/*/*/console", section: "Instances", open: serialPage },
  { path: "create", section: "Instances", open: createInstancePage, tenants: "one" },
  { path: "pools", section: "Pools", open: poolsPage, tenants: "any" },
  { path: "pools/*/*", section: "Pools", open: poolPage },
  { path: "create-pool", section: "Pools", open: createPoolPage, tenants: "one" },
  { path: "networks", section: "Networks", open: networksPage, tenants: "one" },
  { path: "groups", section: "Security groups", open: groupsPage, tenants: "one" },
  { path: "addresses", section: "Addresses", open: addressesPage, tenants: "one" },
  { path: "members", section: "Members", open: membersPage, tenants: "any" },
  { path: "quota", section: "Quota", open: quotaPage, tenants: "one" },
  { path: "usage", section: "Usage", open: usagePage, tenants: "any" },
  { path: "audit", section: "Audit", open: auditPage, tenants: "any", only: "admin" },
];

/** @param {Route} route */
const namesIn = ({ path }) => currentPath().match(new RegExp(`^${path.replaceAll("*", "([a-z0-9-]+)")}$`))?.slice(1);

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
  const allowed = routes.filter(({ only }) => !only || (only === "operator" ? who.operator : who.role === "admin"));
  const store = new Store(api, who, redraw);
  const [nav, state, choice] = [h("nav", { "aria-label": "Sections" }), h("span", { id: "connection", role: "status" }), h("div", { class: "choice" })];
  const [banner, main] = [h("div", { class: "banner" }), h("main", { tabindex: -1 })];
  /** @type {Page | undefined} */
  let current;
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
    if (currentPath() === "") history.replaceState(null, "", address(allowed[0].path));
    const route = allowed.find(namesIn);
    const tenants = optionsOf([...new Set([...namesOf(store.all("Tenant")), parameter("tenant")])].filter(Boolean));
    patch(choice, who.operator && route?.tenants && chooser("Tenant", "tenant", [["", "No tenant chosen"], ...tenants]));
    if (current) current.draw();
    else openPage(route);
  }

  /** @param {Route | undefined} route */
  function openPage(route) {
    const tenant = who.operator ? parameter("tenant") || undefined : who.tenant;
    const context = { api, who, store, tenant, redraw, signal: AbortSignal.any([signal, visit.signal]) };
    if (!route) current = missingPage();
    else if (route.tenants !== "one") current = route.open(context, ...(namesIn(route) ?? []));
    else current = tenant ? route.open(context, tenant) : tenantsPage(store, route.section);
    document.title = `${current.title} · Metalbus`;
    patch(nav, [...Map.groupBy(allowed, ({ section }) => section)].map(([section, [{ path }]]) =>
      h("a", { href: address(path), "aria-current": section === route?.section && "page" }, section)));
    current.draw();
    main.replaceChildren(current.element);
    /** @type {HTMLElement} */ (main.querySelector("[data-first]") ?? main).focus({ preventScroll: true });
    scrollTo(0, 0);
  }

  addEventListener("hashchange", () => {
    visit.abort();
    [visit, current] = [new AbortController(), undefined];
    draw();
  }, { signal });

  document.body.replaceChildren(
    h("button", { class: "skip", onclick: () => main.focus() }, "Skip to the content"),
    h("header", { class: "top" },
      brand(), choice,
      h("div", { class: "session" },
        state,
        h("span", { class: "chip", id: "who", title: `${who.member}, ${who.role}` }, who.operator ? "Operator" : who.tenant),
        who.readOnly && h("span", { class: "chip", title: "This token can change nothing" }, "Read-only")),
      h("div", { class: "tools" }, themeButton(), h("button", { class: "quiet", onclick: signOut }, "Sign out")),
      nav),
    banner, main);
  draw();
  store.run(signal);
}

const missingPage = () =>
  page("No such page", () => empty("There is no such page", "The address is mistyped, or your role does not allow the page.", h("a", { href: "#/" }, "Go to the start")));

/** @param {Store} store @param {string} title */
const tenantsPage = (store, title) => page(title, () => [
  heading({ title }),
  card("Choose a tenant", h("div", { class: "actions" }, namesOf(store.all("Tenant")).map((name) => h("a", { class: "button", href: addressWith("tenant", name) }, name)))),
]);
