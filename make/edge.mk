# Compilers for edge GPUs, and a newer Mesa as a runtime; see docs/edge-gpus.md.

MORE_TESTS += test-edge
.PHONY: edge-report test-edge test-harness-mesa

# EDGE holds the options of the script, as in `make edge-report EDGE="--gpus g610 --only ResNet"`.
edge-report: $(COMMAND) $(BUILD)/classify public-models $(MODELS)/resnet18-int8.onnx packages-edge ## compile the models' kernels for Mali, Adreno and Intel
	@$(PYTHON) scripts/edge/edge_report.py $(EDGE)

test-edge: $(COMMAND) python-test packages-edge
	$(PYTEST) -p no:cacheprovider tests/edge

ON_NEWER_MESA = $(PYTHON) scripts/edge/newer_mesa.py

test-harness-mesa: $(SHARED_LIB) python-test packages-edge
	$(ON_NEWER_MESA) $(HARNESS)

MORE_TESTS += test-extensions
.PHONY: test-extensions

test-extensions: python-test packages-edge | rust
	$(CARGO) test -p libtensor-opencl --lib --config 'target."cfg(all())".runner = "$(abspath $(PYTHON)) $(CURDIR)/scripts/edge/newer_mesa.py"' \
	  -- --ignored
