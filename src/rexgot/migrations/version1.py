"""From a program of version 1 to one of version 3."""

import re

from rexgot.migrations.documents import Json, without
from rexgot.migrations.version2 import STEP_OF_TEMPLATE

_REXGOT_STEPS = ("exclude", "analyse", "combine")
_ANALYSE_THEN = "Examine one option at a time, and judge"
_ANALYSE_NOW = "Examine one option, and judge"
_PROGRAM_OF_STEPS = {
    "exclude analyse combine": "rexgot",
    "analyse combine": "rexgot-no-rex",
    "exclude combine": "rexgot-no-got",
    "exclude analyse": "rexgot-no-ci",
    "answer": "prompt",
    "think": "cot",
    "take": "forward",
    "remove": "backward",
    "classify": "team",
    "write": "ccid",
    "number": "mcci",
}
_STEP_OF_INSTRUCTIONS = {
    "Decide which": "answer",
    "Think step": "think",
    "Pick the option that best": "take",
    "Judge whether": "classify",
    "Pick the option that is": "remove",
    "Write out": "write",
    "Give the numbers": "number",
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


def wrote(file: Json) -> bool:
    """A version 1 program that was saved again says 2, and is known by its lack of constants."""
    return file["format_version"] == 1 or bool(file.get("templates") and not file.get("constants"))


def program(stored: Json) -> Json:
    """Its rule has no equal today, so only fine-tuned weights keep their prompts."""
    file = without(stored, "templates", "constants")
    steps = _migrate_predictors(file, stored.get("templates", {}))
    file["program"] = file.get("program") or _PROGRAM_OF_STEPS.get(" ".join(steps))
    settings = file["settings"]
    weights = settings.get("weights")
    if weights:
        file["profiles"] = {weights["base"]: _taught_profile(steps)}
    else:
        settings["steps"] = {name: without(own, "templates") for name, own in settings["steps"].items()}
    if settings["rule"]:
        # Its search also chose a threshold, which the rule then overrode.
        settings["threshold"] = 0.5
        if not (weights and set(steps) <= set(weights["steps"])):
            settings["rule"] = without(settings["rule"], "slope", "intercept")
    return file | {"notice": "was made for a decision rule that rexgot no longer has; compile or fine-tune it again"}


def _migrate_predictors(file: Json, templates: Json) -> list[str]:
    """Rewrite the predictors in `file`, and return the names of their steps."""
    names = {f"{path}.predict": STEP_OF_TEMPLATE[own["written"]["name"]] for path, own in templates.items()}
    for name, own in file.pop("steps", {}).items():
        path = f"{name}.predict" if name in _REXGOT_STEPS else "step.predict"
        names[path] = name
        file[path] = {"signature": {"instructions": own["instructions"]}, "demos": own["demos"]}
    steps = []
    for path in [path for path, state in file.items() if isinstance(state, dict) and "signature" in state]:
        name = names.get(path) or _step_name(path, file[path]["signature"]["instructions"])
        if name in _REXGOT_STEPS or (name and path.startswith("step.")):
            file[path] = _predictor(file[path], name)
        steps.append(name)
    return steps


def _step_name(path: str, instructions: str) -> str:
    """Every baseline's one step was the attribute `step`."""
    attribute = path.split(".")[0]
    if attribute != "step":
        return attribute
    return next((step for start, step in _STEP_OF_INSTRUCTIONS.items() if instructions.startswith(start)), "")


def _predictor(stored: Json, step: str) -> Json:
    """The stored descriptions were those of other fields, so it takes today's."""
    from rexgot.signatures import BUILT_IN

    instructions = stored["signature"]["instructions"].replace(_ANALYSE_THEN, _ANALYSE_NOW)
    signature = BUILT_IN[step].dump_state() | {"instructions": instructions}
    return {"signature": signature, "demos": [_demo(demo, step, place) for place, demo in enumerate(stored["demos"])]}


def _taught_profile(steps: list[str]) -> Json:
    templates: Json = {}
    for name in steps:
        templates[name] = {"reasoned": None, "schedule": []}
        if name in _TAUGHT:
            templates[name]["scored"] = _TAUGHT[name]
        if name == "number":
            templates[name]["written"] = _NUMBERED | {"bare": False}
    plans = {"scored": {"low": [1], "default": [2, 0.1], "high": [3, 0.3]}}
    return {"extends": "seq2seq", "steps": templates, "plans": plans, "constants": {"keep": 200}, "window_tokens": None}


def _demo(stored: Json, step: str, place: int) -> Json:
    """A demonstration held a verdict on every option, and those of earlier steps as prose."""
    demo = {name: value for name, value in stored.items() if value is not None}
    for name in ("exclusions", "analysis"):
        if isinstance(demo.get(name), str):
            demo[name] = _verdicts_in(demo[name], demo.get("options", [])) if demo[name] else []
    verdicts = demo.pop("verdicts", None)
    if verdicts is None:
        return demo
    right = [verdict["right"] for verdict, _ in zip(verdicts, demo["options"], strict=True)]
    if step not in ("analyse", "classify"):
        return demo | {"answer": [index for index, each in enumerate(right) if each]}
    wanted = place % 2 == 0
    return _about_one_option(demo, verdicts, right.index(wanted) if wanted in right else 0)


def _about_one_option(demo: Json, verdicts: list[Json], index: int) -> Json:
    options = demo["options"]
    call = without(demo, "answer", "id", "reason")
    call["options"] = {chr(ord("A") + place): option for place, option in enumerate(options)}
    call["option"] = options[index]
    call["right"] = verdicts[index]["right"]
    if reason := verdicts[index].get("reason") or demo.get("reason"):
        call["reason"] = reason
    return call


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
        {"option": option, "right": each not in prose, "reason": reason if at == 0 else ""}
        for at, (option, each) in enumerate(zip(options, quoted, strict=True))
    ]
