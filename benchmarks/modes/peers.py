"""Run by the peers' Python, which has no pgmgnn. It prints one line of JSON, last."""

import json
import sys
import time


def toulbar2(path: str, seconds: str) -> dict:
    """With default settings. Its limit is on CPU time, and leaves out reading the file."""
    import pytoulbar2

    network = pytoulbar2.CFN(resolution=7)
    network.Read(path)  # with the evidence in `path.evid`
    began = time.process_time()
    found = network.Solve(timeLimit=round(float(seconds)))
    spent = time.process_time() - began
    is_finished = spent < 0.9 * float(seconds)  # `Solve` has no other way to tell
    return {"values": found and list(found[0]), "proved": is_finished, "seconds": spent}


if __name__ == "__main__":
    print("\n" + json.dumps(toulbar2(*sys.argv[1:])))
