"""The words that every drawing of a graph uses."""

from rexgot.programs.graph import Graph, Node, StepResult

STEP_TITLES = {"exclude": "I. Exclusion", "analyse": "II. Analysis", "combine": "III. Combination"}


def step_title(step: StepResult) -> str:
    return STEP_TITLES.get(step.name, step.name.capitalize())


def verdict_word(step: StepResult, node: Node) -> str:
    if step.name == "exclude":
        return "kept" if node.right else "excluded"
    word = "yes" if node.right else "no"
    return f"still {word}" if node.carried else word


def vote_title(graph: Graph) -> str:
    notes = ["per option" if graph.vote.method == "option" else "by whole path"]
    if graph.vote.tie:
        notes.append("tie broken")
    if graph.learned_rule:
        notes.append("then the learned rule")
    elif graph.prior:
        notes.append("then the rule")
    return f"Vote ({', '.join(notes)})"
