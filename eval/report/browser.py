"""The question browser's data, kept small: each dialogue and question stands once, and a node is a short list."""

from collections.abc import Mapping
from typing import Any

from rexgot.dialogue import target_turn
from rexgot.eval.records import Record
from rexgot.eval.report.labels import step_title, verdict_word, vote_title
from rexgot.eval.run_folder import Run
from rexgot.programs.graph import Graph, Node, StepResult


def browser_data(runs: Mapping[str, Run]) -> dict[str, Any]:
    dialogues: dict[tuple[str, ...], int] = {}
    places: dict[str, int] = {}
    questions: list[dict[str, Any]] = []
    listed = []
    for label, run in runs.items():
        results = []
        for question, record in zip(run.questions, run.records, strict=True):
            place = places.setdefault(question.key, len(places))
            if place == len(questions):
                questions.append(
                    question.model_dump(exclude={"dialogue"})
                    | {
                        "dialogue": dialogues.setdefault(tuple(question.dialogue), len(dialogues)),
                        "turn": target_turn(question.dialogue, question.target),
                        "kind": question.kind,
                    }
                )
            results.append({"question": place, **_result(record)})
        listed.append({"label": label, "results": results})
    return {"dialogues": list(dialogues), "questions": questions, "runs": listed}


def _result(record: Record) -> dict[str, Any]:
    result = record.model_dump(include={"answer", "error", "warnings"})
    return result | {"graph": record.graph and _graph(record.graph)}


def _graph(graph: Graph) -> dict[str, Any]:
    return {
        "paths": [
            {
                "steps": [
                    [step_title(step), step.reason, [node and _node(step, node) for node in step.nodes]]
                    for step in path.steps
                ],
                "error": path.error,
            }
            for path in graph.paths
        ],
        "vote": [vote_title(graph), graph.vote.voters, graph.vote.counts],
        "probabilities": [round(probability, 2) for probability in graph.probabilities],
        "explanations": graph.explanations,
    }


def _node(step: StepResult, node: Node) -> list[Any]:
    return [int(node.right), verdict_word(step, node), round(node.probability, 2), node.reason + " [cut]" * node.cut]
