# What the other rules need from outside: Rust, Debian and Python packages, and models.

RESNET := $(MODELS)/resnet18.a1_in1k-model.safetensors
LABELS := $(MODELS)/imagenet-labels.txt
MEDIAPIPE := $(MODELS)/mediapipe-0.10.14
SMOLLM := $(addprefix $(MODELS)/SmolLM2-135M-Instruct-,config.json model.safetensors tokenizer.json)

.PHONY: rust

rust: packages-build
	@command -v $(CARGO) > /dev/null || { echo "libtensor needs Rust: see https://rustup.rs" >&2; exit 1; }

# packages-GROUP: that group of scripts/debian-packages.txt.
packages-%: FORCE
	@scripts/install-debian.sh $*

# python-NAME: scripts/requirements-NAME.txt, in the environment of $(PYTHON).
python-%: packages-python FORCE
	@scripts/install-python.sh scripts/requirements-$*.txt

$(MODELS)/%: | packages-download
	@scripts/download-model.sh $* $(@D)

$(LABELS): $(MODELS)/resnet-50-config.json
	python3 scripts/imagenet_labels.py < $< > $@
