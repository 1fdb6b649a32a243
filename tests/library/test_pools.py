import json
import random
import time
from pathlib import Path

import pytest

from autojudge import InputError, Judge, Pool, TraceFailed
from autojudge.meta_agents import GraphGenerator, PoolGenerator
from autojudge.meta_agents.graph_gen import get_parallel_graph
from autojudge.meta_agents.prompts import examples_no_tools
from autojudge.pipeline import PipelineBuilder
from tests.examples import SCHEMA, TAXONOMY, TRACE, VERDICT

END = "FINAL_AGGREGATOR"


@pytest.fixture(autouse=True)
def _environment(server, monkeypatch):
    monkeypatch.setenv("AUTOJUDGE_BASE_URL", server.url)


def pool_of(*names):
    return Pool.of(Judge(name=name, instructions=f"Look at {name}.") for name in names)


def written(*names, instructions="Check."):
    judges = [{"name": name, "instructions": instructions} for name in names]
    return {"judges": judges}


async def test_the_original_quick_start_runs(server):
    schema = 'Return JSON: {"agent": "who is at fault", "step": "the failing step", "reason": "why"}'
    history = [{"name": "A", "content": "2 + 2 = 5"}, {"role": "B", "content": "Agreed."}]
    trace = {"query": "Add 2 and 2.", "history_for_evaluating": history}

    generator = PoolGenerator(
        output_schema=schema, taxonomy=TAXONOMY, examples=examples_no_tools, use_summary=False
    )
    pool = await generator.create_pool(trace)
    pipeline = PipelineBuilder().create_from_pool(pool, get_parallel_graph(pool)).build()
    verdict = await pipeline.ainvoke(trace)

    assert list(json.loads(json.dumps(verdict))) == ["agent", "step", "reason"]
    assert verdict["agent"] in ("A", "B")
    assert verdict["step"] in (0, 1)
    assert pipeline.to_mermaid_lr().count("-->") == 6
    assert pipeline.cost + generator.cost == pytest.approx(server.bill)
    assert pipeline.total_tokens == sum(len(r.text) // 4 + r.written for r in server.requests[1:])
    assert [r.model for r in server.requests[:2]] == [
        "google/gemini-3.8-flash",
        "google/gemini-3.5-flash-lite",
    ]
    assert not list(Path().iterdir())


def test_code_numbers_judges_that_share_a_name(server, judge):
    server.script = lambda r: written("Logic", "Logic", END, "Logic_2") if r.stage == "pool" else None
    assert [finding.judge for finding in judge().findings] == ["Logic", "Logic_2", f"{END}_2", "Logic_2_2"]


@pytest.mark.parametrize("particular", ["Look hard at step 2.", "Did the Calculator slip?"])
async def test_a_batch_pool_may_not_name_a_step_or_a_speaker(server, particular):
    answers = iter(
        [written("a", instructions=particular), written("a", instructions="Check each step's sums.")]
    )
    server.script = lambda request: next(answers)
    pool = await PoolGenerator(output_schema=SCHEMA, taxonomy=TAXONOMY).create_batch_pool([TRACE])
    assert pool.judges[0].instructions == "Check each step's sums."
    assert "other traces may not have" in server.requests[1].prompt


def test_a_pool_file_needs_no_meta_agent_and_may_name_models(server, judge):
    judges = [Judge(name="a", instructions="A.", model="special"), Judge(name="b", instructions="B.")]
    pool = Pool.of(judges, Judge(name=END, instructions="", model="strong"))
    pool.save("pool.json")
    assert Pool.load("pool.json") == pool
    judge(pool="pool.json")
    assert sorted((r.stage, r.model) for r in server.requests) == [
        *(("judge", "any"), ("judge", "special"), ("verdict", "strong"))
    ]


@pytest.mark.parametrize(
    ("pool", "cause"),
    [
        ({"judges": []}, "1 to 50 judges"),
        ({"judges": [{"name": "a"}]}, "judge 1: instructions"),
        ({"judges": [{"name": "a", "instructions": "", "modle": "x"}]}, "judge 1: modle"),
        ({"format": 2, "judges": []}, "format 2"),
    ],
)
def test_a_bad_pool_file_names_its_fault(pool, cause):
    Path("pool.json").write_text(json.dumps(pool))
    with pytest.raises(InputError, match=f"^pool.json: .*{cause}"):
        Pool.load("pool.json")


def test_the_aggregator_sees_findings_in_pool_order_with_false_quotations_marked(server, judge):
    def script(request):
        if request.stage == "judge":
            time.sleep(random.random() / 20)
            quotes = [{"step": 1, "quote": "3 is 41"}, {"step": 2, "quote": "3 is 41"}]
            return {"evidence": quotes, "justification": "Wrong product.", "score": "poor"}
        cited = {"cited_evidence": [{"step": 1, "quote": "is 41"}]}
        return written(*"uvwxyz") if request.stage == "pool" else VERDICT | cited

    server.script = script
    verdict = judge()

    assert verdict == VERDICT
    assert [(e.step, e.verified, e.start, e.end) for e in verdict.evidence] == [(1, True, 11, 16)]
    assert [e.verified for e in verdict.findings[0].evidence] == [True, False]
    assert len(server.requests) == 8, "an unverified quotation is not retried"
    prompt = server.requests[-1].prompt
    assert 'step 1: "3 is 41"\nstep 2 UNVERIFIED: "3 is 41"' in prompt
    places = [prompt.index(f" {name} | poor]") for name in "uvwxyz"]
    assert places == sorted(places)


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        ({"a": ["b"], "b": ["a", END]}, "cycle"),
        ({"a": ["a", END], "b": [END]}, "cycle"),
        ({"a": [END], "b": ["ghost"], "ghost": [END]}, "ghost is not a judge"),
        ({"a": [END]}, "b is unreachable"),
        ({"a": [END, "b"]}, "b is an end"),
        ({"a": [END], END: ["b"], "b": []}, "must be the end"),
    ],
)
def test_a_graph_that_does_not_lead_every_judge_to_the_aggregator_is_refused(graph, cause):
    with pytest.raises(InputError, match=cause):
        PipelineBuilder(taxonomy=TAXONOMY, output_schema=SCHEMA).create_from_pool(pool_of("a", "b"), graph)


async def test_a_model_written_graph_is_corrected_and_then_followed(server):
    def edges(*pairs):
        return {"edges": [{"source": source, "target": target} for source, target in pairs]}

    answers = iter([edges("ab", "ba"), edges("ba", ("a", END))])
    server.script = lambda request: next(answers) if request.stage == "graph" else None
    pool = pool_of("a", "b")
    graph = await GraphGenerator().create_graph(pool)
    assert graph == {"a": [END], "b": ["a"], END: []}

    builder = PipelineBuilder(taxonomy=TAXONOMY, output_schema=SCHEMA)
    verdict = await builder.create_from_pool(pool, graph).build().ainvoke(TRACE)
    first, second = server.of_stage("judge")
    assert "Look at b." in first.prompt
    assert verdict.findings[1].justification in second.prompt


async def test_a_model_that_keeps_writing_cycles_is_refused(server):
    server.script = lambda request: {"edges": [{"source": "a", "target": "a"}]}
    with pytest.raises(TraceFailed, match="cycle"):
        await GraphGenerator().create_graph(pool_of("a"))


def test_a_judges_name_stays_text_in_mermaid():
    builder = PipelineBuilder(taxonomy=TAXONOMY, output_schema=SCHEMA)
    mermaid = builder.create_from_pool(pool_of('x"] --> <b>')).build().to_mermaid_lr()
    assert mermaid.splitlines() == [
        "graph LR",
        '    n0["x#34;#93; --#62; #60;b#62;"]',
        f'    n1["{END}"]',
        "    n0 --> n1",
    ]
