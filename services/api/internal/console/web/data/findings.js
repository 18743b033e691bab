// What needs the operator. Findings are no events, so they are asked for again and again.

/** @import { Api } from "./api.js" */

/**
 * @typedef {{subject: string, reason: string, severity: string, since?: string, problem: string, advice: string}} Finding
 * @typedef {{all?: Finding[], fault?: string}} Findings
 */

// Milliseconds from one answer to the next question.
const pause = 3000;

/** Gives an object that is kept current until signal ends. @param {Api} api @param {AbortSignal} signal @param {() => void} onChange */
export function followFindings(api, signal, onChange) {
  /** @type {Findings} */
  const findings = {};
  async function ask() {
    if (signal.aborted) return;
    try {
      /** @type {{findings: Finding[]}} */
      const answer = await api.get("v1/findings");
      [findings.all, findings.fault] = [answer.findings, undefined];
    } catch (problem) {
      findings.fault = /** @type {Error} */ (problem).message;
    }
    onChange();
    setTimeout(ask, pause);
  }
  ask();
  return findings;
}
