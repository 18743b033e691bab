// Asks for a token, and offers single sign-on where there is one.

import { h } from "../ui/dom.js";
import { field } from "../ui/field.js";
import { brand, code, notice } from "../ui/parts.js";

/**
 * @param {object} options
 * @param {string} [options.why]
 * @param {() => void} [options.retry]
 * @param {(token: string) => void} options.signIn
 * @param {Promise<boolean>} options.offered Whether there is single sign-on.
 * @param {(tenant?: string) => void} options.signOn
 * @param {string[]} [options.tenants] Those that the person has to choose from.
 */
export function signInPage({ why, retry, signIn, offered, signOn, tenants }) {
  if (tenants) {
    return h("main", { class: "signin" },
      brand(),
      h("form", { class: "card" },
        h("h1", {}, "Choose a tenant"),
        h("p", { class: "faint" }, "Each of these has made you a member. Choose only one that you know."),
        tenants.map((tenant) => h("button", { type: "button", onclick: () => signOn(tenant) }, tenant))));
  }
  const token = field("Token", h("input", { name: "token", type: "password", required: true }), "It is kept in this tab until you close it or sign out.");
  offered.then((yes) => yes && token.element.before(h("button", { type: "button", class: "primary", onclick: () => signOn() }, "Use single sign-on")));
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    signIn(token.value());
  };
  return h("main", { class: "signin" },
    brand(),
    h("form", { class: "card", onsubmit },
      h("h1", {}, "Sign in"),
      why && notice("bad", "Not signed in", why),
      retry && h("button", { type: "button", onclick: retry }, "Try again"),
      token.element,
      h("button", { class: "primary" }, "Sign in")),
    h("p", { class: "faint" }, "Your operator gives out tokens. ", code("metalbus dev"), " prints links that sign you in."));
}
