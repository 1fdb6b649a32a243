from autojudge_flows import open_run
from autojudge_tasks.run.folder import RunFolder


def test_the_command_prints_the_version_that_its_runs_record(invoke, cli, model):
    run = open_run(cli("run", "sample", "--method", "single", "--limit", 1, *model, "--json").json["folder"])
    result = invoke("--version")
    assert (result.code, result.out) == (0, f"autojudge {RunFolder(run.folder).manifest().version}\n")
