"""Reading output schemas, binding them to a trace, and checking answers against them."""
