# The benchmark. BENCH holds the options of bench/run.py, as in `make bench BENCH="--device host --only matmul"`.

.PHONY: bench bench-publish bench-files test-bench

$(BUILD)/bench_native.so: bench/native.c $(SHARED_LIB) $(HEADERS)
	$(COMPILE_C) -O3 -march=native -ffp-contract=fast -fopenmp -shared -fPIC $< -o $@ $(SHARED_LIB) -Wl,-rpath,'$$ORIGIN'

bench: $(BUILD)/bench_native.so python-test python-bench packages-bench ## measure speed beside the peers and the device's limits
	$(PYTHON) bench/run.py --json $(BUILD)/bench.json $(BENCH)

bench-publish: python-test ## put the last `make bench` into docs/performance.md
	$(PYTHON) bench/report.py $(BUILD)/bench.json

# Every host row once, small and without peers: each checks its result, and no time is judged.
TESTS += test-bench
test-bench: $(BUILD)/bench_native.so python-test
	$(PYTHON) bench/run.py --device host --mebibytes 1 --seconds 0 --peers none > $(BUILD)/bench-test.md

$(BUILD)/file_scaling: bench/file_scaling.c $(LIB) $(HEADERS)
	$(COMPILE_C) $< -o $@ $(LINK_LIB)

bench-files: $(BUILD)/file_scaling ## time loading files of 300, 3,000 and 30,000 tensors
	$<
