"""One file's bytes, read with no onnxruntime: header, side files, manifest and metadata."""
