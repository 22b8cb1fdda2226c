// Days, as the server cuts them in the user's time zone, gathered into the columns of a chart.

const DAY = 86_400_000;
const FEWEST_DAYS = 14;
const MOST_COLUMNS = 400;

// A day's name stands for midnight UTC here, where no clock is ever changed.
const name = (date) => date.toISOString().slice(0, 10);
const moved = (date, days) => new Date(date.getTime() + days * DAY);
const monthStart = (date, later = 0) => new Date(Date.UTC(date.getUTCFullYear(), date.getUTCMonth() + later));
const worded = (date, parts) => date.toLocaleDateString("en", { timeZone: "UTC", month: "short", ...parts });

const PERIODS = [
  { unit: "day", upTo: 100, start: (date) => date, next: (date) => moved(date, 1), parts: { day: "numeric" } },
  { unit: "week", upTo: 700, start: (date) => moved(date, -((date.getUTCDay() + 6) % 7)), next: (date) => moved(date, 7), parts: { day: "numeric" } },
  { unit: "month", upTo: Infinity, start: monthStart, next: (date) => monthStart(date, 1), parts: { year: "numeric" } },
];

/** `days` are { day: "2026-10-30", … }, in order. Gives every period from the first to the last, with its days. */
export function periods(days, { padded }) {
  const last = new Date(days.at(-1).day);
  const first = new Date(Math.min(new Date(days[0].day), moved(last, padded ? 1 - FEWEST_DAYS : 0)));
  const { unit, start, next, parts } = PERIODS.find(({ upTo }) => (last - first) / DAY <= upTo);
  const withYear = !parts.year && start(first).getUTCFullYear() !== last.getUTCFullYear();
  const columns = [];
  for (let date = start(first); date <= last; date = next(date)) {
    const [since, until] = [name(date), name(moved(next(date), -1))];
    columns.push({ since, until, label: worded(date, parts), year: withYear ? date.getUTCFullYear() : null, days: days.filter(({ day }) => day >= since && day <= until) });
  }
  // One wrong clock must not squeeze the rest out of sight.
  return { unit, columns: columns.length > MOST_COLUMNS ? columns.filter((column) => column.days.length) : columns };
}
