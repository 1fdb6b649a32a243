import json
from pathlib import Path

import polars as pl

from tests.stand_in import PRICE


def table(name, run="r"):
    return pl.read_parquet(Path("results", run, f"{name}.parquet"))


def statuses(run="r"):
    return dict(table("verdicts", run)["status"].value_counts().iter_rows())


def config(server, **settings):
    """A config file for a run called r on the stand-in server, at its prices and with no waiting."""
    usual = {"name": "r", "model": "any", "base_url": server.url, "retry_wait": 0.001}
    usual |= {f"prices.any.{kind}": usd for kind, usd in PRICE.items()}
    if "benchmark" not in settings:
        usual |= {"traces": "traces", "objective": "failure-attribution"}
    given = {key: value for key, value in (usual | settings).items() if value is not None}
    lines = [f"{key} = {json.dumps(value, default=str)}" for key, value in given.items()]
    Path("run.toml").write_text("\n".join(lines))
    return "run.toml"


def everything_stored(*folders):
    """The bytes of every file, with Parquet unpacked."""
    files = [file for folder in folders for file in Path(folder).rglob("*") if file.is_file()]
    tables = [pl.read_parquet(file).write_json().encode() for file in files if file.suffix == ".parquet"]
    return b"".join([*tables, *(file.read_bytes() for file in files)])
