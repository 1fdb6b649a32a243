"""The Workbench runs this module as a process, to judge the config that it sends on standard input."""

import json
import sys

import typer

from autojudge.errors import AutoJudgeError
from autojudge_tasks.run.config import RunConfig
from autojudge_ui.launch import launch
from autojudge_ui.process import prepare_process

if __name__ == "__main__":
    prepare_process()
    request = json.load(sys.stdin)
    try:
        config = RunConfig.resolve(request["options"])
        launch(config, request["account"])
    except AutoJudgeError as error:
        print(error)  # Standard output says why no run began. A run's own stop is in its manifest.
    except typer.Exit:
        print("It was stopped before it began to judge")
