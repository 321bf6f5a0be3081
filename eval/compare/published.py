"""Figures published by Zheng et al. (AAAI 2024). None of them was measured with this code."""

from typing import Literal

PublishedSet = Literal["fine-tuned", "zero-shot", "ablations"]

# Each table is a caption, a header and rows of F1 / EM.
TABLES: dict[PublishedSet, tuple[str, list[str], list[list[str]]]] = {
    "fine-tuned": (
        "Published F1 / EM on the whole test splits, fine-tuned on the train splits (Zheng et al., 2024)",
        ["System", "CICERO", "CICERO v2", "CICERO-Multi"],
        [
            ["T5 CCID 780M", "81.96 / 75.89", "86.37 / 70.14", "68.03 / 19.95"],
            ["T5 MCCI 780M", "82.64 / 76.11", "87.22 / 71.09", "68.89 / 26.84"],
            ["T5 TEAM 780M", "82.73 / 76.28", "87.31 / 71.23", "69.16 / 27.07"],
            ["Flan-T5 TEAM 11B", "86.62 / 77.89", "91.53 / 75.97", "73.51 / 45.78"],
            ["Flan-T5 Prompt 780M", "82.18 / 75.74", "86.45 / 70.21", "68.78 / 26.71"],
            ["Flan-T5 CoT 780M", "84.47 / 76.72", "87.54 / 71.37", "69.83 / 32.94"],
            ["Flan-T5 ReX-GoT 780M", "85.21 / 76.87", "89.56 / 73.26", "71.44 / 37.63"],
            ["Flan-T5 ReX-GoT 3B", "87.45 / 78.44", "91.58 / 76.15", "74.58 / 45.81"],
            ["Flan-T5 ReX-GoT 11B", "89.52 / 80.63", "93.87 / 78.46", "78.51 / 53.08"],
        ],
    ),
    "zero-shot": (
        "Published F1 / EM on the whole test splits, zero-shot (Zheng et al., 2024)",
        ["System", "CICERO", "CICERO v2"],
        [
            ["Flan-T5 TEAM 11B", "51.21 / 45.53", "51.68 / 42.75"],
            ["Flan-T5 Prompt 11B", "51.67 / 45.82", "52.34 / 43.29"],
            ["Flan-T5 CoT 11B", "58.83 / 49.77", "60.22 / 47.26"],
            ["Flan-T5 ReX-GoT 3B", "63.59 / 52.84", "64.38 / 49.64"],
            ["Flan-T5 ReX-GoT 11B", "67.73 / 55.39", "69.35 / 53.33"],
            ["GPT-3.5 ReX-GoT", "86.04 / 77.17", "91.12 / 75.73"],
        ],
    ),
    "ablations": (
        "Published points lost by each ablation, Flan-T5 11B on the CICERO test split (Zheng et al., 2024)",
        ["System", "F1 / EM lost"],
        [["without CI", "1.13 / 1.22"], ["without ReX", "1.50 / 1.66"], ["without GoT", "2.27 / 2.46"]],
    ),
}
