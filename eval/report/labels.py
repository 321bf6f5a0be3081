"""The words that every drawing of a graph uses."""

from rexgot.programs.graph import Graph, Node, StepResult

STEP_TITLES = {"exclude": "I. Exclusion", "analyse": "II. Analysis", "combine": "III. Combination"}


def step_title(step: StepResult) -> str:
    return STEP_TITLES.get(step.name, step.name.capitalize())


def verdict_word(step: StepResult, node: Node) -> str:
    if step.name == "exclude":
        return "kept" if node.right else "excluded"
    return "still " * node.carried + ("yes" if node.right else "no")


def vote_title(graph: Graph) -> str:
    notes = [
        "per option" if graph.vote.method == "option" else "by whole path",
        *(["tie broken"] if graph.vote.tie else []),
        *(["then the learned rule"] if graph.learned_rule else ["then the rule"] if graph.prior else []),
    ]
    return f"Vote ({', '.join(notes)})"
