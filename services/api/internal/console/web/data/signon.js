// Single sign-on. The server talks to the identity provider; the tab only keeps what ties the way back to the way there.

import { Problem, problemOf } from "./api.js";

const begunKey = "metalbus.signOn";

// A step that takes longer than this many milliseconds is given up.
const patience = 60_000;

/** @typedef {{enabled?: boolean, url?: string, state?: string, verifier?: string, token?: string, tenants?: string[]}} Answer */

/** @param {string} step @param {object} [call] @returns {Promise<Answer>} */
async function take(step, call) {
  const response = await fetch(`sign-on/${step}`, {
    method: call ? "POST" : "GET", body: JSON.stringify(call), headers: { "Content-Type": "application/json" },
    cache: "no-store", keepalive: true, signal: AbortSignal.timeout(patience),
  }).catch(() => {
    throw new Problem(0, "Metalbus does not answer.");
  });
  // A proxy's error is no problem document.
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw problemOf({ ...answer, status: response.status });
  return answer;
}

const redirect = () => new URL(".", location.href).href;

export const signOnOffered = () => take("").then(({ enabled }) => enabled === true, () => false);

/** Leaves for the provider. @param {string} [tenant] */
export async function beginSignOn(tenant) {
  const { url = "", state, verifier } = await take("browser", { redirect: redirect() });
  sessionStorage.setItem(begunKey, JSON.stringify({ state, verifier, tenant, page: location.hash }));
  location.assign(url);
}

export const backFromProvider = () => new URLSearchParams(location.search).has("state");

/** Takes the provider's answer out of the address bar. Gives a token, or the tenants to choose from. */
export async function finishSignOn() {
  const answer = new URLSearchParams(location.search);
  /** @type {{state: string, verifier: string, tenant?: string, page: string} | null} */
  const begun = JSON.parse(sessionStorage.getItem(begunKey) ?? "null");
  sessionStorage.removeItem(begunKey);
  history.replaceState(null, "", location.pathname + (begun?.page ?? ""));
  // Otherwise a link could sign somebody in as its author.
  if (begun === null || begun.state !== answer.get("state")) throw new Problem(0, "This sign-in was not begun in this tab.");
  if (!answer.has("code")) throw new Problem(0, `The identity provider has refused (${answer.get("error")}).`);
  return take("code", { code: answer.get("code"), verifier: begun.verifier, tenant: begun.tenant, redirect: redirect() });
}

/** Revokes a token that a sign-in gave. If that fails, it ends at its time. @param {string} token */
export const endSignOn = (token) => take("end", { token }).catch(() => {});
