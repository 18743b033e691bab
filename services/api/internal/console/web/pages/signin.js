// Asks for a token.

import { h } from "../ui/dom.js";
import { field } from "../ui/field.js";
import { brand, code, notice } from "../ui/parts.js";

/** @param {{why?: string, retry?: () => void, signIn: (token: string) => void}} options */
export function signInPage({ why, retry, signIn }) {
  const token = field("Token", h("input", { name: "token", type: "password", required: true }), "It is kept in this tab until you close it or sign out.");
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
