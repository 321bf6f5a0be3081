"""The HTML templates in this folder, in which users' text is escaped."""

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

_ENVIRONMENT = Environment(loader=PackageLoader(__package__, ""), autoescape=True, undefined=StrictUndefined)
_ENVIRONMENT.policies["json.dumps_kwargs"] = {"separators": (",", ":")}


def template(name: str) -> Template:
    return _ENVIRONMENT.get_template(name)
