"""The CUDA driver and the files of CUPTI, for what is needed without torch."""
