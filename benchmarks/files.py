"""The readers, beside the libraries that users would otherwise use; and the most probable configuration."""

import json
import math
import tempfile
from collections.abc import Iterator
from pathlib import Path

import jax
import networkx as nx
import numpy as np

from benchmarks.harness import Row, data, python, timed
from jaxmf import graphs, io
from jaxmf.problems.k_sat import random_formula


def speed() -> Iterator[Row]:
    """One file of each kind that has a peer; `scaling` times all the readers."""
    from pysat.formula import CNF

    with tempfile.TemporaryDirectory() as folder:
        cnf, listed, gml, table = (Path(folder, name) for name in ("a.cnf", "a.txt", "a.gml", "a.csv"))
        edges = np.asarray(graphs.erdos_renyi(jax.random.key(0), 100_000, 6))
        io.write_cnf(random_formula(jax.random.key(0), 100_000, 4.2), cnf)
        np.savetxt(listed, edges, "n%d")
        nx.write_gml(nx.gnm_random_graph(5000, 15_000, seed=0), gml)
        np.savetxt(table, np.random.default_rng(0).normal(size=(1000, 1000)), delimiter=",")
        for reader, path, case, name, peer in [
            (io.read_cnf, cnf, "420,000 clauses", "PySAT", lambda: CNF(from_file=str(cnf))),
            (
                io.read_network,
                listed,
                "a list of 300,000 edges",
                "networkx",
                lambda: nx.read_edgelist(listed),
            ),
            (io.read_network, gml, "GML, 15,000 edges", "networkx", lambda: nx.read_gml(gml)),
            (
                io.read_array,
                table,
                "CSV, 10⁶ numbers",
                "numpy.loadtxt",
                lambda: np.loadtxt(table, delimiter=","),
            ),
        ]:
            ours = timed(lambda reader=reader, path=path: reader(path), 1)
            yield Row(f"`{reader.__name__}`", case, ours.best, name, timed(peer, 1).best)


def targets() -> Iterator[Row]:
    """`infer --task map` on the public models whose optimum is known."""
    if not (folder := data()):
        return
    for name, known in json.loads((folder / "map/optimum.json").read_text()).items():
        done = python("-m", "jaxmf", "infer", folder / "map" / name, "--task", "map", "--json")
        report = json.loads(done.stdout)
        weight, bound = (report[f"log10_{each}"] * math.log(10) for each in ("weight", "bound"))
        short = max(known["ln_value"] - weight, 0)
        proof = "proven" if report["exact"] else f"the bound is {bound - weight:.1f} higher"
        yield Row(
            "`jaxmf infer --task map`",
            name,
            done.seconds,
            result=f"{short:.4f} nats below the optimum; {proof}; {done.gigabytes:.2f} GB",
            target="within 0.1% in 30 s",
            met=short <= 1e-3 * abs(known["ln_value"]) and done.seconds < 30,
        )
