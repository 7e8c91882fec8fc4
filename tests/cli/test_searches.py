import json
import subprocess
import sys

import pytest


@pytest.fixture
def on(cli, tmp_path):
    def run(command, text, *options):
        (tmp_path / "input").write_text(text)
        return cli(command, tmp_path / "input", *options)

    return run


@pytest.mark.parametrize(
    ("text", "code", "printed", "assignment"),
    [
        ("p cnf 2 2\n-1 0\n1 2 0\n", 10, "s SATISFIABLE\nv -1 2 0\n", [-1, 2]),
        ("p cnf 0 0\n", 10, "s SATISFIABLE\nv 0\n", []),
        ("p cnf 1 2\n1 0\n-1 0\n", 20, "s UNSATISFIABLE\n", None),
        ("p cnf 2 4\n1 2 0 1 -2 0 -1 2 0 -1 -2 0\n", 0, "s UNKNOWN\n", None),
    ],
)
def test_sat_follows_the_competition(on, text, code, printed, assignment):
    plain, as_json = (on("sat", text, "--time-limit", 0.1, *more) for more in ([], ["--json"]))
    assert (plain.returncode, plain.stdout) == (code, printed)
    assert (as_json.returncode, json.loads(as_json.stdout)["assignment"]) == (code, assignment)


def test_color_names_nodes_as_the_file_does_and_reports_a_loop(on):
    done = on("color", "p edge 4 4\ne 1 2\ne 2 3\ne 3 1\ne 3 3\n", "--colors", 3, "--json")
    coloring = json.loads(done.stdout)["coloring"]
    assert done.returncode == 0 and "self-loop at node 3" in done.stderr
    assert list(coloring) == ["1", "2", "3", "4"] and len({coloring[node] for node in "123"}) == 3
    assert on("color", "oak elm\n", "--colors", 2).stdout in ("oak 0\nelm 1\n", "oak 1\nelm 0\n")


def test_color_gives_up_with_status_1(on):
    done = on("color", "a b\na c\na d\nb c\nb d\nc d\n", "--colors", 3, "--time-limit", 0, "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["status"], report["coloring"]) == (1, "unknown", None)


def test_maxcut_reports_the_cut_of_its_spins(on):
    done = on("maxcut", "3 3\n1 2 1\n2 3 2\n1 3 4\n", "--method", "local", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["cut"]) == (0, 6)
    assert report["spins"]["1"] == report["spins"]["2"] == -report["spins"]["3"]


@pytest.mark.parametrize("command", [["sat"], ["color", "--colors", 3], ["maxcut"]])
def test_bad_input_is_one_line_and_status_2(on, command):
    done = on(command[0], "p edge 2 1\ne 1 5\n", *command[1:])
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (
        2,
        "",
        1,
    ) and "input, line" in done.stderr


def test_a_name_that_the_terminal_cannot_show_does_not_lose_the_answer(tmp_path, environment):
    (tmp_path / "pair.txt").write_text("Zoë 東京\n", encoding="utf-8")
    command = [sys.executable, "-m", "jaxmf", "color", tmp_path / "pair.txt", "--colors", "2"]
    done = subprocess.run(command, env=environment | {"PYTHONIOENCODING": "ascii"}, capture_output=True)
    assert done.returncode == 0 and done.stdout.split()[::2] == [rb"Zo\xeb", rb"\u6771\u4eac"]
