"""Build what all of a workspace's judges are shown first."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from autojudge.context.tools import TraceTools
from autojudge.gateway import Tool
from autojudge.plumbing.text import BYTES_PER_TOKEN, Section, count_tokens, fence, head, one_line
from autojudge.store.traces import Traces
from autojudge.trace import Trace
from autojudge.workspace.documents import note
from autojudge.workspace.overview import interleave_folders, map_of
from autojudge.workspace.tree import Workspace

PART_TOKENS = 4000  # of the task, and of the map: they are paid for with every request
LEAST_SHARE_TOKENS = 150
STEP_CHARACTERS = 100
HEADING_TOKENS = 5
LEFT_OUT_TOKENS = 200
_CUT = "\n" + note("the rest is left out")


@dataclass(frozen=True)
class Briefing:
    """The shared start of the judges' prompts, with a note of what it leaves out."""

    text: str
    tools: Sequence[Tool] = ()  # those that are not the workspace's
    left_out: str = ""


def for_tools(workspace: Workspace, trace: Trace, store: Traces, room: int) -> Briefing:
    """Return the task, the map and the start of each step, for a judge that can fetch the rest."""
    part = min(PART_TOKENS, room // 6)
    fetching = TraceTools(trace, store)
    tools = [fetching.task_tool()] if count_tokens(trace.task) > part else []
    text = _opening(workspace, trace, part)
    if trace.steps:
        starts = "\n".join(f"{s.heading}: {one_line(s.text[:1000], STEP_CHARACTERS)}" for s in trace.steps)
        heading = f"how steps {trace.steps[0].id} to {trace.steps[-1].id} begin"
        text += "\n\n" + fence("TRAJECTORY", [(heading, _cut(starts, part // 2))])
        tools += fetching.all()
    return Briefing(text, tools)


def in_full(workspace: Workspace, trace: Trace, room: int) -> Briefing:
    """Return as much as fits, for a judge without tools. The trajectory may take a third."""
    part = min(PART_TOKENS, room // 6)
    text = _opening(workspace, trace, part)
    room -= count_tokens(text) + LEFT_OUT_TOKENS

    by_length = sorted(trace.steps, key=lambda step: len(step.text))
    steps, steps_cut = _share(((s.heading, s.text) for s in by_length), len(by_length), room // 3)
    trajectory = fence(
        "TRAJECTORY", [(s.heading, steps[s.heading]) for s in trace.steps if s.heading in steps]
    )
    room -= count_tokens(trajectory)
    chosen = _chosen(workspace, room)
    files, files_cut = _share(workspace.sweep(chosen), len(chosen), room)

    gaps = {
        "the task cut short": ["its end"] * (count_tokens(trace.task) > part),
        "files cut short": files_cut,
        "files not shown": [path for path in workspace.files if path not in files],
        "steps cut short": [heading.partition(" |")[0] for heading in steps_cut],
        "steps not shown": [f"step {step.id}" for step in trace.steps if step.heading not in steps],
    }
    left_out = "; ".join(
        f"{what} ({len(names):,}): {one_line(', '.join(names[:20]), 120)}"
        for what, names in gaps.items()
        if names
    )
    parts = [text, fence("FILES", sorted(files.items())), trajectory if trace.steps else ""]
    parts.append(left_out and fence("GAPS", [("left out", left_out)]))
    return Briefing("\n\n".join(filter(None, parts)), left_out=left_out)


def _opening(workspace: Workspace, trace: Trace, tokens: int) -> str:
    # The fingerprint makes every request to a changed workspace a new one, whatever its judge reads.
    heading = f"map, version {workspace.fingerprint[:12]}"
    task = [("task", _cut(trace.task, tokens))] if trace.task else []
    return fence("WORKSPACE", [*task, (heading, map_of(workspace, workspace.under(""), tokens))])


def _cut(text: str, tokens: int) -> str:
    return text if count_tokens(text) <= tokens else head(text, tokens - count_tokens(_CUT)) + _CUT


def _chosen(workspace: Workspace, room: int) -> list[str]:
    """Return as many files with text as there is room to show the start of, the shortest first."""
    chosen = []
    for path in filter(workspace.has_text, interleave_folders(list(workspace.files))):
        start = min(LEAST_SHARE_TOKENS, workspace.files[path].size // BYTES_PER_TOKEN + 1)
        if (room := room - count_tokens(path) - HEADING_TOKENS - start) < 0:
            break
        chosen.append(path)
    return sorted(chosen, key=lambda path: workspace.files[path].size)


def _share(sections: Iterable[Section], count: int, room: int) -> tuple[dict[str, str], list[str]]:
    """Share the room evenly, and return the texts that are shown and the headings of those that were cut.

    The sections come shortest first, so that what they leave of their share goes to the longer ones.
    """
    shown, cut = {}, []
    for done, (heading, text) in enumerate(sections):
        room -= count_tokens(heading) + HEADING_TOKENS
        if room < min(LEAST_SHARE_TOKENS, count_tokens(text)):
            break
        shown[heading] = _cut(text, max(LEAST_SHARE_TOKENS, room // (count - done)))
        cut += [heading] * (shown[heading] != text)
        room -= count_tokens(shown[heading])
    return shown, cut
