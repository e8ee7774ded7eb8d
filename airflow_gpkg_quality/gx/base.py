"""What our expectations share: arguments checked as a contract's are, and a sentence in Data Docs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from great_expectations.compatibility import pydantic
from great_expectations.expectations.expectation import BatchExpectation
from great_expectations.render.components import LegacyRendererType, RenderedStringTemplateContent
from great_expectations.render.renderer.renderer import renderer
from great_expectations.render.renderer_configuration import RendererConfiguration, RendererValueType
from great_expectations.render.util import parse_row_condition_string
from pydantic import TypeAdapter, ValidationError


def checked_as(field: str, annotation: Any) -> Any:
    """A validator for GX's models, which are of pydantic 1, from a type of the contract's."""
    adapter: TypeAdapter[Any] = TypeAdapter(annotation)

    def check(cls: Any, value: Any) -> Any:
        if isinstance(value, dict) and "$PARAMETER" in value:
            return value
        try:
            return adapter.dump_python(adapter.validate_python(value), mode="json")
        except ValidationError as error:
            raise ValueError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None

    validator: Callable[..., Any] = pydantic.validator(field, pre=True, allow_reuse=True)
    return validator(check)


class DescribedExpectation(BatchExpectation):
    """An expectation that Data Docs describe by its `sentence`, in which `$name` stands for an argument."""

    sentence: ClassVar[str]

    @classmethod
    def _wording(cls, rendering: RendererConfiguration[Any]) -> tuple[str, dict[str, str]]:
        assert rendering.configuration
        arguments = rendering.configuration.to_domain_obj().dict()
        template = cls._sentence_for(arguments)
        if "column" in arguments and rendering.include_column_name:
            template = f"$column {template}"
        if isinstance(mostly := arguments.get("mostly"), float) and mostly < 1:
            template += ", at least $share of the time"
            arguments["share"] = f"{mostly * 100:.10g}%"
        if condition := rendering.kwargs.get("row_condition"):
            template += ", where $condition"
            arguments["condition"] = parse_row_condition_string(condition)
        used = {name: _in_words(value) for name, value in arguments.items() if f"${name}" in template}
        return f"{template}.", used

    @classmethod
    def _sentence_for(cls, arguments: dict[str, Any]) -> str:
        return cls.sentence

    @classmethod
    def _prescriptive_template(
        cls, renderer_configuration: RendererConfiguration[Any]
    ) -> RendererConfiguration[Any]:
        template, words = cls._wording(renderer_configuration)
        for name, value in words.items():
            renderer_configuration.add_param(name=name, param_type=RendererValueType.STRING, value=value)
        renderer_configuration.template_str = template
        return renderer_configuration

    @classmethod
    @renderer(renderer_type=LegacyRendererType.PRESCRIPTIVE)
    def _prescriptive_renderer(
        cls, configuration: Any = None, result: Any = None, runtime_configuration: Any = None
    ) -> list[RenderedStringTemplateContent]:
        rendering: RendererConfiguration[Any] = RendererConfiguration(
            configuration=configuration, result=result, runtime_configuration=runtime_configuration
        )
        template, words = cls._wording(rendering)
        styling = (runtime_configuration or {}).get("styling") or {}
        content = {"template": template, "params": words, "styling": styling}
        return [RenderedStringTemplateContent(content_block_type="string_template", string_template=content)]


def _in_words(value: object) -> str:
    if isinstance(value, list):
        words = list(map(_in_words, value))
        return " or ".join(words) if isinstance(value[0], str) else f"[{', '.join(words)}]"
    return f"{value:.12g}" if isinstance(value, float) else str(value)
