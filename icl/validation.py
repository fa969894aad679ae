"""The types of users' parameters, and their validation with one message for the first error."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError

from icl.errors import IclError, check_name

Model = TypeVar("Model", bound=BaseModel)
Item = TypeVar("Item")


def parse_list(value: object) -> list[Any]:
    """Return `value` as a list. A string is split at the commas outside parentheses, and None is an empty list."""
    if isinstance(value, str):
        return [part.strip() for part in re.split(r",(?![^()]*\))", value)]
    if isinstance(value, Mapping | BaseModel) or not hasattr(value, "__iter__"):
        return [] if value is None else [value]
    return list(value)


def _parse_integer(value: Any) -> Any:
    """Convert digits and NumPy's integers. Booleans and floats stay as they are, and are rejected."""
    is_integer = value.isdecimal() if isinstance(value, str) else hasattr(value, "__index__")
    return int(value) if is_integer and not isinstance(value, bool) else value


NonNegativeInt = Annotated[int, Field(strict=True, ge=0), BeforeValidator(_parse_integer)]
PositiveInt = Annotated[int, Field(strict=True, ge=1), BeforeValidator(_parse_integer)]
IntAboveOne = Annotated[int, Field(strict=True, ge=2), BeforeValidator(_parse_integer)]
IntOrAll = PositiveInt | Literal["all"]
NonNegativeFloat = Annotated[float, Field(ge=0, allow_inf_nan=False)]
PositiveFloat = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Dtype = Literal["float32", "bfloat16", "float16", "auto"]
ListOf = Annotated[list[Item], BeforeValidator(parse_list), AfterValidator(lambda items: list(dict.fromkeys(items)))]
"""A list without duplicates, which may be written as `a,b` or as a single value."""
NonEmptyListOf = Annotated[ListOf[Item], Field(min_length=1)]


def validate_values(model: type[Model], values: Mapping[str, Any], kind: str = "parameter") -> Model:
    """Return `values` as a `model`, or raise `IclError`. `kind` is what a user calls one of the values."""
    for name in values:
        check_name(kind, str(name), model.model_fields)
    try:
        return model.model_validate(values)
    except ValidationError as error:
        for details in error.errors():
            if isinstance(cause := details.get("ctx", {}).get("error"), IclError):
                raise cause from None
        details = error.errors()[0]
        name = str(details["loc"][0])
        part = f"For {details['loc'][-1]!r}: " if isinstance(values.get(name), dict) else ""
        meaning = f" It sets {text}." if (text := model.model_fields[name].description) else ""
        raise IclError(
            f"The {kind} {name!r} cannot be {values.get(name)!r}. {part}{details['msg']}.{meaning}"
        ) from None
