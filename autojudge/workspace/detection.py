"""Find secrets in text by their form: providers' tokens, credentials and assignments."""

import re
from collections.abc import Iterator
from functools import cache

Span = tuple[int, int]

# These find no token: an address, a key's heading, or a value by the words beside it, as `assignments` does.
_UNUSED_DETECTORS = (
    "IPPublic",
    "PrivateKey",
    "BasicAuth",
    "Npm",
    "Ibm",
    "Cloudant",
    "Softlayer",
    "Artifactory",
)
# detect-secrets lacks the keys of most model providers, which are the commonest in an agent's work.
_MORE_TOKENS = (
    r"sk-(?<![A-Za-z0-9]sk-)(?:[a-z0-9]+[-_]){0,3}(?=[\w-]{0,60}\d)(?=[\w-]{0,60}[A-Za-z0-9]{16})[\w-]{20}",
    r"(?<![A-Za-z0-9])(?:hf_|gsk_|r8_|xai-|pplx-|tvly-|npm_|whsec_|[rs]k_test_)[A-Za-z0-9]{24}",
    r"github_pat_\w{22}",
    r"AIza[\w-]{35}",
)
_LONG_WORD = re.compile(r"(?<![\w+/=.:-])[\w+/=.:-]{20,}", re.ASCII)
_REST_OF_TOKEN = re.compile(r"(?:\.?[\w-])*+", re.ASCII)
_LONGEST_SEARCH = 1000  # Some patterns take quadratic time in the length of a word.
_CREDENTIALS = (
    re.compile(r"://[^/\s:@'\"]{0,200}:([^\s/'\"]{1,200})@"),
    re.compile(r"Bearer (?=[\w.~+/-]{0,200}\d)([\w.~+/=-]{12,})"),
    re.compile(r"uthorization['\"]?: ['\"]?(?:Basic|[Tt]oken) ([\w.~+/=-]{12,})"),
)

_HINT = re.compile(r"key|token|secret|pass|pwd|credential")
_NAME_BEFORE = re.compile(r"[\w.-]{0,60}\Z")
_ASSIGNED = re.compile(
    r"""(?P<name>[\w-]{0,60}+)(?:\\?["'])?\]?(?:: ?str)?(?P<sign>[ \t]{0,40}(?::=|=>|={1,3}|:)[ \t]{0,40})"""
    r"""(?:(?P<quote>\\?["'])(?P<quoted>[^\n]{0,4000}?)(?<!\\)(?P=quote)|["']?(?P<bare>[^\s"'][^\n]{0,4000}))"""
)
_END_OF_WORD = re.compile(r"""[\s&"']|[,;)}](?:\s|$)|\\n|$""")
_END_OF_PHRASE = re.compile(r"""\s+(?:#|-|[\w.-]+[=:])|\s*$|[,;]\s|["']|&\w+=|\\n""")
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PASSWORD = re.compile(r"(?:password|passwd|passphrase|_pass|_pwd)(?![a-z])")
_SECRET = re.compile(
    r"(?:secret|credentials?|(?:api|access|auth|private|secret|master|signing|encryption|license)_?key"
    r"|(?:api|access|auth|refresh|bearer|session|bot|hf|github)_?token)(?![a-z])"
)
# A name with one of these words says something about a secret, or means another kind of key or token.
_ABOUT = {
    "file",
    "path",
    "dir",
    "url",
    "uri",
    "name",
    "id",
    "env",
    "var",
    "type",
    "header",
    "field",
    "length",
}
_ABOUT |= {"limit", "count", "size", "label", "prompt", "endpoint", "rate", "column", "pattern", "error"}
_OTHER_KINDS = {"pad", "eos", "bos", "unk", "sep", "cls", "mask", "sort", "primary", "foreign", "public"}
_OTHER_KINDS |= {"cache", "partition", "max", "min", "num", "first", "second", "forward", "backward"}
_PLACEHOLDER = re.compile(
    r"[<{\[].*[>}\]]|\$\{.*|\$\(.*|\$[A-Z_]+|%\(?\w+\)?s?%?|[*x.…_-]*|⟦.*"
    r"|(?i:none|null|nil|true|false|yes|no|str|string|required|optional|password|your[-_ ].*)"
)
_EXPRESSION = re.compile(r"[A-Za-z_][\w.]*[(\[].*|[a-z_]+(?:\.[A-Za-z_]+)+[),;]*|[{\[(|>].*")


def tokens(text: str) -> Iterator[Span]:
    """Yield the places of keys whose form gives them away, such as GitHub's, AWS's and OpenAI's."""
    words = dict.fromkeys(_LONG_WORD.findall(text))
    # Each piece overlaps the next, so that a token at a cut is whole in one of them.
    pieces = "\n".join(
        word[at : at + _LONGEST_SEARCH] for word in words for at in range(0, len(word), _LONGEST_SEARCH - 200)
    )
    for pattern in _token_patterns() if pieces else ():
        if pattern.search(pieces):
            done = 0
            while found := pattern.search(text, done):
                rest = _REST_OF_TOKEN.match(text, found.end())
                yield found.start(), (done := rest.end() if rest else found.end())


def credentials(text: str) -> Iterator[Span]:
    """Yield the places of passwords in URLs, and of what follows "Bearer" or "Basic" in a header."""
    for pattern in _CREDENTIALS:
        yield from (found.span(1) for found in pattern.finditer(text) if not is_placeholder(found[1]))


def assignments(text: str, is_code: bool) -> Iterator[Span]:
    """Yield the places of values that are given to a name such as `password` or `OPENAI_API_KEY_2`."""
    done = 0
    # Only ASCII is lowered, since other letters can change the text's length.
    for hint in _HINT.finditer(text.encode("ascii", "replace").lower().decode()):
        if hint.start() < done or not (found := _ASSIGNED.match(text, hint.start())):
            continue
        before = _NAME_BEFORE.search(text, max(0, hint.start() - 60), hint.start())
        name = (before[0] if before else "").rpartition(".")[2] + found["name"]
        if span := _assigned_secret(name, found, is_code):
            done = span[1]
            yield span


def names_a_secret(name: str) -> bool:
    """Return whether a variable of this name holds a secret. A plain "key" or "token" does so in capitals."""
    words = [word.lower() for word in _WORDS.findall(name)]
    if not words or words[-1] in _ABOUT or _OTHER_KINDS & set(words):
        return False
    joined = "_".join(words)
    is_variable = name.isupper() and bool({"key", "token", "pat"} & set(words))
    return is_variable or bool(_PASSWORD.search(joined) or _SECRET.search(joined))


def is_placeholder(value: str) -> bool:
    """Return whether a value only stands for a secret, as `${TOKEN}` and `<your key>` do."""
    return bool(_PLACEHOLDER.fullmatch(value))


def looks_random(value: str) -> bool:
    """Return whether a value has a long run of letters and digits, as a generated key has."""
    runs = re.findall(r"[A-Za-z0-9]{16,}", value)
    return any(len(re.findall(r"\d+", run)) > 1 and not run.isdigit() for run in runs)


def _assigned_secret(name: str, found: re.Match[str], is_code: bool) -> Span | None:
    part = "quoted" if found["quote"] else "bare"
    start, value = found.start(part), found[part]
    words = "_".join(_WORDS.findall(name)).lower()
    is_secret = names_a_secret(name)
    # A plain "key" or "token" is usually something else, so its value must look generated.
    if not is_secret and not (words.rpartition("_")[2] in ("key", "token") and looks_random(value[:80])):
        return None
    if part == "bare":
        # A password may hold spaces, so it runs to the end of its line or to the next setting.
        end = (_END_OF_PHRASE if _PASSWORD.search(words) and not is_code else _END_OF_WORD).search(value)
        value = value[: end.start()] if end else value
        if _EXPRESSION.fullmatch(value) and not (found["sign"] == "=" and name.isupper() and not is_code):
            return None
    if len(value) < 4 or is_placeholder(value) or re.fullmatch(r"[\d.]{1,7}", value):
        return None
    # In code, a bare word is a variable. In `"api_key": "OPENAI_API_KEY"`, the value only names one.
    is_reference = (is_code and part == "bare") or (
        re.fullmatch(r"[A-Z_]+|[a-z_]+", value) and _HINT.search(value.lower()) and names_a_secret(value)
    )
    return (start, start + len(value)) if (is_secret and not is_reference) or looks_random(value) else None


@cache
def _token_patterns() -> list[re.Pattern[str]]:
    """Return detect-secrets' patterns and ours. Its detectors are never run, as they can verify online."""
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class  # noqa: PLC0415 (slow to import)

    detectors: dict[str, type] = get_mapping_from_secret_type_to_class()
    used = [kind for kind in detectors.values() if not kind.__name__.startswith(_UNUSED_DETECTORS)]
    theirs = [pattern for kind in used for pattern in getattr(kind, "denylist", ())]
    return [*theirs, *map(re.compile, _MORE_TOKENS)]
