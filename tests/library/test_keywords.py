from dataclasses import fields

from autojudge.gateway import Question
from autojudge.methods.judging import QuestionOptions
from autojudge.settings import Settings, SettingsKeywords
from autojudge_flows.api import CommonKeywords, RunKeywords, SearchKeywords
from autojudge_flows.optimize.config import SearchConfig
from autojudge_tasks.run.config import RunConfig


def test_the_typed_keywords_are_the_settings():
    assert list(SettingsKeywords.__annotations__) == list(Settings.model_fields)


def test_the_options_of_a_question_are_fields_of_it():
    assert QuestionOptions.__annotations__.keys() <= {field.name for field in fields(Question)}


def test_the_typed_keywords_of_the_flows_are_the_keys_of_a_config():
    def keys(config):
        of_schedules = {"monthly_budget", "notify"}
        return {field.alias or name for name, field in config.model_fields.items()} - of_schedules

    assert RunKeywords.__annotations__.keys() == keys(RunConfig)
    # The traces are the first argument of these.
    assert CommonKeywords.__annotations__.keys() == keys(RunConfig) - {"traces"}
    assert SearchKeywords.__annotations__.keys() == keys(SearchConfig) - {"traces"}
