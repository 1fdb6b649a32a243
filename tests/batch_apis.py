"""Mocks of the providers' batch APIs, which answer each row through the stand-in server."""

import json
import re
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.parser import BytesParser
from urllib.parse import parse_qs, urlsplit

from tests.dialects import dialect_of
from tests.stand_in import Request


@dataclass(eq=False)
class Job:
    """One submitted batch. `rows` pairs each id with its body, and `results` with a status and a reply."""

    id: str
    path: str
    rows: list
    label: object = None
    model: str = ""
    created: float = field(default_factory=time.time)
    state: str = "running"
    error: str | None = None
    bad_line: int | None = None
    results: list = field(default_factory=list)
    requests: list = field(default_factory=list)

    @property
    def moment(self):
        return datetime.fromtimestamp(self.created, UTC).isoformat()


def failure(status, message):
    return status, {"error": {"code": status, "type": "invalid_request_error", "message": message}}


def lines_of(content):
    return [json.loads(line) for line in content.splitlines()]


class BatchApi:
    """The hooks are for tests. Each may be replaced on an instance.

    `before_create(rows)` and `after_create(job)` may return a reply, or "drop" to close the connection.
    `ending(job)` gives the state in which a job ends when it is next looked at, or None to keep it running.
    `tamper(job, lines)` changes the results, and `download(text)` the file as it is sent.
    """

    def __init__(self, server):
        self.server, server.batches = server, self
        self.jobs, self.files = [], {}
        self.before_create = self.after_create = lambda _: None
        self.ending = lambda job: "completed"
        self.tamper = lambda job, lines: lines
        self.download = lambda text: text

    @property
    def submitted(self):
        return [json.dumps(body) for job in self.jobs for _, body in job.rows]

    def handle(self, method, target, headers, content):
        """Return the status, body and headers of a reply, "drop", or None if the path is not ours."""
        url = urlsplit(target)
        self.query, self.headers = {k: v[0] for k, v in parse_qs(url.query).items()}, headers
        for pattern, serve in self.routes().items():
            if found := re.fullmatch(pattern, f"{method} {url.path}"):
                reply = serve(*found.groups(), *[content] * (method == "POST"))
                if reply == "drop":
                    return reply
                status, body, *extra = reply if isinstance(reply, tuple) else (200, reply)
                return status, body if isinstance(body, str) else json.dumps(body), dict(*extra)
        return None

    def create(self, path, rows, **about):
        if refusal := self.before_create(rows):
            return refusal
        self.jobs.append(job := Job(f"batch_{len(self.jobs) + 1}", path, rows, **about))
        return self.after_create(job) or self.describe(job)

    def job(self, name):
        job = next(job for job in self.jobs if job.id == name)
        if job.state == "running" and (state := self.ending(job)):
            self.end(job, state)
        return job

    def get(self, name):
        return self.describe(self.job(name))

    def listing(self, cursor):
        """Return two jobs, newest first, from after the one that this parameter of the query names."""
        jobs = self.jobs[::-1]
        start = 1 + next((at for at, job in enumerate(jobs) if job.id == self.query.get(cursor)), -1)
        page = jobs[start : start + 2]
        more = {"has_more": start + 2 < len(jobs), "last_id": page[-1].id if page else None}
        return {"data": [self.describe(job) for job in page]} | more

    def end(self, job, state):
        """Run all the rows, half of them if the job expires or is cancelled, or none if it fails."""
        read, write = dialect_of(job.path) or (dict, dict)
        requests = [Request(read(body), {}, time.time(), native=read is not dict) for _, body in job.rows]
        state = self.validate(job, requests) or state
        count = {"completed": len(requests), "failed": 0}.get(state, self.finished_before_the_end(requests))
        for (row_id, _), request in list(zip(job.rows, requests, strict=True))[:count]:
            request.in_batch = True
            status, text, _ = self.server.serve(request)
            request.cost /= 2
            reply = json.loads(text)
            if status == 200:
                reply["usage"].pop("cost", None)
            job.results.append((row_id, status, write(reply) if status == 200 else reply))
            job.requests.append(request)
        job.error = job.error or ("The batch could not be processed." if state == "failed" else None)
        job.state = state

    def validate(self, job, requests):
        """Return "failed" for a job that the provider would not run at all."""

    def finished_before_the_end(self, requests):
        return len(requests) // 2

    def lines(self, job):
        return self.tamper(job, [self.line(*result) for result in job.results])

    def text(self, lines):
        return self.download("".join(json.dumps(line) + "\n" for line in lines))

    def line(self, row_id, status, reply):
        return {
            "id": "r",
            "custom_id": row_id,
            "response": {"status_code": status, "body": reply},
            "error": None,
        }


class OpenRouter(BatchApi):
    PAGE = 5
    inline = 0  # how many rows come with the batch itself

    def routes(self):
        return {
            "POST /v1/batches": self.submit,
            "GET /v1/batches": lambda: self.listing("after"),
            r"GET /v1/batches/(\w+)": self.get,
            r"GET /v1/batches/(\w+)/results": self.page,
        }

    def submit(self, content):
        body = json.loads(content)
        if list(body)[-1] != "requests" or ":" in body["model"] or "require_parameters" in content.decode():
            return failure(400, "Invalid batch")
        rows = [(row["custom_id"], row["body"]) for row in body["requests"]]
        return self.create(body["endpoint"], rows, model=body["model"])

    def validate(self, job, requests):
        if (
            job.model.startswith("google/")
            and len({json.dumps(r.body.get("response_format")) for r in requests}) > 1
        ):
            job.error = "All requests must share one response schema."
        for (row_id, _), request in zip(job.rows, requests, strict=True):
            if not job.error and (refusal := self.server.mode.refusal(request)):
                job.error = f"Request {row_id} is invalid: {refusal.message or json.dumps(refusal.body)}"
        return job.error and "failed"

    def describe(self, job):
        ended = job.state != "running"
        return {
            "id": job.id,
            "model": f"{job.model}-20261201",
            "status": job.state if ended else "in_progress",
            "created_at": int(job.created),
            "request_counts": {"total": len(job.rows)},
            "usage": {"cost": sum(request.cost for request in job.requests)} if ended else None,
            "results": (ended and self.inline and self.lines(job)[: self.inline]) or None,
            "error": job.error and {"message": job.error},
        }

    def page(self, name):
        job, start = self.job(name), int(self.query.get("cursor", 0))
        lines, end = self.lines(job) if job.state != "cancelled" else [], start + self.PAGE
        page = {"data": lines[start:end], "has_more": end < len(lines), "next_cursor": str(end)}
        return failure(409, "Still running") if job.state == "running" else self.download(json.dumps(page))


class OpenAI(BatchApi):
    def routes(self):
        return {
            "POST /v1/files": self.upload,
            r"DELETE /v1/files/([\w-]+)": lambda name: {"id": name, "deleted": bool(self.files.pop(name))},
            "POST /v1/batches": self.submit,
            "GET /v1/batches": lambda: self.listing("after"),
            r"GET /v1/batches/(\w+)": self.get,
            r"GET /v1/files/(output|error)-(\w+)/content": self.content,
        }

    def upload(self, content):
        form = BytesParser().parsebytes(
            f"Content-Type: {self.headers['Content-Type']}\n\n".encode() + content
        )
        name = f"file-{time.monotonic_ns()}"
        self.files[name] = next(part for part in form.get_payload() if part.get_filename()).get_payload(
            decode=True
        )
        return {"id": name}

    def submit(self, content):
        body = json.loads(content)
        lines = lines_of(self.files[body["input_file_id"]])
        assert {(line["method"], line["url"]) for line in lines} == {("POST", body["endpoint"])}
        assert len({line["body"]["model"] for line in lines}) == 1
        rows = [(line["custom_id"], line["body"]) for line in lines]
        return self.create(body["endpoint"], rows, label=body.get("metadata"))

    def describe(self, job):
        errors = [{"code": "invalid_request", "message": job.error, "line": job.bad_line}]
        return {
            "id": job.id,
            "status": "in_progress" if job.state == "running" else job.state,
            "created_at": int(job.created),
            "metadata": job.label,
            "output_file_id": f"output-{job.id}" if job.results else None,
            "error_file_id": f"error-{job.id}"
            if any(status != 200 for _, status, _ in job.results)
            else None,
            "errors": job.error and {"data": errors},
        }

    def content(self, kind, name):
        lines = self.lines(self.job(name))
        return self.text(
            line for line in lines if (line["response"]["status_code"] == 200) == (kind == "output")
        )


class Anthropic(BatchApi):
    def routes(self):
        return {
            "POST /v1/messages/batches": self.submit,
            "GET /v1/messages/batches": lambda: self.listing("after_id"),
            r"GET /v1/messages/batches/(\w+)": self.get,
            r"GET /v1/messages/batches/(\w+)/results": lambda name: self.text(self.lines(self.job(name))),
        }

    def submit(self, content):
        rows = [(row["custom_id"], row["params"]) for row in json.loads(content)["requests"]]
        assert all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", row_id) for row_id, _ in rows)
        return self.create("/v1/messages", rows)

    def end(self, job, state):
        super().end(job, state)
        status = {"failed": 500, "expired": "expired", "cancelled": "canceled"}.get(state)
        job.results += [
            (row_id, status, failure(500, "Overloaded")[1]) for row_id, _ in job.rows[len(job.results) :]
        ]

    def describe(self, job):
        ended = job.state != "running"
        counts = dict.fromkeys(("processing", "succeeded", "errored", "canceled", "expired"), 0)
        return {
            "id": job.id,
            "processing_status": "ended" if ended else "in_progress",
            "created_at": job.moment,
            "request_counts": counts | {"succeeded" if ended else "processing": len(job.rows)},
            "results_url": f"{self.server.url}/messages/batches/{job.id}/results" if ended else None,
        }

    def line(self, row_id, status, reply):
        if status == 200:
            return {"custom_id": row_id, "result": {"type": "succeeded", "message": reply}}
        if isinstance(status, str):
            return {"custom_id": row_id, "result": {"type": status}}
        error = {
            "type": "invalid_request_error" if status < 500 else "api_error",
            "message": reply["error"]["message"],
        }
        return {
            "custom_id": row_id,
            "result": {"type": "errored", "error": {"type": "error", "error": error}},
        }


class Gemini(BatchApi):
    def routes(self):
        return {
            "POST /upload/v1beta/files": lambda content: (
                200,
                {},
                {"x-goog-upload-url": f"{self.server.url}/upload"},
            ),
            "POST /v1/upload": self.upload,
            "POST /v1beta/models/(.+):batchGenerateContent": self.submit,
            "GET /v1beta/batches": self.operations,
            r"GET /v1beta/batches/(\w+)": self.get,
            r"GET /v1beta/files/(\w+):download": lambda name: self.text(self.lines(self.job(name))),
        }

    def operations(self):
        page = self.listing("pageToken")
        return {"operations": page["data"]} | ({"nextPageToken": page["last_id"]} if page["has_more"] else {})

    def upload(self, content):
        self.files[name := f"files/{len(self.files)}"] = content
        return 200, {"file": {"name": name}}, {"x-goog-upload-status": "final"}

    def submit(self, model, content):
        batch = json.loads(content)["batch"]
        rows = [
            (line["key"], line["request"]) for line in lines_of(self.files[batch["inputConfig"]["fileName"]])
        ]
        return self.create(f"/models/{model}:generateContent", rows, label=batch["displayName"])

    def finished_before_the_end(self, requests):
        return 0

    def describe(self, job):
        state = {"completed": "SUCCEEDED"}.get(job.state, job.state.upper())
        about = {"state": f"BATCH_STATE_{state}", "displayName": job.label, "createTime": job.moment}
        output = {"output": {"responsesFile": f"files/{job.id}"}} if job.results else {}
        return {"name": f"batches/{job.id}", "metadata": about | output}

    def line(self, row_id, status, reply):
        if status == 200:
            return {"key": row_id, "response": reply}
        return {
            "key": row_id,
            "error": {"code": {400: 3, 429: 8}.get(status, 13), "message": reply["error"]["message"]},
        }


def run_batch(server, requests, responses):
    """Answer a file of requests with the rows that `vllm run-batch` writes, and return them."""
    lines = []
    for line in lines_of(requests.read_text()):
        assert (line["method"], line["url"]) == ("POST", "/v1/chat/completions")
        status, text, _ = server.serve(Request(line["body"], {}, time.time()))
        reply = json.loads(text)
        if status == 200:
            reply = {key: value for key, value in reply.items() if key != "provider"} | {
                "prompt_logprobs": None
            }
            reply["usage"].pop("cost", None)
            reply["choices"][0]["message"] |= {
                "reasoning_content": None,
                "tool_calls": reply["choices"][0]["message"].get("tool_calls", []),
            }
        response = {
            "status_code": status,
            "request_id": "vllm-batch-1",
            "body": reply if status == 200 else None,
        }
        error = None if status == 200 else reply
        lines.append({"id": "vllm-1", "custom_id": line["custom_id"], "response": response, "error": error})
    responses.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return lines
