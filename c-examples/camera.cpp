// A double-buffered camera pipeline that tracks a red square: frame n + 1 is captured and uploaded
// while the device works on frame n. Usage: camera [TRACE.json], where the trace opens in Perfetto.
#include <cstdio>
#include <cstring>

#include <tensor.hpp>

constexpr int WIDTH = 1920, HEIGHT = 1080, SIDE = 64, FRAMES = 8;

// Stands in for a camera's driver: NV12, grey, with a red square that moves.
static void capture(int frame, uint8_t *pixels) {
    int left = 100 + 200 * frame, top = 900 - 100 * frame;
    uint8_t *chroma = pixels + WIDTH * HEIGHT;
    std::memset(pixels, 128, WIDTH * HEIGHT * 3 / 2);
    for (int y = top; y < top + SIDE; y++) {
        std::memset(pixels + y * WIDTH + left, 81, SIDE);
        for (int x = left; x < left + SIDE; x++) chroma[y / 2 * WIDTH + x] = x % 2 ? 240 : 90;
    }
}

// The centre of the red pixels, as [x, y].
static tensor::Tensor track(tensor::ContextRef cx, const tensor::Tensor &frame) {
    auto chroma = frame.slice(0, HEIGHT).reshape({HEIGHT / 2, WIDTH / 2, 2});
    auto rgb = frame.slice(0, 0, HEIGHT).nv12_to_rgb(chroma, TENSOR_BT601);
    auto red = rgb.select(2, 0).greater(200).bit_and(rgb.select(2, 1).less(60)).cast(TENSOR_F32);
    auto columns = red.sum({0}), rows = red.sum({1});
    auto x = (columns * cx.arange(TENSOR_F32, WIDTH)).sum({TENSOR_KEEPDIMS});
    auto y = (rows * cx.arange(TENSOR_F32, HEIGHT)).sum({TENSOR_KEEPDIMS});
    return cx.concatenate({x, y}, 0) / rows.sum();
}

// One of the two sets of buffers.
struct Slot {
    tensor::Tensor frame, centre;
    tensor::Recording step;
    tensor::Fence done;

    explicit Slot(tensor::ContextRef cx) : frame(cx.empty(TENSOR_U8, {HEIGHT * 3 / 2, WIDTH})) {
        step = cx.record([&] { centre = track(cx, frame); }, centre);
    }

    // The map is pinned memory on a discrete card, and the device's own buffer where RAM is shared.
    // Nothing here waits for the other slot's work.
    bool submit(tensor::ContextRef cx, int number) {
        if (auto pixels = frame.map_overwrite<uint8_t>()) capture(number, pixels.data());
        else return false;
        if (!frame.sync(cx.current_device()) || step.replay()) return false;
        done = centre.sync(cx.host());
        return bool(done);
    }

    bool report(int number) const {
        float at[2];
        if (done.wait() || centre.read(at)) return false;
        std::printf("frame %d: red at (%.1f, %.1f)\n", number, at[0], at[1]);
        return true;
    }
};

int main(int argc, char **argv) {
    tensor::Context cx;
    if (!cx) return 1;
    cx.use(cx.opencl_open()); // on failure, ops stay on the host
    char name[128];
    if (!cx.current_device().name(name)) std::fprintf(stderr, "device: %s\n", name);

    Slot slots[] = {Slot(cx), Slot(cx)};
    bool ok = (argc < 2 || !cx.profile_begin()) && slots[0].submit(cx, 0);
    for (int n = 0; ok && n < FRAMES; n++)
        ok = (n + 1 == FRAMES || slots[(n + 1) % 2].submit(cx, n + 1)) && slots[n % 2].report(n);
    ok = ok && (argc < 2 || (!cx.profile_end() && !cx.save_trace(argv[1])));
    if (!ok) std::fprintf(stderr, "camera: %s\n", cx.error_message().text);
    return !ok;
}
