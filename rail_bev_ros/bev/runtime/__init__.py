"""Model files, TorchScript and CUDA graphs."""
