"""Turn a tree of spans, from any tracing tool, into steps that say each thing once."""
