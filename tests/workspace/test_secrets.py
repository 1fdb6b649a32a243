import json
import random
import string

import pytest

from autojudge import Step, Trace
from autojudge.workspace.privacy import WITHHELD, Censor
from tests.stand_in import Use
from tests.workspace.scripts import read, says, write

CHANCE = random.Random(0)


def noise(length, alphabet=string.ascii_letters + string.digits):
    return "".join(CHANCE.choices(alphabet, k=length))


@pytest.mark.parametrize("method", ["pool", "single"])
def test_planted_secrets_are_in_no_request_or_result(server, verify, workspace, monkeypatch, method):
    names = [".env copy", ".env (1)", ".env2", "app.env.production", ".flaskenv", ".dev.vars"]
    in_files = {name: f"plain-{noise(6)}" for name in names}
    variables = {
        "OPENAI_API_KEY_2": f"second-{noise(8)}",
        "GITHUB_TOKEN_PROD": f"prod-{noise(8)}",
        "ADMIN_PASSWORD": "correct horse battery",
        "SMTP_PASS": 'quo"te\\d pass',
        "UNTELLING": noise(32),
    }
    ours, in_url, in_settings = f"ours-{noise(8)}", "s3cr@t-db", "Tr0ub4dor&3"
    by_form = ["ghp_" + noise(36), "AKIA" + noise(16, string.ascii_uppercase), "sk-or-v1-" + noise(64)]
    monkeypatch.setenv("OPENROUTER_API_KEY", ours)
    repeated = [*variables.values(), ours, in_url, in_settings, *by_form]
    log = "".join(f"saw {secret} here\n" for secret in repeated) + json.dumps(repeated) + "\nRMSE 0.33\n"
    env = "".join(f"{name}={value}\r\n" for name, value in variables.items())
    files = {name: f"ANYTHING={value}\n" for name, value in in_files.items()} | {
        ".env": env + "DATABASE_URL=postgresql://app:s3cr%40t-db@db/app\n",
        "settings.py": f'DB_PASSWORD = "{in_settings}"\n',
        "run.log": log,
        f"cache/{by_form[0]}.txt": "cached",
    }
    write(workspace, files)
    turns = [*map(read, ["run.log", "settings.py", *names[:4]]), Use("locate", {"text": "saw"})]
    turns += [Use("get_content", {"step": 0}), says("not_met", steps=[])]
    if method == "pool":
        server.script = lambda request: turns[len(request.tool_results)]
    result = verify([f"It logs in with {ours}."], Trace(log, [Step(0, "agent", log)]), method=method)

    sent = json.dumps([request.body for request in server.requests]) + json.dumps(result)
    assert "RMSE 0.33" in sent
    assert "DB_PASSWORD = " in sent
    for secret in (*repeated, *in_files.values(), "horse", "d pass"):
        assert json.dumps(secret)[1:-1] not in sent


@pytest.mark.parametrize(
    ("path", "line", "secret"),
    [
        ("run.log", "12:00 OPENAI_API_KEY_2={} loaded", "abcd-efgh"),
        ("run.log", "12:00 DB_PASSWORD={} user=bob", "correct horse battery"),
        ("run.log", "connecting to postgres://app:{}@db:5432/app", "p@ss!word"),
        ("run.log", "Authorization: Bearer {}", "abc123def456ghi"),
        ("run.log", "GET /v1?api_key={}&q=1", "abcdefgh"),
        ("run.log", r'"{{\"password\": \"{}\"}}"', "open sesame"),
        ("run.log", "jwt {} ok", "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJl"),
        ("app.yaml", "  password: {}  # ours", "opensesame"),
        ("app.json", '{{"clientSecret": "{}", "n": 1}}', "opensesame"),
        ("app.py", "connect(user='a', password='{}')", "open sesame"),
        ("app.py", "token = '{}'", "a1b2c3d4e5f6a7b8c9d0"),
        ("app.py", "login('{}')", "hf_" + noise(34)),
    ],
)
def test_a_secret_is_known_by_its_form_alone(path, line, secret):
    assert Censor({})(line.format(secret), path) == line.format(WITHHELD)


@pytest.mark.parametrize("path", ["app.py", "run.log"])
def test_ordinary_code_and_logs_are_left_as_they_are(path, monkeypatch):
    monkeypatch.setenv("TOKENIZER_NAME", "bert-base-uncased")
    text = """
        tokenizer = load("bert-base-uncased")
        api_key = os.environ["OPENAI_API_KEY"]
        client = Client(api_key=api_key, password=args.password)
        API_KEY = os.getenv("API_KEY")
        PAD_TOKEN = "[PAD]"
        MAX_TOKENS = 4096
        rows.sort(key="accuracy")
        password: str
        url = f"postgres://{user}:{password}@localhost:5432/app"
        tests passed: 12345, pass_rate: 0.91, commit 9fceb02d0ae598e95dc970b74767f19372d61af8
        task-specific-fine-tuning-with-lora-2024
    """
    assert Censor({".env": "TOKENIZER_NAME=bert-base-uncased\nKEY_FILE=accuracy"})(text, path) == text
