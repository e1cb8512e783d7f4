"""The file formats of labelled data. Each module defines a `FileFormat` or `DocumentFormat`."""
