PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
EXTRAS := .venv/.extras
PEERS := .venv-peers/.ready

.PHONY: demo test test-install bench bench-methods bench-runtime bench-servos bench-robots bench-closing bench-sweep bench-gpu fuzz-firmware

demo: $(READY)
	$(BIN)/sim2wire demo

test: $(EXTRAS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile -m 'not install and not real_time'
	$(BIN)/pytest -m real_time

# Needs Python 3.10 as well: on the PATH as python3.10, or named by BOARD_PYTHON.
test-install: $(READY)
	$(BIN)/pytest -m install

bench: $(READY) $(PEERS)
	$(BIN)/python benchmarks/training/peers.py same-work
	$(BIN)/python benchmarks/training/peers.py score
	$(BIN)/python benchmarks/training/peers.py hopper
	$(BIN)/python benchmarks/training/peers.py growth
	$(BIN)/python benchmarks/training/simulation.py

bench-methods: $(READY) $(PEERS)
	$(BIN)/python benchmarks/training/peers.py a2c
	$(BIN)/python benchmarks/training/methods.py cartpole
	$(BIN)/python benchmarks/training/methods.py planning
	$(BIN)/python benchmarks/training/methods.py others

bench-runtime: $(READY) $(PEERS)
	$(BIN)/python benchmarks/runtime/loop.py
	$(BIN)/python benchmarks/runtime/safety.py stopping
	$(BIN)/python benchmarks/runtime/safety.py damage
	$(BIN)/python benchmarks/runtime/safety.py soak

bench-servos: $(READY)
	$(BIN)/python benchmarks/runtime/servos.py cpu
	$(BIN)/python benchmarks/runtime/servos.py damage

bench-robots: $(READY)
	$(BIN)/python benchmarks/robots/bundled.py learn
	$(BIN)/python benchmarks/robots/bundled.py trials
	$(BIN)/python benchmarks/robots/bundled.py speed
	$(BIN)/python benchmarks/robots/commands.py

# Needs the policies that bench-robots leaves.
bench-closing: $(READY)
	$(BIN)/python benchmarks/robots/preflights.py prepare build/desk --model examples/desk_arm.urdf
	$(BIN)/python benchmarks/robots/preflights.py mistakes
	$(BIN)/python benchmarks/robots/preflights.py mistakes furuta build/desk --cases 200 --loss 0.05
	$(BIN)/python benchmarks/robots/preflights.py unattended
	$(BIN)/python benchmarks/robots/preflights.py diagnosis
	$(BIN)/python benchmarks/robots/tolerances.py
	$(BIN)/python benchmarks/robots/sim_to_real.py reports
	$(BIN)/python benchmarks/robots/sim_to_real.py rigs
	$(BIN)/python benchmarks/robots/sim_to_real.py long-log

# Needs clang and libclang-rt-dev.
fuzz-firmware:
	mkdir -p build
	clang -g -O1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -Ifirmware/src \
		-Ifirmware/examples/furuta benchmarks/runtime/fuzz_firmware.c -o build/fuzz_firmware
	build/fuzz_firmware -max_total_time=60 -max_len=600 -artifact_prefix=build/

bench-gpu: $(EXTRAS)
	$(BIN)/pytest -m cuda
	$(BIN)/python benchmarks/training/gpu.py
	$(BIN)/python benchmarks/training/backends.py

bench-sweep: $(EXTRAS)
	$(BIN)/python benchmarks/training/sweeps.py

$(PEERS): benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --requirement benchmarks/peers.txt
	touch $@

# A gigabyte that the demo does without.
$(EXTRAS): $(READY)
	$(BIN)/pip install --constraint constraints.txt --editable ".[warp,sweep]"
	touch $@

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Training needs Python 3.11 or later; name one with PYTHON=python3.11.")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable ".[train,dev]"
	touch $@
