// All state that is worth a link lives in the URL: #/view?name=value.

export const current = () => parse(location.hash);

export function parse(hash) {
  const [, view = "", query] = hash.match(/^#\/([^?]*)\??(.*)$/) ?? [];
  return { view, params: Object.fromEntries(new URLSearchParams(query)) };
}

/** A list gives its name once for each of its values. */
export function queryString(params) {
  const pairs = Object.entries(params).flatMap(([name, value]) => [value].flat().map((one) => [name, one]));
  const given = pairs.filter(([, value]) => value != null && value !== "");
  const query = new URLSearchParams(given).toString().replaceAll("%3A", ":").replaceAll("%2F", "/");
  return query && `?${query}`;
}

export function link(view, params = {}) {
  return `#/${view}${queryString(params)}`;
}

/** The present view with some of its parameters changed. */
export function linkWith(changes) {
  const { view, params } = current();
  return link(view, { ...params, ...changes });
}

export function go(href, { replace = false } = {}) {
  if (replace) location.replace(href);
  else location.assign(href);
}

/** Records in the URL what the view already shows. */
export function remember(changes) {
  history.replaceState(history.state, "", linkWith(changes));
}

export function pick(params, names) {
  return Object.fromEntries(names.filter((name) => params[name]).map((name) => [name, params[name]]));
}
