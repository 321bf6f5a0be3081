"""A rule is a sum of changes in log-odds, so it can be scaled, and added to another."""

import numpy as np

from rexgot.programs.decision.priors import CountShift
from rexgot.programs.decision.rule import DecisionRule
from rexgot.programs.decision.similar import SimilarExamples, packed, unpacked


def scaled(rule: DecisionRule, share: float) -> DecisionRule:
    """The rule with this share of each of its changes. With none, it changes nothing."""
    slope = 1 + share * (rule.slope - 1)
    changes = {
        "slope": slope,
        "intercept": share * rule.intercept,
        "option_bias": {name: share * bias for name, bias in rule.option_bias.items()},
        "similar": rule.similar and _scaled_similar(rule.similar, share),
    }
    if isinstance(counts := rule.count_prior, CountShift):
        right, wrong = (np.multiply(share, side).tolist() for side in (counts.right, counts.wrong))
        changes["count_prior"] = CountShift(right=right, wrong=wrong)
    return rule.model_copy(update=changes)


def _scaled_similar(similar: SimilarExamples, share: float) -> SimilarExamples:
    changes = {
        "closeness": share * similar.closeness,
        "offset": share * similar.offset,
        "by_option": {name: packed(share * unpacked(each)) for name, each in similar.by_option.items()},
        "any_option": packed(share * unpacked(similar.any_option)),
        "traits": {name: share * weight for name, weight in similar.traits.items()},
    }
    return similar.model_copy(update=changes)


def added(base: DecisionRule, change: DecisionRule) -> DecisionRule:
    """`base` with the intercept, the answer counts and the tags' biases of a rule that was fitted on top of it."""
    counts = base.count_prior or change.count_prior
    if isinstance(base.count_prior, CountShift) and isinstance(change.count_prior, CountShift):
        counts = CountShift(
            right=np.add(base.count_prior.right, change.count_prior.right).tolist(),
            wrong=np.add(base.count_prior.wrong, change.count_prior.wrong).tolist(),
        )
    biases = {name: bias + change.option_bias.get(name, 0.0) for name, bias in base.option_bias.items()}
    changes = {
        "intercept": base.intercept + change.intercept,
        "count_prior": counts,
        "option_bias": biases or change.option_bias,
        "untaught": [name for name in base.untaught if name in change.untaught or name not in change.option_bias],
    }
    return base.model_copy(update=changes)
