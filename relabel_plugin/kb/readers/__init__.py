"""The file formats of knowledge bases. Each yields rows whose keys are the standard columns."""
