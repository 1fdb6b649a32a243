from dataclasses import fields

from autojudge.gateway import Question
from autojudge.methods.judging import QuestionOptions
from autojudge.settings import Settings, SettingsKeywords


def test_the_typed_keywords_are_the_settings():
    assert list(SettingsKeywords.__annotations__) == list(Settings.model_fields)


def test_the_options_of_a_question_are_fields_of_it():
    assert QuestionOptions.__annotations__.keys() <= {field.name for field in fields(Question)}
