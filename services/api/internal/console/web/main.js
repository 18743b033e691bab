// Signs in, and then hands the page to the shell.

import { Api, Problem } from "./data/api.js";
import { backFromProvider, beginSignOn, endSignOn, finishSignOn, signOnOffered } from "./data/signon.js";
import { borrowToken, lendToken, tellOfSignOut } from "./data/tabs.js";
import { signInPage } from "./pages/signin.js";
import { openShell } from "./shell.js";
import { restoreTheme } from "./ui/theme.js";

// The token is never written to disk for good: it lasts as long as the tabs that have it.
const tokenKey = "metalbus.token";
// This has the token too if single sign-on gave it.
const signedOnKey = "metalbus.signedOn";

let session = new AbortController();

function endSession() {
  session.abort();
  session = new AbortController();
}

/** @param {string} [why] */
function signOut(why) {
  const signedOn = sessionStorage.getItem(signedOnKey);
  if (signedOn !== null) endSignOn(signedOn);
  tellOfSignOut(sessionStorage.getItem(tokenKey));
  forgetToken(why);
}

/** @param {string} [why] */
function forgetToken(why) {
  sessionStorage.removeItem(signedOnKey);
  sessionStorage.removeItem(tokenKey);
  askForToken(why);
}

/** @param {string} [why] @param {() => void} [retry] @param {string[]} [tenants] */
function askForToken(why, retry, tenants) {
  endSession();
  document.title = "Sign in · Metalbus";
  document.body.replaceChildren(signInPage({ why, retry, signIn, tenants, offered: signOnOffered(), signOn }));
  document.querySelector("input")?.focus();
}

/** @param {unknown} error */
function showProblem(error) {
  if (!(error instanceof Problem)) throw error;
  askForToken(error.message);
}

/** @param {string} [tenant] */
function signOn(tenant) {
  beginSignOn(tenant).catch(showProblem);
}

/** @param {{token?: string, tenants?: string[]}} answer */
function signedOn({ token, tenants }) {
  if (token === undefined) return askForToken(undefined, undefined, tenants);
  sessionStorage.setItem(signedOnKey, token);
  signIn(token);
}

/** @param {string} token */
async function signIn(token) {
  if (!/^[!-~]+$/.test(token)) return signOut("That is not a token: a token has no blanks or accents.");
  endSession();
  const { signal } = session;
  sessionStorage.setItem(tokenKey, token);
  const api = new Api(token, signal, () => signOut(
    token === sessionStorage.getItem(signedOnKey) ? "Your sign-in has expired, or has been revoked." : "The token is not valid, or has been revoked."));
  try {
    openShell({ api, who: await api.whoami(), signal, signOut: () => signOut() });
    lendToken({ token, signedOn: token === sessionStorage.getItem(signedOnKey) }, signal, forgetToken);
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    if (!signal.aborted) askForToken(error.message, () => signIn(token));
  }
}

/** Takes the token of a sign-in link out of the address bar and the tab's history. */
function takeLinkedToken() {
  const token = location.hash.startsWith("#token=") ? new URLSearchParams(location.hash.slice(1)).get("token") : null;
  if (token !== null) history.replaceState(null, "", location.pathname);
  return token;
}

addEventListener("hashchange", () => {
  const token = takeLinkedToken();
  if (token !== null) signIn(token);
});

restoreTheme();
const token = takeLinkedToken() ?? sessionStorage.getItem(tokenKey);
if (backFromProvider()) finishSignOn().then(signedOn, showProblem);
else if (token !== null) signIn(token);
else {
  askForToken();
  borrowToken(session.signal, (loan) => (loan.signedOn ? signedOn(loan) : signIn(loan.token)));
}
