"""`rexgot serve`"""

import os
import threading
from pathlib import Path
from typing import Annotated

from typer import Option

from rexgot.cli import options as flags

_LAST_CALLS_SECONDS = 2.0


def serve(
    *,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    host: Annotated[str, Option(help="Any but a loopback address needs a token in REXGOT_TOKEN.")] = "127.0.0.1",
    question: Annotated[str | None, Option(help="Ask this of every dialogue.")] = None,
    option: Annotated[list[str] | None, Option(help="Offer this for every dialogue; repeat for each.")] = None,
    tags: Annotated[Path | None, Option(metavar="FILE", help="A sheet of tags, in place of --option.")] = None,
    graph: Annotated[bool, Option("--graph", help="Include each question's graph.")] = False,
    explain: flags.Explain = False,
    review_below: Annotated[float, Option(min=0, max=1, help="Mark answers below this confidence for review.")] = 0.8,
    queue: Annotated[int, Option(min=1, help="How many questions may wait, and so the longest list.")] = 512,
    max_calls: flags.MaxCalls = None,
    max_cost: flags.MaxCost = None,
    model: flags.Model,
    method: flags.Method,
) -> None:
    """Answer POST /predict over HTTP. No dialogue is logged or stored."""
    from contextlib import closing, suppress
    from dataclasses import replace

    import dspy

    from rexgot.cli import startup, terminal
    from rexgot.data.tags import read_tags
    from rexgot.errors import InputError
    from rexgot.export.columns import Export
    from rexgot.question import Task
    from rexgot.server.app import Service
    from rexgot.server.connections import most_connections
    from rexgot.server.listening import Listener
    from rexgot.server.warming import warm_up
    from rexgot.server.workers import Workers
    from rexgot.storage import validated

    if tags and option:
        raise InputError("--tags and --option both give the options; leave one out")
    program = startup.open_method(method)
    reading = flags.Reading(question=question, option=option, tags=tags)
    asked = question
    offered = read_tags(tags) if tags else option
    if program.task:
        asked = asked or program.task.question
        offered = offered or program.task.options
    if asked and offered:
        validated("flags", Task, {"question": asked, "options": offered})
    program = startup.with_shots(program, method, (), reading)
    # A cache would hold what was said, also for a model that the user's own program loads.
    dspy.configure_cache(enable_disk_cache=False, enable_memory_cache=False)
    with Listener(host, port) as listener, dspy.context(lm=startup.make_lm(replace(model, no_cache=True), program)):
        with startup.running(flags.Running(max_calls=max_calls, max_cost=max_cost)):
            # Some connections stay free for /health, and for saying that the queue is full.
            workers = Workers(program, queue, most_connections() * 3 // 4, explain)
        # Outside the budget, which is for requests.
        startup.learn_shots(program)
        warm_up(program, asked, offered, explain)
        terminal.say(f"serving on {listener.url}; the API is described at {listener.url}/docs")
        export = Export(graph=graph, explain=explain, review_below=review_below)
        with closing(workers), suppress(KeyboardInterrupt):
            listener.serve(Service(workers, export, asked, offered))
    if not workers.wait_until_idle(_LAST_CALLS_SECONDS) and threading.current_thread() is threading.main_thread():
        # Python would wait at exit for the calls in flight, which an API may take minutes to answer.
        os._exit(0)
