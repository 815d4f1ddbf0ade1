"""Check a job against its schema. Messages name the key and never repeat a value, which may be a secret."""

from difflib import get_close_matches
from importlib.resources import files
from itertools import islice
from typing import Any

from jsonschema import Draft7Validator, ValidationError, validators
from ruamel.yaml import YAML

from cdk_dask.settings import RULES, Rule


def _schema_of(rule: Rule) -> dict[str, Any]:
    kind = {int: "integer", float: "number", bool: "boolean"}[rule.kind]
    entry: dict[str, Any] = {"type": kind, "minimum": rule.least, "maximum": rule.most}
    if rule.auto:
        entry |= {"type": [kind, "string"], "pattern": "^auto$", "description": "a finite number, or auto"}
    return {key: value for key, value in entry.items() if value is not None}


SCHEMA = YAML(typ="safe").load(files(__package__).joinpath("job.schema.yaml").read_bytes())
SCHEMA["properties"]["recipe"]["properties"] |= {name: _schema_of(rule) for name, rule in RULES.items()}

TYPE_NAMES = {
    "object": "a mapping of keys to values",
    "array": "a list",
    "string": "text (put it in quotes if it looks like a number or a date)",
    "boolean": "true or false",
    "integer": "a whole number",
    "number": "a finite number",
}

# JSON Schema counts 3.0 as an integer, and JSON has no NaN for it to refuse.
JobValidator = validators.extend(
    Draft7Validator,
    type_checker=Draft7Validator.TYPE_CHECKER.redefine_many(
        {
            "integer": lambda _, value: type(value) is int,
            "number": lambda _, value: type(value) in (int, float) and abs(value) < float("inf"),
        }
    ),
)


def faults(document: Any) -> list[str]:
    """One sentence for each of the first things that are wrong with a parsed job file."""
    errors = islice(JobValidator(SCHEMA).iter_errors(document), 20)
    return list(dict.fromkeys(fault for error in errors for fault in _explain(error)))


def _explain(error: ValidationError) -> list[str]:
    rule: Any = error.validator_value
    schema: Any = error.schema
    value: Any = error.instance

    def key(*below: object) -> str:
        return ".".join(map(str, [*error.absolute_path, *below])) or "the file"

    match error.validator:
        case "required":
            return [f"{key(name)} is missing" for name in rule if name not in value]
        case "additionalProperties":
            known = list(schema["properties"])
            unknown = [str(name) for name in value if name not in known]
            return [f"{key(name)} is not a known key; {_suggestion(name, known)}" for name in unknown]
        case "dependencies":
            pairs = [(name, needed) for name in rule if name in value for needed in rule[name]]
            return [f"{key(name)} needs {key(needed)}" for name, needed in pairs if needed not in value]
        case "type" if "pattern" in schema and isinstance(rule, list):  # a number, or one word
            expected = schema["description"]
        case "type":
            expected = " or ".join(TYPE_NAMES[name] for name in ([rule] if isinstance(rule, str) else rule))
        case "enum":
            expected = "one of " + ", ".join(rule)
        case "minimum":
            expected = f"at least {rule}"
        case "maximum":
            expected = f"at most {rule}"
        case "minLength" | "minItems" | "minProperties":
            return [f"{key()} is empty"]
        case _:
            expected = schema["description"]
    if value is None:
        return [f"{key()} is empty"]
    return [f"{key()} must be {expected}"]


def _suggestion(name: str, known: list[str]) -> str:
    close = get_close_matches(name, known, n=1)
    return f"did you mean {close[0]}?" if close else "the keys are " + ", ".join(known)
