PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
SAMPLE := --kb fixtures/project/kb.csv --text fixtures/project/documents.jsonl

.PHONY: install demo demo-corrections test test-unit test-install lint

install: $(INSTALLED)

$(INSTALLED): setup.py constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[train,dev]'
	$(BIN)/pip install --quiet --constraint constraints.txt --no-deps allennlp
	touch $@

demo: $(INSTALLED)
	rm -rf out/demo
	$(BIN)/relabel build out/demo $(SAMPLE) --pretrained none
	$(BIN)/relabel evaluate out/demo fixtures/project/test_true.jsonl

demo-corrections: $(INSTALLED)
	rm -rf out/corrections
	$(BIN)/relabel train typing -s out/corrections/typing
	$(BIN)/python fixtures/show_corrections.py typing out/corrections/typing
	$(BIN)/relabel predict out/corrections/typing fixtures/typing/questions.jsonl
	$(BIN)/relabel train relations -s out/corrections/relations
	$(BIN)/python fixtures/show_corrections.py relations out/corrections/relations
	$(BIN)/relabel predict out/corrections/relations fixtures/relations/questions.jsonl

test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4 --dist loadfile

test-unit: $(INSTALLED)
	$(BIN)/pytest --quiet -m 'not integration'

test-install:
	$(PYTHON) tests/check_install.py

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
