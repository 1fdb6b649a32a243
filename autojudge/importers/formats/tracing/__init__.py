"""These readers take the exports of tracing tools, which are trees of spans."""
