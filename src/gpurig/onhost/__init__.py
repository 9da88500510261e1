"""Programs that run on a host, under the Python that gpurig installs there. They import nothing of gpurig."""
