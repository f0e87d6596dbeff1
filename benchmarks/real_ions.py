"""Score xy10 on the ion-trap shots of Brydges et al., Science 364, 260 (2019), Zenodo 2527010.

python benchmarks/real_ions.py FOLDER [MODEL]

No model was trained on these data. Each clean record is cut into 31 parts of 16 settings.
"""

import json
import sys
from pathlib import Path

import numpy as np

import qmlcp

TIMES_MS = (0, 1, 3, 5)
SIZES = np.arange(1, 11)


def entropies(record):
    """The textbook estimate, clipped to the physical range."""
    return -np.log2(qmlcp.purities(record, "prefixes").value.clip(0.5**SIZES, 1))


def score_parts(model, records):
    """Errors of 16 settings against the model-free value of all 500, which is the published one."""
    learned, textbook, covered, clean = [], [], [], []
    for time, record in zip(TIMES_MS, records, strict=True):
        whole = qmlcp.renyi_entropies(record, "prefixes")
        for start in range(0, len(record) - 15, 16):
            part = record[start : start + 16]
            textbook.append(entropies(part) - whole.value)
            prediction = model.predict(part)
            if prediction.in_domain:
                learned.append(prediction.entropy.value - whole.value)
                both = np.hypot(prediction.entropy.stderr, whole.stderr)
                covered.append(abs(learned[-1]) < 1.96 * both)
                clean += [prediction.probabilities["clean"] > 0.5] * (time > 0)
    return {
        "LTL RMSE": np.sqrt(np.mean(np.square(learned))),
        "LTL bias": np.mean(learned),
        "textbook RMSE": np.sqrt(np.mean(np.square(textbook))),
        "pass the guard": len(learned) / len(textbook),
        "agree within both errors": np.mean(covered),
        "identified as clean": np.mean(clean),
    }


def scores(folder, model):
    """Every figure on the real data."""
    records = [qmlcp.load(folder / f"unitaries_10_T_{time}_flr_1.mat") for time in TIMES_MS]
    rng = np.random.default_rng(0)
    flipped = [
        qmlcp.Record(r.bits ^ (rng.random(r.bits.shape) < 0.02), r.unitaries) for r in records
    ]
    disordered = [
        qmlcp.load(path, num_qubits=10, bit_order="q0-left")
        for path in sorted(folder.glob("disorder_excerpt/*.csv"))
    ]
    singles = [model.predict(record[i]) for record in disordered for i in range(len(record))]
    return {
        "as measured": score_parts(model, records),
        "2% of bits flipped": score_parts(model, flipped),
        "whole records, P(clean)": [model.predict(r).probabilities.get("clean") for r in records],
        "disordered settings": len(singles),
        "identified as disordered": sum(
            p.probabilities.get("disordered", 0) > 0.5 for p in singles
        ),
    }


if __name__ == "__main__":
    name = sys.argv[2] if len(sys.argv) > 2 else "xy10"
    print(json.dumps(scores(Path(sys.argv[1]), qmlcp.load_model(name)), indent=1))
