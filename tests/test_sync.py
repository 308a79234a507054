import asyncio
import inspect
import multiprocessing
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import retinue
from retinue import AppClosed, Expert, InvalidInput, SessionNotFound, StorageError, sync, tool
from retinue.app.edge import wiring_of
from retinue.testing import ScriptedModel, call

ECHO = Expert("echo", model=ScriptedModel(lambda request: request.prompt.upper()))


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def parameters(function):
    return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]


def loops():
    return [thread for thread in threading.enumerate() if thread.name == "retinue-loop"]


def press_ctrl_c_once(ready):
    main = threading.main_thread().ident
    threading.Thread(
        target=lambda: ready.wait(60) and signal.pthread_kill(main, signal.SIGINT)
    ).start()


def test_it_mirrors_every_public_name_with_its_signature(database):
    with sync.App(database) as app:
        session = app.create_session(ECHO)
        pending = [app, session, session.prompt("Hi")]
        for mirror in pending:
            original = mirror._mirrored
            names = public(original)
            assert public(mirror) == {"close" if name == "aclose" else name for name in names}
            for name in names - {"aclose"}:
                ours, theirs = getattr(mirror, name), getattr(original, name)
                if inspect.ismethod(theirs):
                    assert parameters(ours) == parameters(theirs), name
                    assert not inspect.iscoroutinefunction(ours), name
                elif hasattr(ours, "_mirrored"):
                    pending.append(ours)
                else:
                    assert ours == theirs, name
                    assert not inspect.getmembers(ours, inspect.iscoroutinefunction), name
    assert inspect.signature(sync.App) == inspect.signature(retinue.App)


def test_a_conversation_with_an_approval(database):
    @tool(approval=True)
    def book(city: str) -> str:
        return f"Booked {city}"

    model = ScriptedModel(call("book", city="Rome"), lambda request: request.results[0].text)
    with sync.App(database) as app:
        session = app.create_session(Expert("planner", model=model, tools=[book]))
        turn = session.prompt("Somewhere sunny")
        for item in turn.subscribe_output():
            if item.channel == "ticket":
                session.approve(item.value.id)
        assert turn.result() == "Booked Rome"
        assert [each.result() for each in session.list_turns()] == ["Booked Rome"]
        branch = session.branch(after_turn=turn)
        assert len(branch.get_message_history()[0].messages) == 4
        assert app.list_sessions(limit=1).next_cursor is not None
        with pytest.raises(SessionNotFound):
            app.get_session("nothing")


def test_the_catalog_and_typed_answers(database):
    expert = Expert("a", model=ScriptedModel('{"n": 1}'), output_type=dict[str, int])
    with sync.App(database) as app:
        file = app.files.add(b"Notes", name="notes.txt")
        assert app.files.list() == [file]
        assert app.run(expert, "Count") == {"n": 1}


def test_many_threads_share_one_app(database):
    with sync.App(database) as app, ThreadPoolExecutor(8) as pool:
        assert "".join(pool.map(lambda text: app.run(ECHO, text), "abcdefgh")) == "ABCDEFGH"


async def test_it_works_where_an_event_loop_is_already_running(database):
    with sync.App(database) as app:
        assert app.run(ECHO, "hi") == "HI"


def test_closing_releases_subscribers_and_leaves_no_thread(database):
    app = sync.App.open(database)
    session = app.create_session(ECHO)
    waiting, abandoned = session.subscribe_events(), session.subscribe_events()
    assert next(waiting) == next(abandoned)
    with ThreadPoolExecutor(1) as pool:
        blocked = pool.submit(next, waiting)
        app.close()
        assert isinstance(blocked.exception(60), AppClosed)
    app.close()
    for use in (app.list_sessions, session.get_status, lambda: next(abandoned)):
        with pytest.raises(AppClosed):
            use()
    assert loops() == []


def test_an_app_that_cannot_open_leaves_no_thread(tmp_path):
    with pytest.raises(StorageError):
        sync.App.open(tmp_path)
    assert loops() == []


@pytest.mark.sqlite
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_is_told_to_open_its_own(database):
    def use():
        with pytest.raises(AppClosed, match="forked"):
            app.list_sessions()

    with sync.App(database) as app:
        child = multiprocessing.get_context("fork").Process(target=use, daemon=True)
        child.start()
        child.join(60)
        assert child.exitcode == 0


def test_it_opens_only_once_at_a_time(database):
    with sync.App(database) as app:
        with pytest.raises(InvalidInput):
            app.__enter__()
        assert app.list_sessions() == []


@pytest.mark.parametrize("wait", [sync.Turn.result, lambda turn: list(turn.subscribe_output())])
def test_ctrl_c_ends_the_wait_and_not_the_turn(database, wait):
    waiting, release = threading.Event(), threading.Event()
    expert = Expert("a", model=ScriptedModel(lambda _: asyncio.to_thread(answer)))

    def answer():
        release.wait(60)
        return "Done"

    with sync.App(database) as app:
        turn = app.create_session(expert).prompt("Go")
        press_ctrl_c_once(waiting)
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.05, waiting.set).start()
            wait(turn)
        release.set()
        assert turn.result() == "Done"


def test_ctrl_c_while_closing_gives_up_on_a_tool_and_frees_the_session(database):
    started, closing = threading.Event(), threading.Event()

    async def hang() -> None:
        started.set()
        while not wiring_of(app._mirrored).engine.draining:
            await asyncio.sleep(0.001)
        closing.set()
        await asyncio.Event().wait()

    expert = Expert("a", model=ScriptedModel(call("hang")), tools=[hang])
    app = sync.App.open(database, drain_timeout=600)
    turn = app.create_session(expert).prompt("Go")
    assert started.wait(60)
    press_ctrl_c_once(closing)
    with pytest.raises(KeyboardInterrupt):
        app.close()
    assert loops() == []
    with sync.App(database) as app:
        session = app.resume_session(expert, turn.session_id)
        assert session.get_turn(turn.id).settled() == "interrupted"


def test_a_plain_tool_may_use_the_app_and_an_async_one_is_told_why_not(database):
    def plain() -> int:
        return len(app.list_sessions())

    async def awaited() -> int:
        return plain()

    model = ScriptedModel(
        [call("plain"), call("awaited")], lambda r: "|".join(each.text for each in r.results)
    )
    with sync.App(database) as app:
        answer = app.run(Expert("a", model=model, tools=[plain, awaited]), "Go")
    assert answer.startswith("1|Refused: An async tool cannot call the blocking app")
