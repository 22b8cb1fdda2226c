// The parameters of the address that narrow a view.

export const SESSION_FILTERS = ["agent", "project", "only", "host", "branch", "tag", "starred", "since", "until"];
// These narrow a search alone.
export const EVENT_FILTERS = ["session", "in", "tool", "file"];
export const SEARCH_PARAMS = ["q", ...SESSION_FILTERS, ...EVENT_FILTERS];

// As `project`, this means the sessions that have none.
export const WITHOUT_PROJECT = "-";
