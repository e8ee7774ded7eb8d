"""What a contract says under a layer's `python`."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PrivateAttr, SerializerFunctionWrapHandler, model_serializer

from airflow_gpkg_quality.contract.document import typed
from airflow_gpkg_quality.contract.extensions import SettingError
from airflow_gpkg_quality.contract.files import NamesFiles
from airflow_gpkg_quality.contract.keys import ColumnName
from airflow_gpkg_quality.contract.setting import Setting, as_list
from airflow_gpkg_quality.python_rules.functions import FunctionLoader, file_in, require_fit
from airflow_gpkg_quality.storage import Address


class PythonSetting(Setting[str], NamesFiles):
    """A function, as `file.py:function` or `package.module:function`, and what it is given."""

    # Whether it judges each row alone, and so can be given a batch of rows at a time.
    batches: bool = False
    # By default all of them.
    columns: Annotated[tuple[ColumnName, ...], BeforeValidator(as_list)] | None = None
    geometry: bool = True
    parameters: Annotated[dict[str, Any], BeforeValidator(typed)] = {}
    timeout_s: Annotated[float, Field(gt=0, le=86_400)] | None = None

    # Once the contract is prepared: the function, and the hash of its file.
    _function: Any = PrivateAttr(default=None)
    _code: str | None = PrivateAttr(default=None)

    @property
    def takes_layers(self) -> bool:
        """Whether the function has a second parameter, for the file's layers, that `parameters` omits."""
        second = list(inspect.signature(self._function).parameters.values())[1:2]
        return any(
            one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)
            and one.name not in self.parameters
            and (one.default is one.empty or one.name == "layers")
            for one in second
        )

    def files(self) -> Iterator[tuple[str, Address]]:
        if file := file_in(self.value):
            yield "Python", self.address("value", file)

    @model_serializer(mode="wrap")
    def _with_code(self, serialise: SerializerFunctionWrapHandler) -> Any:
        """Put the code in the contract's hash, so that an edit makes an incremental check a full one."""
        return serialise(self) | {"code": self._code}


def prepare(settings: dict[str, PythonSetting], layer: str) -> dict[str, PythonSetting]:
    """Load each function, and see that it takes its parameters."""
    loader, prepared = FunctionLoader(), {}
    for name, written in settings.items():
        prepared[name] = setting = written.model_copy()
        try:
            setting._function, setting._code = loader.load(setting.value, partial(setting.address, "value"))
        except ValueError as error:
            raise SettingError(f"the function {error}", name) from None
        try:
            require_fit(setting._function, 1 + setting.takes_layers, setting.parameters)
        except ValueError as error:
            raise SettingError(f"{setting.value} cannot be called with the rows: {error}", name) from None
    return prepared
