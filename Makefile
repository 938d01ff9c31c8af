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
	$(BIN)/python benchmarks/peers.py same-work
	$(BIN)/python benchmarks/peers.py score
	$(BIN)/python benchmarks/peers.py hopper
	$(BIN)/python benchmarks/peers.py growth
	$(BIN)/python benchmarks/simulation.py

bench-methods: $(READY) $(PEERS)
	$(BIN)/python benchmarks/peers.py a2c
	$(BIN)/python benchmarks/methods.py cartpole
	$(BIN)/python benchmarks/methods.py planning
	$(BIN)/python benchmarks/methods.py others

bench-runtime: $(READY) $(PEERS)
	$(BIN)/python benchmarks/loop.py
	$(BIN)/python benchmarks/safety.py stopping
	$(BIN)/python benchmarks/safety.py damage
	$(BIN)/python benchmarks/safety.py soak

bench-servos: $(READY)
	$(BIN)/python benchmarks/servos.py cpu
	$(BIN)/python benchmarks/servos.py damage

bench-robots: $(READY)
	$(BIN)/python benchmarks/robots.py learn
	$(BIN)/python benchmarks/robots.py trials
	$(BIN)/python benchmarks/robots.py speed
	$(BIN)/python benchmarks/commands.py

# Needs the policies that bench-robots leaves.
bench-closing: $(READY)
	$(BIN)/python benchmarks/preflights.py prepare build/desk --model examples/desk_arm.urdf
	$(BIN)/python benchmarks/preflights.py mistakes
	$(BIN)/python benchmarks/preflights.py mistakes furuta build/desk --cases 200 --loss 0.05
	$(BIN)/python benchmarks/preflights.py unattended
	$(BIN)/python benchmarks/preflights.py diagnosis
	$(BIN)/python benchmarks/tolerances.py
	$(BIN)/python benchmarks/closing.py reports
	$(BIN)/python benchmarks/closing.py rigs
	$(BIN)/python benchmarks/closing.py long-log

# Needs clang and libclang-rt-dev.
fuzz-firmware:
	mkdir -p build
	clang -g -O1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -Ifirmware/src \
		-Ifirmware/examples/furuta benchmarks/fuzz_firmware.c -o build/fuzz_firmware
	build/fuzz_firmware -max_total_time=60 -max_len=600 -artifact_prefix=build/

bench-gpu: $(EXTRAS)
	$(BIN)/pytest -m cuda
	$(BIN)/python benchmarks/gpu.py
	$(BIN)/python benchmarks/backends.py

bench-sweep: $(EXTRAS)
	$(BIN)/python benchmarks/sweeps.py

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
