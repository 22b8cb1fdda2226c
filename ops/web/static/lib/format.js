const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;

const compactNumber = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const dollars = new Intl.NumberFormat("en", { style: "currency", currency: "USD" });

export const number = (n) => Number(n).toLocaleString("en");
export const compact = (n) => compactNumber.format(n);
export const counted = (n, noun, plural = `${noun}s`) => `${number(n)} ${Number(n) === 1 ? noun : plural}`;
export const money = (usd) => (usd > 0 && usd < 0.005 ? "<$0.01" : dollars.format(usd));
export const megabytes = (bytes) => `${number(Math.round(bytes / 1e6))} MB`;
export const lastSegment = (path) => path.split(/[/\\]/).findLast(Boolean) ?? path;

export function clock(at) {
  return new Date(at).toLocaleTimeString("en", { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
}

export function day(at) {
  const date = new Date(at);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  return date.toLocaleDateString("en", { year, month: "short", day: "numeric" });
}

export const moment = (at) => `${day(at)}, ${clock(at)}`;

export function age(at) {
  const passed = Date.now() - new Date(at);
  if (passed < -MINUTE || passed >= 14 * DAY) return day(at);
  for (const [size, unit] of [[DAY, "d"], [HOUR, "h"], [MINUTE, "m"]]) {
    if (passed >= size) return `${Math.floor(passed / size)}${unit} ago`;
  }
  return "just now";
}

export function hoursAndMinutes(minutes) {
  const [hours, rest] = [Math.floor(minutes / 60), minutes % 60];
  return [hours > 0 && `${number(hours)} h`, (rest > 0 || !hours) && `${rest} min`].filter(Boolean).join(" ");
}

export function duration(ms) {
  if (ms < 1000) return `${ms} ms`;
  if (ms < MINUTE) return `${(ms / 1000).toFixed(1)} s`;
  return `${Math.floor(ms / MINUTE)} min ${Math.floor((ms % MINUTE) / 1000)} s`;
}
