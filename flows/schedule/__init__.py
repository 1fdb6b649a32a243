"""A schedule judges again and again, and says when the figures get worse."""

from autojudge.plumbing.exports import export_lazily

export_lazily(__name__, {".flow": ["firing_flow"]})  # the entrypoint in prefect.yaml
