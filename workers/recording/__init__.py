"""Provider-neutral bookkeeping behind the adapters: events, turns, calls and their rows."""
