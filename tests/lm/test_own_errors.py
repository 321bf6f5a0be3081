"""A model's own error reaches the user, and no key with it."""

import dspy
import pytest

import rexgot
from rexgot.errors import ModelError, QuestionError
from rexgot.lm.model import check_usable
from tests.fakes import question


@pytest.mark.parametrize(
    ("error", "shown"),
    [
        (RuntimeError("CUDA error: no kernel image is available\nCompile with"), "RuntimeError: CUDA error: no kernel"),
        (AttributeError("the cache has no crop"), "AttributeError: the cache has no crop"),
        (MemoryError(), "MemoryError"),
    ],
)
def test_a_local_models_error_is_in_the_record_and_is_the_cause_in_python(engine, error, shown):
    def fail(*_):
        raise error

    engine.read = fail
    assert shown in rexgot.evaluate(rexgot.ReXGoT(), [question()]).records[0].error
    with pytest.raises(QuestionError, match=shown) as caught:
        rexgot.ReXGoT()(**question().inputs())
    assert caught.value.__cause__ is error
    check_usable(dspy.settings.lm)


def test_a_gpu_that_will_fail_every_call_makes_the_model_unusable(engine):
    def fail(*_):
        raise RuntimeError("CUDA error: device-side assert triggered")

    engine.read = fail
    rexgot.evaluate(rexgot.ReXGoT(), [question()])
    with pytest.raises(ModelError, match="device-side assert"):
        check_usable(dspy.settings.lm)


def test_a_plain_lms_error_is_quoted_without_its_key(server):
    server.fault = lambda body: (400, "the key swordfish may not use this model", {})
    lm = dspy.LM("openai/toy", model_type="chat", engine="lm15", api_base=server.url, api_key="swordfish")
    with dspy.context(lm=lm):
        error = rexgot.evaluate(rexgot.load_program("prompt"), [question()]).records[0].error
    assert "the key [key] may not use this model" in error
