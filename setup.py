"""The version ranges that the code requires. constraints.txt pins the versions that are tested."""

from pathlib import Path
from runpy import run_path

from setuptools import find_packages, setup

BASE_REQUIREMENTS = [
    "catalogue>=2.0.6,<3",
    "filelock>=3.12",
    "flask>=3.1",
    "isal>=1.6",
    "matplotlib>=3.8",
    "more-itertools>=10",
    "msgspec>=0.19",
    "numpy>=2",
    "rapidfuzz>=3",
    "regex>=2024.4",
    "scipy>=1.13",
    "spacy>=3.8,<4",
    "tokenizers>=0.21",
    "tomlkit>=0.13",
    "torch>=2.7",
    "tqdm>=4.66",
    "transformers>=4.48",
    "waitress>=3.0.1",
    "xopen>=2",
]
# What AllenNLP imports. It is itself installed with --no-deps, because it caps torch below 1.13.
TRAIN_REQUIREMENTS = [
    "base58>=2.1",
    "cached-path>=1.1",
    "dill>=0.3",
    "fairscale>=0.4.6",
    "h5py>=3.6",
    "huggingface_hub>=0.26,<1",
    "jsonnet>=0.20",
    "lmdb>=1.2",
    "nltk>=3.6",
    "pytest>=8",
    "requests>=2.28",
    "scikit-learn>=1.3",
    "sentencepiece>=0.1.96",
    "tensorboardX>=1.2",
    "termcolor>=1.1",
    "torchvision>=0.22",
    "transformers<4.50",
]
FORMAT_REQUIREMENTS = ["openpyxl>=3.1", "pyarrow>=16", "rdflib>=7"]  # xlsx, Parquet, N-Triples
FORMAT_REQUIREMENTS += ["lxml>=6", "mammoth>=1.11", "pypdfium2>=5"]  # HTML, Word, PDF
LLM_REQUIREMENTS = ["openai>=1.55"]
RAY_REQUIREMENTS = ["ray[data]>=2.48"]
DEV_REQUIREMENTS = [
    *FORMAT_REQUIREMENTS,
    *LLM_REQUIREMENTS,
    *RAY_REQUIREMENTS,
    "hypothesis>=6",
    "import-linter>=2.6",
    "mypy>=1.13",
    "playwright>=1.48",
    "pytest-xdist>=3.6",
    "ruff>=0.8",
]

setup(
    name="relabel_plugin",
    version=run_path("relabel_plugin/version.py")["__version__"],
    description="Entity typing and relation extraction from distant supervision, for AllenNLP",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.11.4",
    packages=[
        *find_packages(include=["relabel_plugin*"]),
        "relabel_plugin.training_configs",
        "relabel_plugin.fixtures",
    ],
    package_dir={
        "relabel_plugin": "relabel_plugin",
        "relabel_plugin.training_configs": "training_configs",
        "relabel_plugin.fixtures": "fixtures",
    },
    package_data={
        "relabel_plugin": ["py.typed"],
        "relabel_plugin.web": ["static/*", "static/*/*"],
        "relabel_plugin.training_configs": ["*.jsonnet", "lib/*.libsonnet"],
        "relabel_plugin.fixtures": [
            "typing/*",
            "relations/*",
            "ner/*",
            "ner/documents/*",
            "project/*",
            "project/*/*",
        ],
    },
    install_requires=BASE_REQUIREMENTS,
    extras_require={
        "train": TRAIN_REQUIREMENTS,
        "formats": FORMAT_REQUIREMENTS,
        "llm": LLM_REQUIREMENTS,
        "ray": RAY_REQUIREMENTS,
        "dev": DEV_REQUIREMENTS,
    },
    entry_points={
        "console_scripts": ["relabel = relabel_plugin.cli.main:main"],
        "spacy_factories": [
            "relabel_extractor = relabel_plugin.spacy_components:make_extractor_component",
            "relabel_types = relabel_plugin.spacy_components:make_typing_component",
            "relabel_relations = relabel_plugin.spacy_components:make_relation_component",
        ],
    },
)
