// Calls to the HTTP API. Paths are relative, so that a proxy may serve Metalbus under a prefix.

/** @import { Change } from "./changes.js" */
/** @import { FieldError, Kinds, Resource, Who } from "./types.js" */

// A call that takes longer than this many milliseconds is given up.
const patience = 60_000;

/** A call that failed. Its status is 0 if no answer came. */
export class Problem extends Error {
  /** @param {number} status @param {string} message @param {FieldError[]} [errors] */
  constructor(status, message, errors = []) {
    super(message);
    this.status = status;
    this.errors = errors;
  }

  /** Whether Metalbus has said no. After any other problem a change may have been made. */
  get refused() {
    return this.status >= 400 && this.status < 500;
  }
}

/** @param {{status: number, detail?: string, errors?: FieldError[]}} document */
export const problemOf = ({ status, detail, errors }) => new Problem(status, detail ?? `The server answered with status ${status}.`, errors ?? []);

/** @param {string | undefined} tenant All tenants if undefined. @param {...string} parts */
export function pathOf(tenant, ...parts) {
  return ["v1", ...(tenant === undefined ? [] : ["tenants", tenant]), ...parts].map(encodeURIComponent).join("/");
}

/** Leaves out the parameters that have no value. @param {Record<string, string | undefined>} parameters */
export const queryOf = (parameters) => new URLSearchParams(Object.entries(parameters).flatMap(([name, value]) => (value ? [[name, value]] : [])));

/** @param {string} kind */
export const plural = (kind) => (kind === "Hardware" ? "hardware" : `${kind.toLowerCase()}s`);

export class Api {
  #token;
  #signal;
  #onRefused;

  /** @param {string} token @param {AbortSignal} signal Ends every call. @param {() => void} onRefused Told that the token is not valid. */
  constructor(token, signal, onRefused) {
    this.#token = token;
    this.#signal = signal;
    this.#onRefused = onRefused;
  }

  /**
   * Gives a successful response, or throws a Problem.
   * @param {string} path
   * @param {RequestInit & {signal: AbortSignal, headers?: Record<string, string>}} request
   */
  async open(path, request) {
    const response = await fetch(path, {
      ...request,
      cache: "no-store",
      signal: AbortSignal.any([this.#signal, request.signal]),
      headers: { ...request.headers, Authorization: `Bearer ${this.#token}` },
    }).catch(() => {
      throw new Problem(0, "Metalbus does not answer.");
    });
    if (response.ok) return response;
    // A proxy's error is no problem document.
    const problem = await response.json().catch(() => ({}));
    if (response.status === 401) this.#onRefused();
    throw problemOf({ ...problem, status: response.status });
  }

  /**
   * Asks a question, with POST if it has a body.
   * @template T
   * @param {string} path @param {object} [body]
   * @returns {Promise<T>}
   */
  async get(path, body) {
    const response = await this.open(path, { method: body ? "POST" : "GET", body: JSON.stringify(body), signal: AbortSignal.timeout(patience) });
    return response.json().catch(() => {
      throw new Problem(0, "The server's answer is cut short, or is not from Metalbus.");
    });
  }

  /**
   * Sending one change again has no second effect, and gets the first answer.
   * @param {Change} change @returns {Promise<Resource | undefined>} The resource as it is now.
   */
  async send({ id, method, path, body, createOnly }) {
    const headers = { "Content-Type": "application/json", "Idempotency-Key": id, ...(createOnly && { "If-None-Match": "*" }) };
    const answer = await this.open(path, { method, body: JSON.stringify(body), headers, signal: AbortSignal.timeout(patience) });
    if (answer.status === 202) throw new Problem(202, "The request is stored, but Metalbus has yet to decide it.");
    return answer.json().catch(() => undefined); // it is done, even if the rest of the answer is lost
  }

  /** @returns {Promise<Who>} */
  whoami() {
    return this.get("v1/whoami");
  }

  /**
   * Reads every page of a list.
   * @template {keyof Kinds} K
   * @param {K} kind @param {string | undefined} tenant All tenants if undefined.
   */
  async list(kind, tenant) {
    /** @type {Kinds[K][]} */
    const items = [];
    for (let next = ""; ; ) {
      /** @type {{items: Kinds[K][], continue?: string, cursor: string}} */
      const page = await this.get(`${pathOf(tenant, plural(kind))}?${queryOf({ limit: "1000", continue: next })}`);
      items.push(...page.items);
      if (!page.continue) return { items, cursor: page.cursor };
      next = page.continue;
    }
  }
}
