# The benchmark. BENCH holds the options of bench/run.py, as in `make bench BENCH="--device host --only matmul"`.

.PHONY: bench bench-publish

$(BUILD)/bench_native.so: bench/native.c $(SHARED_LIB) $(HEADERS)
	$(COMPILE_C) -O3 -march=native -ffp-contract=fast -fopenmp -shared -fPIC $< -o $@ $(SHARED_LIB) -Wl,-rpath,'$$ORIGIN'

bench: $(BUILD)/bench_native.so python-test python-bench packages-bench ## measure speed beside the peers and the device's limits
	$(PYTHON) bench/run.py --json $(BUILD)/bench.json $(BENCH)

bench-publish: python-test ## put the last `make bench` into docs/performance.md
	$(PYTHON) bench/report.py $(BUILD)/bench.json
