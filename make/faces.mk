# The face example: its demonstration and its tests.

FACES_HEADERS := $(wildcard c-examples/faces/*.hpp)

.PHONY: faces test-faces
TESTS += test-faces

$(BUILD)/faces: $(FACES_HEADERS)

faces: packages-demo $(BUILD)/faces $(MEDIAPIPE) ## find a face and its landmarks in a photo, and draw them in build/faces.png
	$(BUILD)/faces $(MEDIAPIPE)/face_detection_short_range.tflite $(MEDIAPIPE)/face_landmark.tflite \
	  c-examples/data/astronaut.jpg $(BUILD)/faces.png
	@echo "The picture is in $(BUILD)/faces.png. The photo is NASA's, of Eileen Collins, and in the public domain."

$(BUILD)/audit.o: tests/classify/audit.c $(HEADERS)
	@mkdir -p $(@D)
	$(COMPILE_C) -c $< -o $@

$(BUILD)/faces-audited: c-examples/faces.cpp $(BUILD)/audit.o $(FACES_HEADERS) $(LIB) | packages-examples
	$(COMPILE_CXX) -O0 $< $(BUILD)/audit.o -o $@ $(AUDITED:%=-Wl,--wrap=%) $(LINK_LIB)

test-faces: export TENSOR_CACHE_DIR = $(LIBTENSOR_BUILD)/tests/kernel-cache
test-faces: $(BUILD)/faces $(BUILD)/faces-audited $(SHARED_LIB) python-test $(MEDIAPIPE)
	$(PYTEST) tests/faces
