"""Diagnose patients from a DataFrame of monitor readings, on the ALARM network."""

import gzip
from importlib.resources import files

import pandas as pd
from pgmpy.readwrite import BIFReader

from pgmgnn import AutoInference

bif = (files("pgmpy") / "utils/example_models/alarm.bif.gz").read_bytes()
inference = AutoInference(BIFReader(string=gzip.decompress(bif).decode()).get_model())

patients = pd.DataFrame(
    {
        "BP": ["LOW", "LOW", "NORMAL"],
        "CVP": ["HIGH", "LOW", None],  # an empty cell is unobserved
        "PCWP": ["HIGH", "LOW", "NORMAL"],
        "HISTORY": [None, "TRUE", "FALSE"],
    },
    index=["bed 1", "bed 2", "bed 3"],
)
causes = ["HYPOVOLEMIA", "LVFAILURE", "ANAPHYLAXIS", "PULMEMBOLUS"]
risks = inference.predict_probability(patients)[[f"{cause}_TRUE" for cause in causes]]
print(risks.round(3), inference.predict(patients)[causes], sep="\n\n")

ax = inference.marginals(patients.loc["bed 1"].dropna()).plot(
    [*causes, "STROKEVOLUME", "CO", "TPR"]
)
ax.set_title("bed 1")
ax.figure.savefig("diagnosis.png", dpi=100)
