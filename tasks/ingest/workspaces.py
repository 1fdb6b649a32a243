"""Some benchmarks judge workspaces against requirements, and these functions describe such data."""

from dataclasses import astuple, replace
from pathlib import Path

from autojudge.errors import InputError
from autojudge.plumbing.text import digest
from autojudge.workspace.requirements import Assignment
from autojudge.workspace.tree import Workspace
from autojudge_benchmarks.base import Benchmark
from autojudge_tasks.run.config import RunConfig


def survey_workspaces(benchmark: Benchmark, data: Path, config: RunConfig) -> tuple[str, str]:
    """Return the data's signature, and a notice of how much of it can be judged.

    The signature comes from the cases and not from a walk of the files, which would follow
    the workspaces' links.
    """
    if config.objective or config.taxonomy or config.output_schema or config.cluster:
        raise InputError(
            f"{benchmark.name} judges workspaces, and takes no objective, taxonomy, schema or cluster"
        )
    subsets = config.subset or None
    present = [digest(astuple(replace(case, metadata={}))) for case in benchmark.dataset.read(data, subsets)]
    labelled = sum(1 for _ in benchmark.dataset.labelled_cases(data, subsets))
    notice = (
        f"Of the {labelled} runs that people judged, {len(present)} had a workspace and can be judged here."
    )
    return digest(present), notice


def workspace_hash(assignment: Assignment) -> str:
    """Return a hash of a workspace's files and of its requirements."""
    workspace = Workspace(assignment.workspace, assignment.hidden)
    return digest([workspace.fingerprint, [astuple(requirement) for requirement in assignment.requirements]])
