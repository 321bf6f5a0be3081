"""From version 2 to 3. The settings of version 1 take the same way."""

import base64
import math

from rexgot.migrations.documents import Json, renamed, without

_LETTER_BYTES = 4 * 2048
_MOST_OPTIONS = 26

STEP_OF_TEMPLATE = {
    "which-unreasonable": "exclude",
    "is-reasonable": "analyse",
    "which-reasonable": "combine",
    "which-correct": "answer",
    "step-by-step": "think",
    "most-plausible": "take",
    "most-wrong": "remove",
    "is-correct": "classify",
    "write-out": "write",
    "numbered-bare": "number",
    "numbered": "number",
}
_PLANS = {
    "scored": {"low": [1, None, None, 0.1], "default": [2, 0.03, None, 0.15], "high": [3, 0.3]},
    "reasoned": {"low": [1], "default": [3, 0.03], "high": [5, 0.3]},
    "written": {"low": [1], "default": [3, 1.0, 1.0], "high": [5, 1.5, 1.5]},
}


def program(file: Json) -> Json:
    rest = without(file, "templates", "constants")
    if not file.get("templates"):
        return rest
    hashed = {"templates": file["templates"], "constants": file.get("constants")}
    return rest | {"profiles": _profiles(file), "hashed": hashed}


def settings(stored: Json) -> Json:
    steps = {name: renamed(own, {"wordings": "templates"}) for name, own in stored.get("steps", {}).items()}
    return stored | {"steps": steps, "rule": stored.get("rule") and _rule(dict(stored["rule"]))}


def _rule(rule: Json) -> Json:
    if "seen" in (rule.get("count_prior") or {}):
        rule["count_prior"] = _count_table(rule["count_prior"]["seen"])
    if rule.get("similar"):
        rule["similar"] = _similar(rule["similar"])
    return rule


def _similar(stored: Json) -> Json:
    """A direction that did not cover the text's letters gives them no weight."""
    zeros = b"" if stored.get("letters") else bytes(_LETTER_BYTES)

    def padded(direction: str) -> str:
        return direction and base64.b64encode(base64.b64decode(direction) + zeros).decode()

    similar = without(stored, "letters")
    if "any_option" in stored:
        similar["any_option"] = padded(stored["any_option"])
        similar["by_option"] = {name: padded(direction) for name, direction in stored["by_option"].items()}
    return similar


def _count_table(counted: Json) -> Json:
    """`counted` has how many questions were seen, by their number of options and of right ones."""
    seen = [(int(size), int(right), count) for size, own in counted.items() for right, count in own.items()]
    return {"by_options": {str(options): _count_weights(seen, options) for options in range(1, _MOST_OPTIONS + 1)}}


def _count_weights(seen: list[tuple[int, int, int]], options: int) -> list[float]:
    """A rare number of options borrowed two questions' worth from the rest, and half a question was spread evenly."""
    sizes = range(options + 1)
    exact = [sum(n for size, right, n in seen if (size, right) == (options, each)) for each in sizes]
    lent = [sum(n * [right, options - size + right].count(each) for size, right, n in seen) for each in sizes]
    weights = (exact[each] + 2 * lent[each] / max(1, sum(lent)) + 0.5 / (options + 1) for each in sizes)
    return [math.log(weight / math.comb(options, each)) for each, weight in enumerate(weights)]


def _profiles(file: Json) -> Json:
    steps = {
        STEP_OF_TEMPLATE[own["written"]["name"]]: without(own, "rota") | {"schedule": [*filter(None, own["rota"])]}
        for own in file["templates"].values()
    }
    constants = file["constants"]
    tuned_on = (file.get("origin") or {}).get("lm") or {}
    plain = constants["plain"] | {name: constants[name] for name in ("plain_list_weight", "plain_list_margin")}
    # A folder had no fit, whatever it was a copy of.
    models = {} if "device" in tuned_on and tuned_on["model"] not in constants["models"] else constants["models"]
    lent = models.get(constants["lender"], {}).get("fits", {})
    return {
        "seq2seq": {"steps": steps, "plans": _PLANS, "longest_list": constants["longest_list"], "constants": plain},
        "api": {
            "extends": "seq2seq",
            "typed": True,
            "steps": {name: _for_api(name, own) for name, own in steps.items()},
        },
        **{
            name: {"extends": "seq2seq", "constants": own | {"fits": lent | own["fits"]}}
            for name, own in models.items()
        },
    }


def _for_api(step: str, templates: Json) -> Json:
    kind = "number" if step == "number" else "letter"
    closing = "yes or no" if step in ("analyse", "classify") else f"the {kind} of the best option"
    changes = {
        "labels": ["yes", "no"],
        "anchor": "",
        "gain": 1.0,
        "max_tokens": 256,
        "closing": f"Reply with {closing} only.",
    }
    return {
        "instructions": "",
        "reasoned": None,
        "scored": [each | changes for each in templates["scored"]],
        "schedule": [names[:1] for names in templates["schedule"]],
    }
