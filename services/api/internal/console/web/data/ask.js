// What events do not tell, such as findings and quotas, is asked for while a page or a form is open.

import { Problem } from "./api.js";
import { delay, whenShown } from "./stream.js";

/**
 * It has neither a value nor a fault until the first answer. A fault leaves the last value in place.
 * @template T
 * @typedef {{value?: T, fault?: string}} Answer
 */

// Milliseconds from one answer to the next question.
export const often = 3000;

/**
 * Gives an answer that is filled in later. It asks again after a fault, and with a pause also after an answer.
 * @template T
 * @param {{signal: AbortSignal, redraw: () => void}} context @param {() => Promise<T>} question @param {number} [pause]
 */
export function ask({ signal, redraw }, question, pause) {
  /** @type {Answer<T>} */
  const answer = {};
  (async () => {
    while (!signal.aborted) {
      let again = pause !== undefined;
      try {
        [answer.value, answer.fault] = [await question(), undefined];
      } catch (error) {
        if (!(error instanceof Problem)) throw error;
        [answer.fault, again] = [error.message, again || !error.refused];
      }
      redraw();
      if (!again) return;
      await delay(pause ?? often);
      await whenShown();
    }
  })();
  return answer;
}
