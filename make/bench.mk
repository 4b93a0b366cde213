# The benchmark. BENCH holds the options of bench/run.py, as in `make bench BENCH="--device host --only matmul"`.

.PHONY: bench bench-models bench-gpu-models bench-f16-errors bench-publish bench-files test-bench

$(BUILD)/bench_native.so: bench/native.c $(SHARED_LIB) $(HEADERS)
	$(COMPILE_C) -O3 -march=native -ffp-contract=fast -fopenmp -shared -fPIC $< -o $@ $(SHARED_LIB) -Wl,-rpath,'$$ORIGIN'

$(BUILD)/bench_faces.so: bench/faces.cpp c-examples/faces/pipeline.hpp $(SHARED_LIB) $(HEADERS)
	$(COMPILE_CXX) -shared -fPIC $< -o $@ $(SHARED_LIB) -Wl,-rpath,'$$ORIGIN'

BENCH_INPUTS := $(BUILD)/bench_native.so $(BUILD)/bench_faces.so $(MEDIAPIPE) python-test

$(MODELS)/resnet18-int8.onnx: bench/export_resnet.py | python-test $(RESNET)
	$(PYTHON) $<

# It takes the options of bench/models.py in MODELS_BENCH.
bench-models: $(SHARED_LIB) public-models $(MODELS)/resnet18-int8.onnx ## time whole models on the host beside their peers
	$(PYTHON) bench/models.py --json $(BUILD)/bench-models.json $(MODELS_BENCH)

# It takes the options of bench/gpu_models.py in MODELS_BENCH. CUDA_PYTHON is one with PyTorch for CUDA, torchvision,
# timm, onnxscript, and the packages of the tests.
CUDA_PYTHON ?= python3
bench-gpu-models: $(SHARED_LIB) ## time image classifiers on an NVIDIA GPU beside cuDNN
	$(CUDA_PYTHON) bench/gpu_models.py $(MODELS_BENCH)

# It takes the options of bench/f16_errors.py in MODELS_BENCH.
bench-f16-errors: $(SHARED_LIB) public-models $(MODELS)/resnet18-int8.onnx ## give each float model's error at the precision f16
	$(PYTHON) bench/f16_errors.py $(MODELS_BENCH)

bench: $(if $(BENCH),,bench-models) $(BENCH_INPUTS) python-bench packages-bench ## measure speed beside the peers and the device's limits
	$(PYTHON) bench/run.py --json $(BUILD)/bench.json $(BENCH)

bench-publish: python-test ## put the last `make bench` into the docs
	[ ! -e $(BUILD)/bench-models.json ] || $(PYTHON) bench/models.py --publish $(BUILD)/bench-models.json
	[ ! -e $(BUILD)/bench.json ] || $(PYTHON) bench/report.py $(BUILD)/bench.json

# Every host row once, small and without peers: each checks its result, and no time is judged.
TESTS += test-bench
test-bench: $(BENCH_INPUTS)
	$(PYTHON) bench/run.py --device host --mebibytes 1 --seconds 0 --peers none > $(BUILD)/bench-test.md

$(BUILD)/file_scaling: bench/file_scaling.c $(LIB) $(HEADERS)
	$(COMPILE_C) $< -o $@ $(LINK_LIB)

bench-files: $(BUILD)/file_scaling ## time loading files of 300, 3,000 and 30,000 tensors
	$<
