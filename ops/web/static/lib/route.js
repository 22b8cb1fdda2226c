// All state that is worth a link lives in the URL: #/view?name=value.

export function current() {
  const [, view = "", query] = location.hash.match(/^#\/([^?]*)\??(.*)$/) ?? [];
  return { view, params: Object.fromEntries(new URLSearchParams(query)) };
}

export function queryString(params) {
  const given = Object.entries(params).filter(([, value]) => value != null && value !== "");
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
  history.replaceState(null, "", linkWith(changes));
}

export function pick(params, names) {
  return Object.fromEntries(names.filter((name) => params[name]).map((name) => [name, params[name]]));
}
