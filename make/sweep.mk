# The sweep of every op, type and form. SWEEP holds the options of bench/sweep.py, as in `make bench-sweep SWEEP="--ops pad"`.

.PHONY: bench-sweep bench-sweep-publish test-sweep

bench-sweep: $(SHARED_LIB) python-test ## time every op, type and form beside NumPy, OpenCV and ONNX Runtime
	$(PYTHON) bench/sweep.py --json $(BUILD)/sweep.json $(SWEEP)

bench-sweep-publish: python-test ## put the last `make bench-sweep` into docs/op-performance.md
	$(PYTHON) bench/sweep_report.py $(BUILD)/sweep.json

# Every op, small and in two types: each row checks its result, and no time is judged.
TESTS += test-sweep
test-sweep: $(SHARED_LIB) python-test
	$(PYTHON) bench/sweep.py --types 'f32|u8' --shrink 8 --seconds 0 --threads 1 > $(BUILD)/sweep-test.md
