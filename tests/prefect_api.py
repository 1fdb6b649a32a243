"""A real Prefect server's REST API, used as its UI uses it."""

import time


def eventually(look, seconds=90):
    deadline = time.time() + seconds
    while not (found := look()):
        assert time.time() < deadline
        time.sleep(0.2)
    return found


class PrefectApi:
    def __init__(self, http):
        self.http = http

    def post(self, path, **body):
        """Prefect answers 503 while its database is busy, and its own client then tries again."""
        while (reply := self.http.post(path, json=body)).status_code == 503:
            time.sleep(0.2)
        return reply.raise_for_status().json()

    def flow_runs(self, **fields):
        return self.post(
            "/flow_runs/filter", flow_runs={key: {"any_": [value]} for key, value in fields.items()}
        )

    def flow_run(self, **fields):
        [found] = eventually(lambda: self.flow_runs(**fields))
        return found

    def of(self, flow_run, things):
        """A flow run's task_runs, artifacts or logs."""
        ids = {"any_": [flow_run["id"]]}
        query = {"logs": {"flow_run_id": ids}} if things == "logs" else {"flow_runs": {"id": ids}}
        found = []
        while page := self.post(f"/{things}/filter", **query, offset=len(found)):
            found += page
        return found

    def ended_tasks(self, flow_run, count):
        """The server records tasks in the background."""

        def look():
            tasks = [task for task in self.of(flow_run, "task_runs") if task["end_time"]]
            return len(tasks) >= count and sorted(tasks, key=lambda task: task["start_time"])

        return eventually(look)

    def set_state(self, flow_run, kind, name=None):
        reply = self.post(f"/flow_runs/{flow_run['id']}/set_state", state={"type": kind, "name": name})
        assert reply["status"] != "ABORT", reply

    def history(self, flow_run):
        states = self.http.get("/flow_run_states/", params={"flow_run_id": flow_run["id"]}).json()
        return [(state["timestamp"], state["name"], state["message"]) for state in states]

    def ending(self, flow_run):
        ended = ("COMPLETED", "FAILED", "CANCELLED", "CRASHED")
        return eventually(
            lambda: (state := self.flow_run(id=flow_run["id"])["state"])["type"] in ended and state
        )
