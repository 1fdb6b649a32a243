"""The typed parameter of the flows, from which Prefect makes a form."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, create_model

from autojudge_tasks.run.config import RunConfig

# Prefect stores and shows parameters. These may hold a secret, or make no sense in a flow.
_NEVER_PARAMETERS = {"store", "base_url", "notify", "provider_settings", "no_prefect"}

if TYPE_CHECKING:

    class RunSettings(BaseModel): ...

else:
    RunSettings = create_model(
        "RunSettings",
        __doc__="The keys of a config. One that is left empty has the config's value, or else its default.",
        __module__=__name__,
        __config__=ConfigDict(extra="forbid", validate_by_name=True, hide_input_in_errors=True),
        **{
            name: (
                Annotated[field.annotation, *field.metadata, None] | None,
                Field(None, alias=field.alias, description=field.description),
            )
            for name, field in RunConfig.model_fields.items()
            if name not in _NEVER_PARAMETERS
        },
    )


def as_parameter(config: RunConfig) -> RunSettings:
    """Return the settings that were given for a config, as Prefect may be shown them."""
    names = {
        RunConfig.model_fields[name].alias or name
        for name in config.model_fields_set & set(RunSettings.model_fields)
    }
    return RunSettings.model_validate(
        {key: value for key, value in config.without_secrets().items() if key in names}
    )


def as_options(settings: RunSettings | Mapping[str, Any] | None) -> dict[str, Any]:
    """Return a flow's settings as options that are laid over a config."""
    if isinstance(settings, BaseModel):
        return settings.model_dump(exclude_none=True, by_alias=True)
    return dict(settings or {})
