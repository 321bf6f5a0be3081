from .data.loading import load_data as load_data
from .errors import QuestionError as QuestionError
from .errors import RexgotError as RexgotError
from .eval.compare.api import compare as compare
from .eval.metrics import exact_match as exact_match
from .eval.metrics import macro_f1 as macro_f1
from .eval.runs import evaluate as evaluate
from .lm.load import load_lm as load_lm
from .optimize.compiler import Compiler as Compiler
from .optimize.few_shot import few_shot as few_shot
from .optimize.finetuning.finetune import finetune as finetune
from .option import Option as Option
from .predictions import predict as predict
from .programs.catalog import load_program as load_program
from .programs.catalog import save_program as save_program
from .programs.rex_got import ReXGoT as ReXGoT
from .programs.shots import as_example as as_example
from .programs.step import Step as Step
from .programs.steps import Combination as Combination
from .programs.steps import ErrorAnalysis as ErrorAnalysis
from .programs.steps import OptionExclusion as OptionExclusion
from .question import Question as Question
from .signatures import Verdict as Verdict

__version__: str
