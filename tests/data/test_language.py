import pytest

from rexgot.data.language import Finding, find_language

ENGLISH = Finding()
DOUBTFUL = Finding(may_be_foreign=True)
SPANISH = "Mi paquete lleva una semana de retraso."
LONG_FOOTER = (
    "Diese Nachricht enthält vertrauliche Informationen und ist nur für den genannten Empfänger bestimmt. "
    "Falls Sie diese irrtümlich erhalten haben, löschen Sie bitte alle Kopien und verständigen Sie den Absender."
)
WELCOME = "Thank you for writing to us. We read every message, and one of our team will be with you soon."


@pytest.mark.parametrize("speaker", ["", "Customer: "])
@pytest.mark.parametrize(
    ("message", "language"),
    [
        (SPANISH, "Spanish"),
        ("Lampa dotarła pęknięta, proszę o zwrot pieniędzy.", "Polish"),
        ("Mijn pakket is al een week te laat.", "Dutch"),
        ("Lampunya pecah, saya mau uang saya kembali.", "Indonesian"),
        ("Моя посылка опаздывает на неделю.", "Russian"),
        ("ICH MÖCHTE MEIN GELD ZURÜCK", "German"),
        ("荷物がまだ届きません", "Japanese"),
        (f"{SPANISH}\nSent from my iPhone", "Spanish"),
    ],
)
def test_another_language_is_named(speaker, message, language):
    assert find_language([speaker + message]).language == language


@pytest.mark.parametrize(
    "message",
    [
        "",
        "👍🎉",
        "12345",
        "Thank you so much!",
        "ahhh noooo whyyy",
        "Can I pay in instalments?",
        "This afternoon you're charging my overdraft again",
        "order AB-12345 xq7z9 to giuseppe.rossi@posta.example",
        "Пользователь: where is my parcel",
        "My parcel is late.\nEnviado desde mi iPhone",
        "Hello,\nMy parcel is a week late, and nobody answers the phone.\nEnvoyé depuis mon téléphone portable",
    ],
)
def test_plain_english_is_neither_refused_nor_marked(message):
    assert find_language(message.split("\n")) == ENGLISH


@pytest.mark.parametrize(
    "message",
    [
        "wher is my pakage its realy late",
        "PLS SND REFND ASAP",
        "im gonna wanna cancel dat",
        "hiya luv ta muchly",
        "omg wtf smh tbh idk",
        "Łukasz Wiśniewski",
        "hi im Juan Carlos de la Cruz",
        "my name is 王小明",
        'The label says "no abrir por favor" and I do not know what that means.',
        "The box says 小心轻放请勿倒置 and what does it mean",
        "Huawei Nova Realme Narzo bootloop fastboot",
        "jalapeño piñata café order",
        f"My parcel is late.\n{LONG_FOOTER}",
        f"Customer: My parcel is late. {LONG_FOOTER}",
        f"Bot: {LONG_FOOTER}\nCustomer: My parcel is late.",
    ],
)
def test_short_or_sloppy_english_and_english_above_a_footer_are_never_refused(message):
    assert find_language(message.split("\n")).language is None


@pytest.mark.parametrize(("agent", "customer"), [("Agent: ", "Customer: "), ("", "")])
def test_a_foreign_speaker_among_english_is_in_doubt_but_one_courtesy_is_not(agent, customer):
    welcome = agent + WELCOME
    assert find_language([welcome, customer + SPANISH, welcome]) == DOUBTFUL
    english = customer + "My parcel is a week late, and I would like to know where it is now."
    assert find_language([welcome, english, welcome, customer + "Muchas gracias por todo."]) == ENGLISH


def test_a_foreign_line_above_an_english_footer_is_in_doubt():
    assert find_language(["Paquete roto", WELCOME]) == DOUBTFUL


def test_one_english_greeting_does_not_save_a_foreign_conversation():
    turns = ["Bot: Hello and welcome.", f"Customer: {SPANISH}", "Agent: Lo siento mucho, ahora mismo lo compruebo."]
    assert find_language(turns).language == "Spanish"
