PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CARS_VENV ?= .venv-cars
TILESTEREO_DATA ?= ../shared/data
# The only real scenes that the shipped weights learn from.
TRAINING_SCENES := Adirondack Jadeplant Motorcycle MotorcycleE Piano PianoL Recycle Shelves Teddy

.PHONY: demo test test-quick lint train bench bench-batch bench-cameras bench-dsm bench-family bench-frames bench-graphs bench-interfaces bench-real bench-empty bench-scale bench-gigapixel cluster-tls cluster-s3 cluster-slurm clean

demo: $(VENV)/.has-demo
	$(BIN)/python workflows/demo.py build/demo

test: $(VENV)/.has-test
	$(BIN)/python -m pytest $(TEST_OPTIONS)

test-quick: $(VENV)/.has-test
	$(BIN)/python -m pytest -m "not slow and not cluster"

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

train: $(VENV)/.has-train
	$(BIN)/tilestereo train $(TRAINING_SCENES:%="$(TILESTEREO_DATA)/middeval3/trainingQ/%") build/weights.npz --from-scratch --overwrite
	cp build/weights.npz pipeline/tilestereo/stereo/descriptor/weights.npz

bench: $(VENV)/.has-bench
	$(BIN)/python workflows/bench.py presets accuracy confidence seams speed whole-processes start-up kernel survey

bench-batch: $(VENV)/.has-test
	$(BIN)/python workflows/bench.py batch

bench-cameras: $(VENV)/.has-test
	$(BIN)/python workflows/bench.py raw-cameras

bench-dsm: $(VENV)/.has-test $(CARS_VENV)/bin/cars
	TILESTEREO_CARS="$(abspath $(CARS_VENV))/bin/cars" $(BIN)/python workflows/bench.py surface-models large-surface-models

bench-family: $(VENV)/.has-test
	$(BIN)/python workflows/bench.py family surface

bench-frames: $(VENV)/.has-test
	$(BIN)/python workflows/bench.py frames dry-run

bench-graphs: $(VENV)/.has-peers
	$(BIN)/python workflows/bench.py inference energy

bench-interfaces: $(VENV)/.has-test
	$(BIN)/python workflows/bench.py interfaces

bench-real: $(VENV)/.has-test
	$(BIN)/python workflows/bench.py real-scenes

bench-empty: $(VENV)/.has-test
	$(BIN)/python workflows/bench.py empty-ground

bench-scale: $(VENV)/.has-test
	$(BIN)/python workflows/bench.py scale object-storage cluster frozen-worker outputs

bench-gigapixel: $(VENV)/.has-test
	$(BIN)/python workflows/bench.py gigapixel

cluster-tls cluster-s3 cluster-slurm: cluster-%: $(VENV)/.has-test
	PATH="$(abspath $(BIN)):$$PATH" cluster/trials/$*.sh

clean:
	rm -rf build dist

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(CARS_VENV)/bin/cars:
	$(PYTHON) -m venv $(CARS_VENV)
	$(CARS_VENV)/bin/python -m pip install --quiet cars==1.3.0

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
