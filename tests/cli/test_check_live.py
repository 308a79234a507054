from base64 import b64decode
from io import BytesIO

import pytest
from PIL import Image

from retinue.cli.commands import live_checks
from tests.cli.support import retinue
from tests.support.provider import Call, Status, Stream

PARIS = Call("get_weather", {"city": "Paris"})
ABLE = {"text": "1 2 3", "call": PARIS, "result": "It is 17.", "image": "Yellow and green."}


def check(provider, file="solo.yaml", *options, **answers):
    def answer(request):
        asked = "image" if request.of("file") else "call" if request.tools else "text"
        return (ABLE | answers)["result" if request.results else asked]

    provider.script(answer)
    return retinue("check", file, "--live", *options)


def test_an_able_model_passes_in_four_requests(provider, provider_model, folder):
    result = check(provider, "team.yaml", "--model", provider_model)
    for ability in "answers", "streams", "reports usage", "calls tools", "takes images":
        assert f"✓ {provider_model} {ability}" in result.stdout
    assert (result.exit_code, len(provider.requests), list(folder.glob("*.db*"))) == (0, 4, [])


def test_the_image_shows_what_the_model_must_say(model):
    check(model)
    url = model.requests[-1].body["messages"][-1]["content"][0]["image_url"]["url"]
    image = Image.open(BytesIO(b64decode(url.partition(",")[2])))
    assert {colour for _, colour in image.getcolors()} == {(255, 255, 0), (0, 128, 0)}


@pytest.mark.parametrize(
    ("answers", "line", "exit_code"),
    [
        ({"text": "1,2,3"}, "- M does not stream", 0),
        ({"text": Stream("1 2", input_tokens=0, output_tokens=0)}, "- M does not report usage", 0),
        (
            {"call": "\x1b[2JSunny."},
            r"✗ M did not call the tool that it was offered. It said: \x1b",
            1,
        ),
        ({"call": Call("get_weather", "{")}, "✗ M called a tool wrongly", 1),
        ({"call": Status(400, "No tools.")}, "✗ M does not take tools", 1),
        ({"result": Status(400, "No such role.")}, "✗ M does not take a tool's result", 1),
        ({"result": PARIS}, "✗ M called a tool, but did not use its result", 1),
        ({"image": Status(400, "No images.")}, "- M does not take images", 0),
        ({"image": Status(429)}, "- M could not be tried with images", 0),
        ({"image": "Red and blue."}, "- M did not see", 0),
    ],
)
def test_each_lack_is_named(model, answers, line, exit_code):
    result = check(model, **answers)
    assert line.replace(" M ", " openai-chat:gpt-5.4 ") in result.stdout
    assert result.exit_code == exit_code


def test_a_lack_fails_the_check_only_if_the_team_would_feel_it(model, folder):
    poor = {"text": Stream("1 2", input_tokens=0, output_tokens=0), "call": "Sunny."}
    for text, exit_code in ("{experts: {a: }}", 0), ("{experts: {a: }, budget: {usd: 1}}", 1):
        (folder / "bare.yaml").write_text(text)
        assert check(model, "bare.yaml", **poor).exit_code == exit_code


def test_a_wrong_key_is_found_and_not_shown(model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-wrong-key")
    result = check(model)
    assert (result.exit_code, "did not accept the API key" in result.stdout) == (1, True)
    assert "the-wrong-key" not in result.stdout


def test_a_model_that_hangs_is_given_up_on(model, monkeypatch):
    monkeypatch.setattr(live_checks, "PATIENCE", 0.05)
    result = check(model, text=Stream("1", end="stall"))
    assert (result.exit_code, "no whole reply in 0.05 s" in result.stdout) == (1, True)
