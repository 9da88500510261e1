"""The running Vagrant machines. A VM has no GPU, so `gpus` says which card to choose versions for."""

all = (["@vagrant"], {"gpurig": {"gpus": ["Tesla T4"]}})
