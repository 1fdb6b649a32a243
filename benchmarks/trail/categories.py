"""List TRAIL's error categories, and read their names in each protocol's way."""

# In the official scorer's order, on which its matching depends.
CATEGORIES = (
    "Language-only",
    "Tool-related",
    "Poor Information Retrieval",
    "Incorrect Memory Usage",
    "Tool Output Misinterpretation",
    "Incorrect Problem Identification",
    "Tool Selection Errors",
    "Formatting Errors",
    "Instruction Non-compliance",
    "Tool Definition Issues",
    "Environment Setup Errors",
    "Rate Limiting",
    "Authentication Errors",
    "Service Errors",
    "Resource Not Found",
    "Resource Exhaustion",
    "Timeout Issues",
    "Context Handling Failures",
    "Resource Abuse",
    "Goal Deviation",
    "Task Orchestration",
)
# The labels' spellings that differ by more than case and spaces.
_VARIANTS = {
    "Context Handling Failure": "Context Handling Failures",
    "Task Orchestration Error": "Task Orchestration",
    "Task Orchestration Errors": "Task Orchestration",
    "Instruction non complience": "Instruction Non-compliance",
    "Formatting Error": "Formatting Errors",
    "Tool Selection": "Tool Selection Errors",
}


def _key(name: str) -> str:
    return name.strip().lower().replace(" ", "")


_BY_KEY = {_key(name): name for name in CATEGORIES}
_SPELLINGS = _BY_KEY | {_key(variant): name for variant, name in _VARIANTS.items()}


def strict_category(name: str) -> str:
    """Return the category that this is a known spelling of, or else the name as it is."""
    return _SPELLINGS.get(_key(name), name)


def official_category(name: str) -> str:
    """Return an equal category, or else the first that contains the name, as upstream does."""
    key = _key(name)
    containing = (category for whole, category in _BY_KEY.items() if key in whole)
    return name and (_BY_KEY.get(key) or next(containing, name.strip().lower()))
