"""Find the paths that a requirement names, and tell which of them a workspace lacks."""

import re
from fnmatch import fnmatchcase

from autojudge.workspace.documents import Refused
from autojudge.workspace.requirements import Requirement
from autojudge.workspace.tree import Missing, Workspace

_SUFFIXES = (
    "py|ipynb|jsx?|tsx?|go|rs|java|kt|rb|php|c|cpp|h|r|jl|sh|sql|html|css|md|rst|txt|tex|pdf|docx|jsonl?|ya?ml"
    "|toml|ini|cfg|xml|csv|tsv|xlsx|parquet|npy|npz|pkl|joblib|pth?|h5|onnx|safetensors|png|jpe?g|gif|svg"
    "|mp[34]|wav|log|zip|lock|example"
)
_USUAL_FOLDERS = "src|tests?|docs|results|models|data|scripts|outputs?|lib|app|configs?"
_WORD = re.compile(r"`([^`\n]+)`|[^\s`\"'“”‘’(),;\[\]]+")  # noqa: RUF001
_PATH = re.compile(
    rf"(?:[\w.*-]+/)+(?:[\w.*-]*\.(?:{_SUFFIXES}))?|(?P<if_quoted>(?:{_USUAL_FOLDERS})/[\w./*-]+)"
    rf"|(?P<file>[\w.*-]+\.(?:{_SUFFIXES})|Dockerfile|Makefile)",
    re.IGNORECASE,
)
# These look like paths, but are sites, libraries, attributes or a pair of names.
_NOT_A_PATH = re.compile(
    r"[\w.-]+\.(?:com|org|net|io|co|ai|dev|edu|gov)/.*|.*\.\./.*|\w+\.\w+/.*\.js"
    r"|(?:node|next|nuxt|vue|react|express|three|d3|chart|p5|plotly|tensorflow)\.js"
    r"|(?:console|math|np|numpy|torch|tf|wandb|self|response|res|request|req|r|df|spark)\.\w+",
    re.IGNORECASE,
)
# A requirement can also name a path in order to rule it out, or as an example.
_WAIVED_BEFORE = re.compile(
    r"\b(?:no|not|never|without|n't|remove|delete|rename|move|replaces?|instead of|rather than|such as"
    r"|for example|e\.g|like|formerly|ignores?|excludes?|lists|if|unless)\b"
    r"(?:[ .,(]+(?!(?:in|to|into|under|by|and|but)\b)\w+){0,2}[ .,(]*$",
    re.IGNORECASE,
)
_WAIVED_AFTER = re.compile(
    r"(?: (?:file|folder|directory))?(?: (?:is|are|was|must|should|shall|may|does|do|has|have|be|been))+"
    r"(?: (?:removed|deleted|renamed|moved|replaced|absent|gone|missing|ignored|optional)"
    r"|(?:n't| not| never| no longer)(?: be)? "
    r"(?:exist|present|committed|included|created|written|left|needed))"
    r"| no longer exists",
    re.IGNORECASE,
)


def missing_paths(requirement: Requirement, workspace: Workspace) -> list[str]:
    """Return the paths that the requirement asks for and the workspace does not have."""
    return [
        " or ".join(choices)
        for choices in _named(requirement.text)
        if not any(_exists(path, requirement, workspace) for path in choices)
    ]


def _named(text: str) -> list[list[str]]:
    """Return the paths that must exist. Those in one inner list are alternatives."""
    text = " ".join(re.sub(r"(?s)```.*?```", "", text).split())
    groups: list[list[str]] = []
    waived, previous_end = False, None
    for word in _WORD.finditer(text):
        path = (word[1] or word[0].rstrip(".:!?").removeprefix("**").removesuffix("**")).replace("\\", "/")
        if len(path) > 300 or not (form := _PATH.fullmatch(path)) or _NOT_A_PATH.fullmatch(path):
            continue
        # Outside backticks, "data/model" is a pair of words, and "Leaflet.js" is a library.
        if not word[1] and (form["if_quoted"] or (form["file"] and path.lower().endswith((".js", ".c")))):
            continue
        between = "." if previous_end is None else text[previous_end : word.start()].strip(" ,(")
        previous_end = word.end()
        if between not in ("", "and", "or"):
            waived = bool(_WAIVED_BEFORE.search(text[max(0, word.start() - 80) : word.start()]))
        if waived or _WAIVED_AFTER.match(text, word.end()):
            continue
        if between in ("or", "or in") and groups:
            groups[-1].append(path)
        elif [path] not in groups:
            groups.append([path])
    return groups


def _exists(written: str, requirement: Requirement, workspace: Workspace) -> bool:
    path = written.removeprefix("./").removeprefix(f"{workspace.root.name}/").rstrip("/")
    for candidate in (path, written):
        try:
            workspace.find(candidate)
        except Missing:
            continue
        except Refused:  # It is a folder, or it is there but cannot be read.
            pass
        return True
    listed = [*workspace.files, *workspace.closed, *workspace.hidden]
    # A bare name may be anywhere. A path may start in the workspace's only folder, or in one that is named.
    tops = {name.partition("/")[0] for name in listed if "/" in name and not name.startswith(".")}
    named = re.findall(r"[\w./-]+", f"{requirement.section} {requirement.text}")
    starts = ["*/"] if "/" not in path else [f"{top}/" for top in tops if len(tops) == 1]
    starts += ["", *(word for word in named if word.endswith("/"))]
    return any(fnmatchcase(f"{name}/", f"{start}{path}/*") for start in starts for name in listed)
