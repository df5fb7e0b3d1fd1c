"""The methods, one sub-package a family. A new method is one file here and one line in `sslspark.registry`."""
