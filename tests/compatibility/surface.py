"""The public surface as lines of text, one fact to a line. An addition adds lines, and a break loses one.

Renew the snapshot with: python -m tests.compatibility.surface
"""

import dataclasses
import inspect
from pathlib import Path

import typer.main

import capsserve
from capsserve.cli.main import build_app
from capsserve.service.grpc.messages import POOL
from capsserve.service.http.app import ROUTES
from capsserve.service.http.openapi import describe_api
from capsserve.service.settings import Settings

SNAPSHOT = Path(__file__).with_name("surface.txt")


def current_surface():
    return {*_python(), *command_facts(build_app()), *_settings(), *_http(), *_grpc()}


def signature_facts(name, function):
    """Annotations are left out, since they may widen."""
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    yield f"{name} requires [{', '.join(each.name for each in parameters if each.default is each.empty)}]"
    for place, parameter in enumerate(parameters):
        if parameter.kind is not parameter.KEYWORD_ONLY:
            yield f"{name} takes {parameter.name} at place {place}"
        if parameter.kind is not parameter.POSITIONAL_ONLY:
            default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
            yield f"{name} takes {parameter.name}{default}"


def command_facts(app):
    program = typer.main.get_command(app)
    for name, command in {"": program, **program.commands}.items():
        prefix = f"command capsserve {name}".strip()
        names = {each.name: each.opts + each.secondary_opts for each in command.params}
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        names |= {each.name: [f"argument {place}"] for place, each in enumerate(arguments)}
        required = sorted(names[each.name][0] for each in command.params if each.required)
        yield f"{prefix} requires [{', '.join(required)}]"
        for parameter in command.params:
            for flag in names[parameter.name]:
                yield from (f"{prefix} {flag} {fact}" for fact in _parameter_facts(parameter))


def _parameter_facts(parameter):
    if getattr(parameter, "is_flag", False):
        yield "is a switch"
    elif choices := parameter.type_descriptor.choices:
        yield from (f"takes {choice}" for choice in choices)
    else:
        yield "takes a value"
    if parameter.multiple or parameter.nargs == -1:
        yield "may be repeated"
    if not parameter.required:
        yield f"defaults to {parameter.default}"


def _python():
    # A Recognizer's attributes show only on an instance. Users get both objects from us, and never construct them.
    examples = {"Recognizer": capsserve.load(), "Prediction": capsserve.Prediction()}
    for name in capsserve.__all__:
        value, prefix = getattr(capsserve, name), f"python capsserve.{name}"
        if not inspect.isclass(value):
            yield from signature_facts(prefix, value)
            continue
        yield from (f"{prefix} is a subclass of {base.__name__}" for base in value.__mro__[1:])
        if dataclasses.is_dataclass(value):
            yield from signature_facts(prefix, value)
        for attribute in dir(examples[name]) if name in examples else vars(value):
            if not attribute.startswith("_"):
                yield f"{prefix}.{attribute} exists"
                if inspect.isfunction(method := getattr(value, attribute, None)):
                    yield from signature_facts(f"{prefix}.{attribute}", method)


def _settings():
    for name, setting in Settings.model_fields.items():
        yield f"variable CAPSSERVE_{name.upper()} defaults to {setting.default}"


def _http():
    for path, route in ROUTES.items():
        if not path.endswith((".css", ".js")):  # The page's own files.
            yield from (f"route {method} {path}" for method in route.methods)
    api = describe_api(["digits"], has_key=False)
    for parameter in api["paths"]["/v1/predict"]["post"]["parameters"]:
        prefix, schema = f"route POST /v1/predict?{parameter['name']}", parameter["schema"]
        yield f"{prefix} defaults to {schema.get('default')}"
        yield from (f"{prefix} takes {choice}" for choice in schema.get("enum", []))
    for name, schema in api["components"]["schemas"].items():
        yield from (f"json {name} has {field}" for field in schema.get("properties", {}))


def _grpc():
    service = POOL.FindServiceByName("inference.GRPCInferenceService")
    yield from (f"grpc {method.full_name}" for method in service.methods)


if __name__ == "__main__":
    SNAPSHOT.write_text("".join(f"{fact}\n" for fact in sorted(current_surface())))
