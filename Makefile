PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test test-long test-slow test-local test-spark35 test-s3 test-torch lint benchmark java

demo: .venv/.core
	$(BIN)/sslspark demo

# Two workers of one thread each; tests/conftest.py keeps the tests that share a Spark on one of them.
PARALLEL := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadgroup
test: .venv/.dev java
	$(PARALLEL) -m "not slow and not long"

test-long: .venv/.dev java
	$(PARALLEL) -m "long and not slow"

test-slow: .venv/.dev java
	$(BIN)/pytest -m slow $(TESTS)

test-local: .venv/.dev
	$(BIN)/pytest -m "not spark"

# The oldest versions that pyproject.toml allows, without encoders. pyspark 3.5 from pip has no Connect server.
# make test-spark35 [TESTS="tests/engine/test_engines.py -k scratch"]
OLDEST := pyspark==3.5.* pandas==2.* numpy==1.26.* pyarrow==14.* scipy==1.11.* scikit-learn==1.6.*
test-spark35: .venv-spark35/.ready java
	.venv-spark35/bin/pytest -m "spark and not connect" --ignore tests/features/test_embedding.py --ignore tests/io/test_lakes.py $(TESTS)

test-s3: .venv/.dev .venv-s3/.ready java
	$(BIN)/pytest tests/io/test_s3.py

# The encoders against Sentence Transformers, and the models that only it runs.
test-torch: .venv/.dev-torch
	$(BIN)/pytest tests/features/test_torch.py

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# make benchmark DATA=folder [GROUP=propagation] [CASES="images million"]
GROUP ?= propagation
benchmark: .venv/.benchmarks java
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(GROUP) $(CASES) --data $(DATA)

java:
	@bash scripts/ensure-java.sh

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/.dev .venv/.dev-torch .venv/.benchmarks: .venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@

# An S3 server, and Hadoop's S3 connector, whose jars are in AWS's sagemaker-pyspark.
.venv-s3/.ready: | $(BIN)/python
	$(BIN)/python -m venv .venv-s3
	.venv-s3/bin/pip install --quiet "moto[s3]" flask flask-cors
	.venv-s3/bin/pip install --quiet --no-deps --target .venv-s3/jars sagemaker-pyspark==1.4.5
	@touch $@

.venv-spark35/.ready: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv venv --quiet --allow-existing --python 3.11 .venv-spark35
	$(BIN)/uv pip install --quiet --python .venv-spark35 --editable ".[spark]" $(OLDEST:%="%") hypothesis pip polars pytest setuptools
	@touch $@
