import pytest

from rexgot.data.language import other_language


@pytest.mark.parametrize("speaker", ["", "Customer: "])
@pytest.mark.parametrize(
    ("message", "language"),
    [
        ("Mi paquete lleva una semana de retraso.", "Spanish"),
        ("Lampa dotarła pęknięta, proszę o zwrot pieniędzy.", "Polish"),
        ("Mijn pakket is al een week te laat.", "Dutch"),
        ("Lampunya pecah, saya mau uang saya kembali.", "Indonesian"),
        ("Моя посылка опаздывает на неделю.", "Russian"),
        ("ICH MÖCHTE MEIN GELD ZURÜCK", "German"),
        ("荷物がまだ届きません", "Japanese"),
    ],
)
def test_another_language_is_named(speaker, message, language):
    assert other_language([speaker + message]) == language


@pytest.mark.parametrize(
    "message",
    [
        "",
        "👍🎉",
        "12345",
        "Thank you so much!",
        "wher is my pakage its realy late",
        "PLS SND REFND ASAP",
        "im gonna wanna cancel dat",
        "hiya luv ta muchly",
        "omg wtf smh tbh idk",
        "ahhh noooo whyyy",
        "Łukasz Wiśniewski",
        "hi im Juan Carlos de la Cruz",
        "my name is 王小明",
        "order AB-12345 xq7z9 to giuseppe.rossi@posta.example",
        "Пользователь: where is my parcel",
        'The label says "no abrir por favor" and I do not know what that means.',
    ],
)
def test_short_or_sloppy_english_is_never_refused(message):
    assert other_language([message]) is None


@pytest.mark.parametrize(("agent", "customer"), [("Agent: ", "Customer: "), ("", "")])
def test_one_side_in_another_language_is_enough_but_one_courtesy_is_not(agent, customer):
    welcome = agent + "Thank you for writing to us. We read every message, and one of our team will be with you soon."
    assert other_language([welcome, customer + "Mi paquete lleva una semana de retraso.", welcome]) == "Spanish"
    english = customer + "My parcel is a week late, and I would like to know where it is now."
    assert other_language([welcome, english, welcome, customer + "Muchas gracias por todo."]) is None
