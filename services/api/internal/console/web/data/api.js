// Calls to the HTTP API. Paths are relative, so that a proxy may serve Metalbus under a prefix.

/** @import { FieldError, Resource, Who } from "./types.js" */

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
}

/** @param {{status: number, detail?: string, errors?: FieldError[]}} document */
export const problemOf = ({ status, detail, errors }) => new Problem(status, detail ?? `The server answered with status ${status}.`, errors ?? []);

/** @param {string | undefined} tenant All tenants if undefined. @param {...string} parts */
export function pathOf(tenant, ...parts) {
  return ["v1", ...(tenant === undefined ? [] : ["tenants", tenant]), ...parts].map(encodeURIComponent).join("/");
}

/** @param {string} kind */
export const plural = (kind) => `${kind.toLowerCase()}s`;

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
      throw new Problem(0, request.method ? "Metalbus did not answer, so the request may or may not have arrived." : "Metalbus does not answer.");
    });
    if (response.ok) return response;
    // A proxy's error is no problem document.
    const problem = await response.json().catch(() => ({}));
    if (response.status === 401) this.#onRefused();
    throw problemOf({ ...problem, status: response.status });
  }

  /**
   * @template T
   * @param {string} path
   * @returns {Promise<T>}
   */
  async get(path) {
    const response = await this.open(path, { signal: AbortSignal.timeout(patience) });
    return response.json().catch(() => {
      throw new Problem(0, "The server's answer is cut short, or is not from Metalbus.");
    });
  }

  /** @param {string} method @param {string} path @param {object} [body] @param {Record<string, string>} [headers] */
  async send(method, path, body, headers) {
    const { status } = await this.open(path, {
      method, body: JSON.stringify(body), headers: { "Content-Type": "application/json", ...headers }, signal: AbortSignal.timeout(patience),
    });
    if (status === 202) throw new Problem(status, "The request is stored, but Metalbus has yet to decide it. If it is accepted, it takes effect later.");
  }

  /** @returns {Promise<Who>} */
  whoami() {
    return this.get("v1/whoami");
  }

  /** Reads every page of a list. @param {string} path */
  async list(path) {
    /** @type {Resource[]} */
    const items = [];
    for (let next = ""; ; ) {
      /** @type {{items: Resource[], continue?: string, cursor: string}} */
      const page = await this.get(`${path}?limit=1000${next && `&continue=${encodeURIComponent(next)}`}`);
      items.push(...page.items);
      if (!page.continue) return { items, cursor: page.cursor };
      next = page.continue;
    }
  }
}
