"""From version 3 to 4, in which a profile's keys have plainer names, and a scored template states its kind."""

from rexgot.migrations.documents import Json, renamed

_COMMON_KEYS = {
    "name": "name",
    "text": "text",
    "turn_separator": "turn_separator",
    "window": "turns_around_target",
    "reverse": "reverse_options",
    "bare": "bare_names",
    "max_tokens": "max_tokens",
    "shots": "nearest_shots",
    "adapted": "uses_lora",
}
_SCORING_KEYS = _COMMON_KEYS | {
    "prefix": "reply_prefix",
    "closing": "final_instruction",
    "rationale": "rationale_text",
    "refines": "refines",
}
_YES_OR_NO_KEYS = _SCORING_KEYS | {"labels": "labels", "against_all": "against_all", "gain": "scale"}
_KEYS_OF_KIND = {
    "prose": _COMMON_KEYS | {"single": "names_one"},
    "per-option": _YES_OR_NO_KEYS,
    "one-pass": _YES_OR_NO_KEYS | {"ending": "option_suffix"},
    "list": _SCORING_KEYS | {"anchor": "anchor", "anchor_lift": "anchor_lift"},
}
_STEP_KEYS = {"several": "batched", "reasoned": "rationale_then_score", "taught": "training_template"}


def program(file: Json) -> Json:
    if (origin := file.get("origin")) and origin.get("shots"):
        file = file | {"origin": origin | {"plain_rule": True}}
    layers = file.get("profiles")
    if not layers:
        return file
    # A run's hash covers the profiles as they were stored, so that the run can go on.
    hashed = file.get("hashed") or {"templates": layers}
    return file | {"profiles": {key: layer(each) for key, each in layers.items()}, "hashed": hashed}


def run(setup: Json) -> Json:
    if rule := setup["settings"].get("rule"):
        setup["settings"] = setup["settings"] | {"rule": rule | {"avoids_empty": False}}
    return setup


def layer(stored: Json) -> Json:
    layer = renamed(stored, {"constants": "calibration"})
    if "calibration" in layer:
        layer["calibration"] = renamed(layer["calibration"], {"fits": "step_weights"})
    if "plans" in layer:
        layer["plans"] = renamed(layer["plans"], {"reasoned": "rationale_then_score"})
    if "steps" in layer:
        layer["steps"] = {name: _step(name, templates) for name, templates in layer["steps"].items()}
    return layer


def _step(name: str, stored: Json) -> Json:
    step = renamed(stored, _STEP_KEYS)
    for key in ("written", "batched"):
        if step.get(key):
            step[key] = _template(step[key], "prose")
    if step.get("rationale_then_score"):
        step["rationale_then_score"] = _scoring_template(name, step["rationale_then_score"])
    if "scored" in step:
        step["scored"] = [_scoring_template(name, template) for template in step["scored"]]
    return step


def _scoring_template(step: str, stored: Json) -> Json:
    kind = "per-option" if step in ("analyse", "classify") else "list"
    if stored.get("ending"):
        kind = "one-pass"
    return {"kind": kind} | _template(stored, kind)


def _template(stored: Json, kind: str) -> Json:
    """Every template had every key. Those of the other kinds had no effect."""
    keys = _KEYS_OF_KIND[kind]
    return {keys[name]: value for name, value in stored.items() if name in keys}
