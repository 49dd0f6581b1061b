"""A trial's budget of calls, tokens and time. `trial-tool` loads it per call: import little."""
