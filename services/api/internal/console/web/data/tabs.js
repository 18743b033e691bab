// Lets a new tab borrow the token of one that is open, so that none has to be kept on disk.

/**
 * @typedef {{token: string, signedOn: boolean}} Loan
 * @typedef {{wanted?: true, loan?: Loan, usedAt?: number, ended?: string | null}} Message
 */

// Two installations can share an origin, under different prefixes.
const channel = new BroadcastChannel(`metalbus ${new URL(".", location.href).pathname}`);

// Milliseconds from the first offer until the choice among all.
const gatherTime = 150;

/** @param {Message} message */
const tell = (message) => channel.postMessage(message);

/** @param {AbortSignal} signal @param {(message: Message) => void} hear */
const listen = (signal, hear) => channel.addEventListener("message", ({ data }) => hear(data), { signal });

/** @param {Loan} loan @param {AbortSignal} signal @param {() => void} onSignOut Told that another tab has signed out with this token. */
export function lendToken(loan, signal, onSignOut) {
  let usedAt = 0;
  for (const type of ["pointerdown", "keydown"]) addEventListener(type, () => (usedAt = Date.now()), { signal, capture: true });
  listen(signal, ({ wanted, ended }) => {
    if (wanted) tell({ loan, usedAt });
    if (ended === loan.token) onSignOut();
  });
}

/** Of several tabs it takes the one that was used last, which is where the link was. @param {AbortSignal} signal @param {(loan: Loan) => void} take */
export function borrowToken(signal, take) {
  /** @type {{loan: Loan, usedAt: number} | undefined} */
  let best;
  listen(signal, ({ loan, usedAt = 0 }) => {
    if (!loan) return;
    if (!best) setTimeout(() => best && !signal.aborted && take(best.loan), gatherTime);
    if (!best || usedAt > best.usedAt) best = { loan, usedAt };
  });
  tell({ wanted: true });
}

/** @param {string | null} token */
export const tellOfSignOut = (token) => tell({ ended: token });
