"""Train with sim2wire on the same job as peer_train.py, and print the same JSON."""

import csv
import json
import sys
import tempfile
from pathlib import Path

import gymnasium

from sim2wire.train import train

job = json.loads(sys.argv[1])
gymnasium.make(job["task"]).close()  # Imports the environment's module.
settings = job["settings"] | {
    "eval_every": job["eval_every"],
    "eval_episodes": 20 if job["until"] else 1,
}
options = {key: job[key] for key in ("algo", "seed", "steps", "until")}
with tempfile.TemporaryDirectory() as out:
    result = train(
        job["task"],
        settings=settings,
        out=out,
        device="cpu",
        progress_bar=False,
        **options,
    )
    with (result.run / "curves.csv").open() as file:
        curve = [
            [float(row[key]) for key in ("steps", "train_seconds", "score")]
            for row in csv.DictReader(file)
        ]
peak_mb = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
print(json.dumps({"curve": curve, "reached": result.reached, "peak_mb": peak_mb}))
