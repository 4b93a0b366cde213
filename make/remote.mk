# The classifier on a PoCL-Remote device, which only `make test-remote` runs.

.PHONY: test-remote

# Debian's PoCL has no remote driver, and the client of PoCL 7.1 hangs.
REMOTE_POCL := $(LIBTENSOR_CACHE)/pocl-remote-6.0

$(REMOTE_POCL)/bin/pocld:
	@command -v micromamba > /dev/null || { echo "PoCL-Remote is installed with micromamba, which is missing." >&2; exit 1; }
	micromamba create -q -y -p $(REMOTE_POCL) -c conda-forge pocl-cpu=6.0 pocl-remote=6.0

test-remote: packages-remote $(REMOTE_POCL)/bin/pocld $(BUILD)/classify $(RESNET) ## classify on a PoCL-Remote device
	scripts/test-remote.sh $(REMOTE_POCL) $(BUILD)/classify $(RESNET) c-examples/data/chelsea.png
