// Numbers and times as people read them.

const clockFormat = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const momentFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });

export const number = new Intl.NumberFormat().format;

/** @param {number} n @param {string} noun */
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {string | number} time */
export const moment = (time) => momentFormat.format(new Date(time));

/** The time of day, with the date unless that is today. @param {string | number} time */
export const clock = (time) => (new Date(time).toDateString() === new Date().toDateString() ? clockFormat.format(new Date(time)) : moment(time));

/** @param {number} n */
export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return `${number(Math.round((10 * n) / 1024 ** power) / 10)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** Joins the parts that there are. @param {(string | number | false | undefined)[]} parts */
export const joined = (parts, separator = ", ") => parts.filter(Boolean).join(separator);

/** Turns a name such as host-assigned into words. @param {string} name */
export const spaced = (name) => name.charAt(0).toUpperCase() + name.slice(1).replace(/[-.]/g, " ");

/** @param {number} milliseconds */
export function duration(milliseconds) {
  const seconds = Math.floor(milliseconds / 1000);
  if (seconds < 1) return `${Math.max(0, Math.round(milliseconds))} ms`;
  if (seconds < 60) return `${(milliseconds / 1000).toFixed(1)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
}
