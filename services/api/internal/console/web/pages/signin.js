// Asks for a token, and offers single sign-on where there is one.

import { h } from "../ui/dom.js";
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
  const token = h("input", { id: "token", type: "password", required: true, autocomplete: "off", "aria-describedby": "token-hint" });
  const field = h("div", { class: "field" },
    h("label", { for: "token" }, "Token"), token, h("p", { class: "hint", id: "token-hint" }, "It is kept until you sign out, or close the console's last tab."));
  offered.then((yes) => yes && field.before(h("button", { type: "button", class: "primary", onclick: () => signOn() }, "Use single sign-on")));
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    signIn(token.value.trim());
  };
  return h("main", { class: "signin" },
    brand(),
    h("form", { class: "card", onsubmit },
      h("h1", {}, "Sign in"),
      why && notice("bad", "Not signed in", why),
      retry && h("button", { type: "button", onclick: retry }, "Try again"),
      field,
      h("button", { class: "primary" }, "Sign in")),
    h("p", { class: "faint" }, "Your operator gives out tokens. ", code("metalbus dev"), " prints links that sign you in."));
}
