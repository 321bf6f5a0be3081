"""The commands on a real local Ray instance."""

import json
import subprocess
import sys
import threading
import time
from pathlib import Path

import dspy
import psutil
import pytest

import rexgot
from rexgot.cli.app import _with_ray_address
from rexgot.eval.run_folder import Run
from rexgot.inference.cluster import Cluster, plan_workers
from rexgot.lm.config import PRESETS
from tests.fakes import questions, write_questions


def test_ray_takes_an_address_or_none():
    assert _with_ray_address(["--ray", "cicero:test", "--ray"]) == ["--ray=local", "cicero:test", "--ray=local"]
    assert _with_ray_address(["--ray", "head:6379", "--ray", "auto"]) == ["--ray", "head:6379", "--ray", "auto"]


def test_two_workers_give_the_single_process_answers_although_one_dies(cli, server):
    command = ["eval", write_questions(Path("rows.jsonl"), questions(64)), "--lm", "api", "--no-cache", "--paths", "1"]
    command += ["--program", "prompt"]
    assert cli(*command, "--out", "single").code == 0
    workers, listening, first_call = [], set(), threading.Lock()

    def kill_a_worker(body):
        if first_call.acquire(blocking=False):
            # On a busy machine, one worker may call before the other has started.
            deadline = time.monotonic() + 120
            while len(workers) < 2 and time.monotonic() < deadline:
                time.sleep(0.2)
                family = psutil.Process(driver.pid).children(recursive=True)
                workers[:] = [each for each in family if "ray::_Worker" in " ".join(each.cmdline())]
            sockets = [socket for each in family for socket in each.net_connections()]
            listening.update(socket.laddr.ip for socket in sockets if socket.status == psutil.CONN_LISTEN)
            callers = [
                each
                for each in workers
                if any(str(s.raddr and s.raddr.port) in server.url for s in each.net_connections())
            ]
            callers[0].kill()

    server.fault = kill_a_worker
    arguments = [sys.executable, "-m", "rexgot", *command, "--out", "spread", "--json", "--ray", "--ray-workers", "2"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as driver:
        out, err = driver.communicate(timeout=600)
    assert driver.returncode == 0, err
    assert json.loads(out)["questions"] == 64 and len(workers) == 2
    assert listening and all(address.endswith(("127.0.0.1", "::1")) for address in listening)
    single, spread = ([record.graph for record in Run.read(Path(name)).records] for name in ("single", "spread"))
    assert spread == single
    assert len(server.bodies) > 128, "the dead worker's questions were asked again"
    server.bodies.clear()
    assert cli(*command, "--out", "spread").code == 0 and not server.bodies


def test_a_callers_ray_is_left_running_and_workers_keep_their_model_and_read_lazily(server):
    def asked():
        for numbered in enumerate(questions(1000)):
            read.append(numbered)
            yield numbered

    read, program = [], rexgot.load_program("prompt")
    with Cluster() as callers:
        with Cluster(workers=1) as cluster, dspy.context(lm=rexgot.load_lm("api", cache=False)):
            assert [each.answer for each in cluster.answer_all(program, enumerate(questions(1)))] == [[0, 2]]
            first = list(cluster._actors)
            assert next(cluster.answer_all(program, asked())).index == 0
            assert cluster._actors == first and len(read) < 100
        assert callers._ray.is_initialized()


@pytest.mark.parametrize(
    ("nodes", "wanted", "plan"),
    [
        ([{"CPU": 2}] * 4, None, (4, 2, 0)),
        ([{"CPU": 2}] * 4, 2, (2, 2, 0)),
        ([{"CPU": 6}] * 2, 3, (3, 3, 0)),
        ([{}, {"CPU": 16}], None, (4, 4, 0)),
        ([{"CPU": 2}], 5, (2, 1, 0)),
        ([{"CPU": 2, "GPU": 4}, {"CPU": 8}], None, (2, 1, 1)),
    ],
)
def test_every_worker_fits_on_a_node(nodes, wanted, plan):
    workers, each = plan_workers(nodes, PRESETS["flan-t5-base"], wanted)
    assert (workers, each["num_cpus"], each["num_gpus"]) == plan
