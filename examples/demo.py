"""A real Bayesian network, and a grid that is too large for pgmpy."""

import gzip
import time
import warnings
from importlib.resources import files

import numpy as np
from pgmpy.readwrite import BIFReader

import pgmgnn
from pgmgnn import ExactInference, GNNInference, LoopyBPInference, TooLargeError

warnings.simplefilter("ignore", pgmgnn.ConvergenceWarning)  # the tables say so instead


def compare(title, model, evidence):
    print(f"\n{title}")
    try:
        exact = ExactInference(model).marginals(evidence)
    except TooLargeError as error:
        exact = None
        print(f"  no exact answer to compare with: {error}")
    for engine in (GNNInference, LoopyBPInference):
        inference, began = engine(model), time.perf_counter()
        result = inference.marginals(evidence)
        seconds = time.perf_counter() - began
        line = f"  {engine.__name__:17} {seconds:5.2f} s   log Z {result.log_z:8.2f}"
        if exact is not None:
            errors = [abs(result[v] - exact[v]).max() for v in exact if v not in evidence]
            line += f" (exact {exact.log_z:.2f})"
            line += f"   error: mean {np.mean(errors):.4f}, worst {max(errors):.4f}"
        print(line if result.converged else f"{line}   did not converge")


print("The first run after installing compiles the kernels, which takes about a minute.")
for engine in (GNNInference, LoopyBPInference, ExactInference):
    engine(pgmgnn.ising_model("grid", 16, seed=0)).marginals()

bif = (files("pgmpy") / "utils/example_models/insurance.bif.gz").read_bytes()
insurance = BIFReader(string=gzip.decompress(bif).decode()).get_model()
claim = {"PropCost": "HundredThou", "MedCost": "TenThou", "DrivHist": "Many"}
compare("The insurance network, given a large claim", insurance, claim)
print(GNNInference(insurance).query(["Age"], claim))

compare("A 15x15 Ising grid", pgmgnn.ising_model("grid", 225, seed=0), {})
large = pgmgnn.ising_model("grid", 900, seed=0)
compare("A 30x30 Ising grid", large, {})
print(f"  its most probable state: {pgmgnn.VMPNNInference(large).mpe()}")
