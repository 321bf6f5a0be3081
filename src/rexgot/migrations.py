"""Bringing stored JSON up to today's format. Nothing else knows that an older one existed."""

import base64
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rexgot.errors import InputError

FORMAT_VERSION = 3
Json = dict[str, Any]


def upgraded(place: Path | str, kind: str, content: Mapping[str, Any]) -> Mapping[str, Any]:
    """A document of that `kind`. One that is newer, or has no version, is left for its reader to refuse."""
    if kind == "program" and isinstance(content.get("tuning"), Mapping):
        content = {"format_version": 1, **content["tuning"], **_without(content, "tuning")}
    migrate = {"program": _program, "run": _run}.get(kind)
    if migrate is None or content.get("format_version") not in (1, 2):
        return content
    try:
        return migrate(dict(content)) | {"format_version": FORMAT_VERSION}
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{place}: is damaged ({type(error).__name__}: {error}); restore or recreate it") from None


def _without(fields: Mapping[str, Any], *names: str) -> Json:
    return {name: value for name, value in fields.items() if name not in names}


def _run(run: Json) -> Json:
    return run | {"settings": _settings(run["settings"])}


def _settings(settings: Json) -> Json:
    steps = {
        name: _without(own, "wordings") | ({"templates": own["wordings"]} if "wordings" in own else {})
        for name, own in settings.get("steps", {}).items()
    }
    return settings | {"steps": steps, "rule": settings.get("rule") and _rule(dict(settings["rule"]))}


def _rule(rule: Json) -> Json:
    if "seen" in (rule.get("count_prior") or {}):
        seen = [
            (int(size), int(right), n) for size, own in rule["count_prior"]["seen"].items() for right, n in own.items()
        ]
        rule["count_prior"] = {"by_options": {str(options): _count_weights(seen, options) for options in range(1, 27)}}
    if similar := rule.get("similar"):
        # A direction that did not cover the text's letters gives them no weight.
        zeros = b"" if similar.get("letters") else bytes(4 * 2048)

        def padded(direction: str) -> str:
            return direction and base64.b64encode(base64.b64decode(direction) + zeros).decode()

        rule["similar"] = _without(similar, "letters")
        if "any_option" in similar:
            by_option = {name: padded(each) for name, each in similar["by_option"].items()}
            rule["similar"] |= {"any_option": padded(similar["any_option"]), "by_option": by_option}
    return rule


def _count_weights(seen: list[tuple[int, int, int]], options: int) -> list[float]:
    """A rare number of options borrowed two questions' worth from the rest, and half a question was spread evenly."""
    sizes = range(options + 1)
    exact = [sum(n for size, right, n in seen if (size, right) == (options, each)) for each in sizes]
    lent = [sum(n * [right, options - size + right].count(each) for size, right, n in seen) for each in sizes]
    weights = (exact[each] + 2 * lent[each] / max(1, sum(lent)) + 0.5 / (options + 1) for each in sizes)
    return [math.log(weight / math.comb(options, each)) for each, weight in enumerate(weights)]


def _program(file: Json) -> Json:
    """A version 1 program that was saved again says 2, and is known by its lack of constants."""
    file["settings"] = _settings(file.get("settings", {}))
    rest = _without(file, "templates", "constants")
    if file["format_version"] == 1 or (file.get("templates") and not file.get("constants")):
        return _from_version_1(rest, file.get("templates", {}))
    hashed = {"templates": file.get("templates", {}), "constants": file.get("constants")}
    return rest | {"profiles": _profiles_of_version_2(file), "hashed": hashed} if file.get("templates") else rest


# Version 2

_STEP_OF_TEMPLATE = {
    **{"which-unreasonable": "exclude", "is-reasonable": "analyse", "which-reasonable": "combine"},
    **{"which-correct": "answer", "step-by-step": "think", "most-plausible": "take", "most-wrong": "remove"},
    **{"is-correct": "classify", "write-out": "write", "numbered-bare": "number", "numbered": "number"},
}
_PLANS = {
    "scored": {"low": [1, None, None, 0.1], "default": [2, 0.03, None, 0.15], "high": [3, 0.3]},
    "reasoned": {"low": [1], "default": [3, 0.03], "high": [5, 0.3]},
    "written": {"low": [1], "default": [3, 1.0, 1.0], "high": [5, 1.5, 1.5]},
}


def _profiles_of_version_2(file: Json) -> Json:
    steps = {
        _STEP_OF_TEMPLATE[own["written"]["name"]]: _without(own, "rota") | {"schedule": [*filter(None, own["rota"])]}
        for own in file["templates"].values()
    }
    constants, tuned_on = file["constants"], (file.get("origin") or {}).get("lm") or {}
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


# Version 1

_ANALYSE_THEN, _ANALYSE_NOW = "Examine one option at a time, and judge", "Examine one option, and judge"
_PROGRAM_OF_STEPS = {
    **{"exclude analyse combine": "rexgot", "analyse combine": "rexgot-no-rex", "exclude combine": "rexgot-no-got"},
    **{"exclude analyse": "rexgot-no-ci", "answer": "prompt", "think": "cot", "take": "forward", "remove": "backward"},
    **{"classify": "team", "write": "ccid", "number": "mcci"},
}
_STEP_OF_INSTRUCTIONS = {
    **{
        "Decide which": "answer",
        "Think step": "think",
        "Pick the option that best": "take",
        "Judge whether": "classify",
    },
    **{"Pick the option that is": "remove", "Write out": "write", "Give the numbers": "number"},
}
_LISTED = {
    "name": "best-answer",
    "text": "Dialogue:\n{dialogue}\nTarget: {target}\nQuestion: {question}\nOptions:\n{options}\nAnswer:",
}
_LIKELY = {
    "name": "most-likely",
    "text": "{dialogue}\nBased on the conversation above, which statement is most likely true?\nOptions:\n{options}",
}
_ENTAILED = {
    "name": "entailed",
    "text": "{dialogue}\nBased on that paragraph can we conclude that the sentence below is true?\n{option}\n"
    "OPTIONS:\n- yes\n- it is not possible to tell\n- no",
    "gain": 0.4,
}
_NUMBERED = {
    "name": "numbered",
    "text": r"{question} \n target: {target} \n {numbered_options} \n context: {dialogue}",
    "turn_separator": " <utt> ",
}
# What fine-tuned weights were taught, in the order that their settings count by.
_TAUGHT: dict[str, list[Json]] = {
    "exclude": [
        _LISTED,
        {"name": "someone-says", "text": 'Someone says "{target}"\n{question}\nOptions:\n{options}'},
        {
            "name": "conversation-reversed",
            "text": "Read the conversation and answer the question.\n{dialogue}\nQuestion: {question_on_target}\n"
            "Options:\n{options}\nThe answer is",
            "window": 2,
            "reverse": True,
        },
    ],
    "analyse": [
        {
            "name": "plausible",
            "text": "{dialogue}\n{question_on_target}\n"
            "Is the following answer plausible? Give the rationale before answering yes or no.",
            "prefix": "{option} The answer:",
        },
        _ENTAILED | {"name": "entailed-near", "window": 1},
        _ENTAILED,
    ],
    "combine": [
        _LIKELY | {"name": "most-likely-reversed", "reverse": True},
        _LIKELY,
        _LISTED | {"name": "best-answer-reversed", "reverse": True},
    ],
    "classify": [_ENTAILED],
    "answer": [_LISTED],
    "number": [_NUMBERED],
}


def _from_version_1(file: Json, templates: Json) -> Json:
    """Its rule has no equal today, so only fine-tuned weights keep their prompts."""
    names = {f"{path}.predict": _STEP_OF_TEMPLATE[own["written"]["name"]] for path, own in templates.items()}
    for name, own in file.pop("steps", {}).items():
        path = f"{name if name in ('exclude', 'analyse', 'combine') else 'step'}.predict"
        names[path], file[path] = name, {"signature": {"instructions": own["instructions"]}, "demos": own["demos"]}
    predictors = [path for path, state in file.items() if isinstance(state, dict) and "signature" in state]
    for path in predictors:
        instructions, attribute = file[path]["signature"]["instructions"], path.split(".")[0]
        by_text = (step for start, step in _STEP_OF_INSTRUCTIONS.items() if instructions.startswith(start))
        name = names.setdefault(path, next(by_text, "") if attribute == "step" else attribute)
        if name in ("exclude", "analyse", "combine") or attribute == "step":
            # The stored descriptions were those of other fields.
            signature = {"instructions": instructions.replace(_ANALYSE_THEN, _ANALYSE_NOW), "fields": []}
            demos = [_demo(dict(demo), name, place) for place, demo in enumerate(file[path]["demos"])]
            file[path] = {"signature": signature, "demos": demos}
    steps, settings = [names[path] for path in predictors], file["settings"]
    file["program"] = file.get("program") or _PROGRAM_OF_STEPS.get(" ".join(steps))
    if weights := settings.get("weights"):
        own = {
            name: {"reasoned": None, "schedule": []} | ({"scored": _TAUGHT[name]} if name in _TAUGHT else {})
            for name in steps
        }
        own.get("number", {}).update(written=_NUMBERED | {"bare": False})
        plans = {"scored": {"low": [1], "default": [2, 0.1], "high": [3, 0.3]}}
        layer = {"extends": "seq2seq", "steps": own, "plans": plans, "constants": {"keep": 200}, "window_tokens": None}
        file["profiles"] = {weights["base"]: layer}
    else:
        settings["steps"] = {name: _without(own, "templates") for name, own in settings["steps"].items()}
    if settings["rule"] and not (weights and set(steps) <= set(weights["steps"])):
        settings["rule"] = _without(settings["rule"], "slope", "intercept")
    return file | {"notice": "was made for a decision rule that rexgot no longer has; compile or fine-tune it again"}


def _demo(demo: Json, step: str, place: int) -> Json:
    """A demonstration held a verdict on every option, and those of earlier steps as prose."""
    demo = {name: value for name, value in demo.items() if value is not None}
    options, verdicts = demo.get("options", []), demo.pop("verdicts", None)
    for name in ("exclusions", "analysis"):
        if isinstance(demo.get(name), str):
            demo[name] = _verdicts_in(demo[name], options) if demo[name] else []
    if verdicts is None:
        return demo
    right = [each["right"] for each, _ in zip(verdicts, options, strict=True)]
    if step not in ("analyse", "classify"):
        return demo | {"answer": [index for index, each in enumerate(right) if each]}
    index = right.index(place % 2 == 0) if (place % 2 == 0) in right else 0
    reason = verdicts[index].get("reason") or demo.get("reason")
    asked = {"options": {chr(ord("A") + at): each for at, each in enumerate(options)}, "option": options[index]}
    return (
        _without(demo, "answer", "id", "reason")
        | asked
        | {"right": right[index]}
        | ({"reason": reason} if reason else {})
    )


def _verdicts_in(prose: str, options: list[str]) -> list[Json]:
    if judged := re.findall(r"^\([A-Z]\) is (un)?reasonable\. ?(.*)$", prose, re.MULTILINE):
        return [
            {"option": option, "right": not un, "reason": why}
            for option, (un, why) in zip(options, judged, strict=True)
        ]
    quoted = [f'({chr(ord("A") + at)}) "{" ".join(option.split())}"' for at, option in enumerate(options)]
    listed = ", ".join(each for each in quoted if each in prose) or "none"
    reason = prose.removeprefix(f"Excluded so far: {listed}.").strip()
    return [
        {"option": option, "right": each not in prose, "reason": reason * (at == 0)}
        for at, (option, each) in enumerate(zip(options, quoted, strict=True))
    ]
