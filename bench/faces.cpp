// The face example's pipeline on NV12 frames, for camera_rows.py.
#include "../c-examples/faces/pipeline.hpp"

struct Finder {
    faces::Pipeline pipeline;
    std::vector<uint8_t> frame;
};

extern "C" Finder *faces_open(tensor_context *cx, const char *detector, const char *landmarker,
                              const uint8_t *frame, int height, int width) {
    auto to_rgb = [=](const tensor::Tensor &bytes) {
        tensor::Tensor rows = bytes.reshape({-1, width});
        tensor::Tensor uv = rows.slice(0, height).reshape({height / 2, -1, 2});
        return rows.slice(0, 0, height).nv12_to_rgb(uv, TENSOR_BT601);
    };
    size_t bytes = height * width * 3 / 2;
    return new Finder{{cx, detector, landmarker, bytes, to_rgb}, {frame, frame + bytes}};
}

// Returns how many faces it stores.
extern "C" int faces_find(Finder *finder, faces::Face *results) {
    std::vector<faces::Face> found = finder->pipeline.find(finder->frame);
    return std::copy(found.begin(), found.end(), results) - results;
}

extern "C" void faces_close(Finder *finder) { delete finder; }
