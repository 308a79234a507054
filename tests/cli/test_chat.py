from tests.cli.support import Terminal, retinue
from tests.support.provider import Call, Status, Stream


def test_chat_needs_no_file_and_reads_a_pipe(model):
    model.script(lambda request: f"You said:\n{request.prompt}")
    result = retinue("chat", input="one\n\n/usage\n/nope\n/etc/hosts\n/exit\nthree\n")
    assert (result.exit_code, result.stdout) == (0, "You said:\none\nYou said:\n/etc/hosts\n")
    assert "1 model call · 120 tokens" in result.stderr
    assert "There is no command /nope" in result.stderr


def test_an_approval_left_open_is_asked_again_next_time(model, folder):
    model.script(Call("book", {"city": "Nice"}), lambda request: request.results[0])
    assert retinue("chat", "solo.yaml", "--session", "s", input="Book\n").exit_code == 3
    assert not (folder / "booked").exists()
    result = retinue("chat", "solo.yaml", "--session", "s", input="\nYes\n")
    assert result.exit_code == 0
    assert result.stdout.endswith("Booked in Nice.\n")


def test_anything_but_yes_denies_and_is_the_reason(model, folder):
    model.script(Call("book", {"city": "Nice"}), lambda request: request.results[0])
    result = retinue("chat", "solo.yaml", input="Book\nyes, but in Rome\n")
    assert "Reason: yes, but in Rome" in result.stdout
    assert not (folder / "booked").exists()


def test_a_command_is_no_answer_to_a_ticket(model):
    for call in Call("book", {"city": "Nice"}), Call("ask_user"):
        model.script(call)
        assert retinue("chat", "solo.yaml", input="Go\n/help\n/usage\n/exit\n").exit_code == 3


def test_a_pipe_is_read_as_utf_8_with_or_without_a_mark(model):
    model.script(lambda request: request.prompt)
    result = retinue("chat", input="café\r\n".encode("utf-8-sig") + "café\n".encode("cp1252"))
    assert (result.exit_code, result.stdout) == (2, "café\n")
    assert "Standard input is not UTF-8" in result.stderr


def test_at_a_terminal_it_streams_survives_ctrl_c_and_asks_for_a_members_approval(model, folder):
    def answer(request):
        if "You lead." not in request.instructions:
            return "Done." if request.results else Call("book", {"city": "Nice\x1b]0;x\x07"})
        if request.prompt == "Knock":
            return Status(529, "Overloaded", retry_after=25)
        if request.prompt == "Ramble":
            return Stream("Half a thought", end="stall")
        if request.prompt == "Plan" and not request.results:
            return Call("spawn_expert", {"expertId": "scout", "task": "Find a hotel"})
        return "All set."

    model.script(answer)
    with Terminal("chat", "team.yaml", "--session", "s") as terminal:
        terminal.expect("\n>")
        terminal.type("Ramble\r")
        terminal.expect("Half a thought")
        terminal.type("\x03")
        terminal.expect("The turn was interrupted.")
        terminal.expect(">")
        terminal.type("Knock\r")
        terminal.expect("Trying again in")
        terminal.expect("Overloaded")
        terminal.type("\x03")
        terminal.expect("The turn was interrupted.")
        terminal.expect(">")
        terminal.type("Plan\r")
        terminal.expect("scout needs approval")
        terminal.expect("Approve?")
        assert not (folder / "booked").exists()
        terminal.type("y\r")
        terminal.expect("✓ lead")
        terminal.expect("└─ ✓ scout  Find a hotel")
        terminal.expect("\n>")
        terminal.type("\x04")
        terminal.expect("retinue chat team.yaml --session s")
        assert terminal.process.wait() == 0
    assert b"\x1b]" not in terminal.raw
    assert (folder / "booked").exists()


def test_run_draws_a_live_tree_and_ctrl_c_interrupts_all_of_it(model):
    def answer(request):
        if "You lead." not in request.instructions:
            return Stream("Looking around", end="stall")
        spawn = Call("spawn_expert", {"expertId": "scout", "task": "Look"})
        return "Waiting." if request.results else spawn

    model.script(answer)
    with Terminal("run", "team.yaml", "Plan") as terminal:
        terminal.expect("waiting for scout")
        terminal.expect("Looking around")
        terminal.type("\x03")
        terminal.expect("└─ ■ scout  interrupted")
        terminal.expect("(interrupted)")
        assert terminal.process.wait() == 130
