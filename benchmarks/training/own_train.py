"""Train with sim2wire on the same job as peer_train.py, and print the same JSON."""

import json
import sys
import tempfile
from pathlib import Path

import gymnasium

from sim2wire.train import train
from sim2wire.train.runs.curves import read_curves

job = json.loads(sys.argv[1])
gymnasium.make(job["task"]).close()  # Imports the environment's module.
settings = job["settings"] | {
    "eval_every": job["eval_every"],
    "eval_episodes": 20 if job["until"] else 1,
}
options = {key: job[key] for key in ("algo", "steps", "until")}
for seed in map(int, sys.stdin):
    with tempfile.TemporaryDirectory() as out:
        options |= {"seed": seed, "out": out, "device": "cpu", "progress_bar": False}
        result = train(job["task"], settings=settings, **options)
        columns = read_curves(result.run)
    curve = list(zip(*(columns[key] for key in ("steps", "train_seconds", "score")), strict=True))
    peak_kb = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    report = {"curve": curve, "reached": result.reached, "peak_mb": peak_kb * 1024 / 1e6}
    print(json.dumps(report), flush=True)
