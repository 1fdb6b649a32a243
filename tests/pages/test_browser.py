"""The Workbench and a report in Chromium, as a person uses them."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from autojudge.pool import Pool
from autojudge_tasks.report import write_report
from autojudge_tasks.watcher import Progress
from tests.pages.helpers import CHROMIUM, NASTY, NASTY_SHOWN, chromium, knowing, make_run, write_trace

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser(require):
    require(CHROMIUM, "needs Chromium")
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, bench):
    """Fails the test if a page asks for anything from elsewhere, breaks its policy, or throws."""
    with browser.new_context(base_url=bench.address) as context:
        asked, faults = [], []
        page = context.new_page()
        page.set_default_timeout(60_000)
        context.on("request", lambda request: asked.append(request.url))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        yield page
    own = [url for url in asked if url.startswith(f"{bench.address}/") or url.endswith("/report.html")]
    assert asked
    assert own == asked
    assert not faults


def run_in(bench, name, **options):
    """In a thread, since Playwright has this one's event loop."""
    with ThreadPoolExecutor() as thread:
        return thread.submit(make_run, bench.server, results=bench.results, name=name, **options).result()


def own_run(bench, name, trace, **options):
    return run_in(bench, name, traces=trace, objective="failure-attribution", **options)


def fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    return page.evaluate("document.documentElement.scrollWidth") <= 360


def test_from_upload_to_evidence(page, bench):
    def script(request):
        evidence = [{"step": 40, "quote": "42 m of fence"}]
        judges = [{"name": name, "instructions": f"Check the {name}."} for name in ("sums", "units")]
        return {
            "pool": {"judges": judges, "aggregator_instructions": ""},
            "judge": {"evidence": evidence, "justification": "The gate was added.", "score": "poor"},
            "verdict": {"cited_evidence": evidence, "step": 40, "why": "It added the gate."},
        }[request.stage]

    bench.server.script = script
    page.goto("/")
    page.get_by_role("navigation").get_by_role("link", name="New evaluation").click()
    # Offsets count characters, which an emoji would shift in JavaScript.
    trace = write_trace("garden.json", [*["Thinking."] * 40, "😀😀 So buy 42 m of fence.", "Done."])
    page.get_by_label("Trace file").set_input_files(trace)
    page.get_by_role("button", name="Upload").click()

    page.get_by_role("button", name="task-success").click()
    expect(page.locator("#schema")).to_contain_text('"success"')
    expect(page.locator("#fields")).to_contain_text("success (true or false)")
    page.locator("#schema").fill('{"type": "object", "properties": 3}')
    expect(page.locator("#schema-problem")).to_contain_text("not a valid JSON Schema")
    page.locator("#schema").fill('Answer with {"step": "the wrong step", "why": "a sentence"}')
    page.locator("#taxonomy").fill("Find the slip in the garden.")
    expect(page.locator("#schema-problem .notice")).to_have_count(0)
    page.get_by_label("Most judges").press("Enter")
    expect(page.locator("#estimate")).to_contain_text("pool")
    assert not bench.server.requests

    page.get_by_role("button", name="Generate the pool").click()
    expect(page.locator("#graph a")).to_have_count(3)
    page.get_by_label("Name of judge 2").fill("gates")
    page.get_by_label("Instructions of judge 2").fill("Mind the gate.\nTwice.")
    expect(page.locator("#graph")).to_contain_text("gates")
    expect(page.locator("#estimate tr").last).to_contain_text("total 3", use_inner_text=True)
    with page.expect_download() as download:
        page.get_by_role("button", name="Save the pool").click()
    download.value.save_as("pool.json")
    assert Pool.load("pool.json").judges[1].instructions == "Mind the gate.\nTwice."

    page.get_by_role("button", name="Launch").click()
    expect(page.locator("#aggregator")).to_contain_text("It added the gate.", timeout=180_000)
    assert sorted(request.stage for request in bench.server.requests) == ["judge", "judge", "pool", "verdict"]
    assert all("Find the slip in the garden." in request.prompt for request in bench.server.requests)
    assert sum("Mind the gate.\nTwice." in request.prompt for request in bench.server.requests) == 1

    expect(page.locator(".step.blamed .id")).to_have_text("40")
    expect(page.locator("mark")).not_to_be_in_viewport()
    page.locator("#judge-1 .quotation").click()
    expect(page.locator("mark.current")).to_have_text("42 m of fence")
    expect(page.locator("mark.current")).to_be_in_viewport()

    page.get_by_role("link", name="Edit and launch again").click()
    expect(page.get_by_label("Name of judge 2")).to_have_value("gates")
    assert fits_a_phone(page)


def test_markup_and_script_stay_text(page, bench):
    def script(request):
        evidence = [{"step": 0, "quote": NASTY[2:38]}, {"step": 0, "quote": NASTY[19:]}]
        return {
            "pool": {"judges": [{"name": NASTY, "instructions": NASTY}], "aggregator_instructions": NASTY},
            "judge": {"evidence": evidence, "justification": NASTY, "score": "poor"},
            "verdict": {"cited_evidence": evidence, "reason": NASTY, "agent": NASTY, "step": 0},
        }[request.stage]

    def is_harmless():
        planted = page.locator("img, body script, body style").count()
        return not planted and page.evaluate("window.hacked") is None and fits_a_phone(page)

    bench.server.script = script
    trace = write_trace("nasty.json", [NASTY, "x" * 500], speaker=NASTY, task=NASTY, id=NASTY)
    name = "<img src=x>#?%41&'\""
    folder = own_run(bench, name, trace)

    page.goto("/")
    assert is_harmless()
    page.get_by_role("link", name=name).click()
    assert is_harmless()
    page.locator("#traces a.line").click()
    expect(page.locator("#s0 .text")).to_have_text(NASTY_SHOWN)
    expect(page.locator("#judge-0 > .text")).to_have_text(NASTY_SHOWN)
    page.locator("#aggregator .quotation").last.click()
    expect(page.locator("mark.current")).to_have_text([NASTY_SHOWN[19:38], NASTY_SHOWN[38:]])
    assert is_harmless()

    page.goto("/new")
    page.get_by_label("Trace file").set_input_files(trace)
    page.get_by_role("button", name="Upload").click()
    page.get_by_role("button", name="Generate the pool").click()
    expect(page.get_by_label("Instructions of judge 1")).to_have_value(NASTY_SHOWN)
    assert is_harmless()

    write_report(folder.path)
    page.goto((folder.path / "report.html").as_uri())
    expect(page.locator("[data-outcome] dd").first).to_have_text(NASTY_SHOWN)
    assert is_harmless()


def test_a_quotation_deep_in_a_huge_trace_is_one_click_from_a_small_page(page, bench):
    texts = [f"Step number {number}." for number in range(5000)]
    texts[4321] = "filler " * 100_000 + "the needle" + " filler" * 50_000
    verdict = {"reason": "", "agent": "Agent", "step": 2000}
    bench.server.script = lambda request: (
        verdict | {"cited_evidence": [{"step": 4321, "quote": "the needle"}]}
    )
    own_run(bench, "huge", write_trace("huge.json", texts), method="single", context_window=10**6)

    page.goto("/traces/huge?subset=all&id=huge")
    expect(page.locator(".step.blamed")).to_contain_text("Step number 2000.")
    page.locator(".quotation").click()
    expect(page.locator("mark.current")).to_have_text("the needle")
    expect(page.locator("mark.current")).to_be_in_viewport()
    assert len(page.content()) < 100_000

    page.locator(".omitted").first.click()
    expect(page.locator(".omitted")).to_have_count(0)
    assert page.locator("#s4321 .text").text_content() == texts[4321]


def test_a_report_filters_its_traces(page, bench):
    right = knowing(lambda request, name: name < "g")
    bench.server.script = lambda request: "prose" if "blue mugs" in request.prompt else right(request)
    folder = run_in(bench, "filtered", method="single", measurement="filtered")
    write_report(folder.path)
    page.goto((folder.path / "report.html").as_uri())
    for outcome, count in {"right": 3, "wrong": 2, "all": 6, "failed": 1}.items():
        page.get_by_role("radio", name=outcome).check()
        expect(page.locator("[data-outcome]:visible")).to_have_count(count)
    expect(page.locator("[data-outcome]:visible")).to_contain_text("warehouse_stock")
    assert fits_a_phone(page)


def test_compare_leads_to_the_traces_that_flipped(page, bench):
    bench.server.script = knowing(lambda request, name: request.model == "good" or name != "fence_length")
    for model in ("good", "worse"):
        run_in(bench, model, model=model, method="single")
    page.goto("/compare")
    page.get_by_label("Baseline").select_option("good")
    page.get_by_label("Candidate").select_option("worse")
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("#differences tr").last).to_contain_text("−16.7")
    expect(page.locator("#flips tbody tr")).to_contain_text(["broke"])
    assert fits_a_phone(page)

    page.locator("#flips").get_by_role("link", name="wrong").click()
    expect(page.locator("h1")).to_have_text("fence_length")
    expect(page.locator(".step.blamed .id")).to_have_text("1")
    expect(page.locator(".step.labelled .id")).to_have_text("4")


def test_a_runs_page_follows_its_progress_and_then_shows_its_results(page, bench):
    file = run_in(bench, "going", method="single", rows=0).path / "progress.json"
    page.goto("/runs/going")
    for done in (2, 5):
        file.write_text(
            Progress(name="going", rows=6, done=done, updated=time.time() + 600).model_dump_json()
        )
        expect(page.locator("#status")).to_contain_text(f"{done} of 6")
    run_in(bench, "going", method="single")
    file.unlink()
    expect(page.locator(".stats")).to_contain_text("6 of 6")
