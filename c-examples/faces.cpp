// Finds faces and their landmarks in a photo or a video, with every step on the device.
// faces/pipeline.hpp has the recording; this file is the program around it.
#include "faces/drawing.hpp"
#include "faces/pipeline.hpp"
#include "faces/sources.hpp"

static const char usage[] = R"(usage: faces [--device D] [--landmarks] DETECTOR LANDMARKS IN OUT.png

DETECTOR and LANDMARKS are MediaPipe's models. IN is a PNG or a JPEG, or - for Y4M video on standard input.
Each frame gets a line with the score and the box (left, top, right, bottom) of up to 16 faces, and
with --landmarks their 468 points. OUT.png shows the last frame. D is auto, host or opencl.
)";

struct Options {
    std::string device = "auto";
    bool landmarks = false;
    std::vector<const char *> files;
};

static Options parse(int count, char **words) {
    Options options;
    bool is_valid = true;
    for (int at = 1; at < count; at++) {
        std::string word = words[at];
        if (word == "--help") std::exit(std::fputs(usage, stdout) < 0);
        else if (word == "--landmarks") options.landmarks = true;
        else if (word == "--device" && at + 1 < count) options.device = words[++at];
        else if (word.rfind("--", 0) == 0) is_valid = false;
        else options.files.push_back(words[at]);
    }
    if (!is_valid || options.files.size() != 4) std::fputs(usage, stderr), std::exit(2);
    return options;
}

static void choose_device(tensor::ContextRef cx, const std::string &name) {
    if (name != "auto" && name != "host" && name != "opencl")
        throw std::runtime_error("--device takes auto, host or opencl");
    if (name != "host") cx.use(cx.opencl_open());
    if (name == "auto") cx.clear_error(); // without OpenCL, ops stay on the host
    char text[256];
    cx.current_device().name(text);
    faces::check(cx);
    std::fprintf(stderr, "device: %s\n", text);
}

static void print(long frame, const std::vector<faces::Face> &found, bool landmarks) {
    std::printf("frame %ld: %zu face%s", frame, found.size(), found.size() == 1 ? "" : "s");
    for (const auto &[score, centre, size, points] : found) {
        std::printf("; %.3f at %.1f %.1f %.1f %.1f", score, centre.x - size.x / 2, centre.y - size.y / 2,
                    centre.x + size.x / 2, centre.y + size.y / 2);
        if (landmarks)
            for (auto [x, y] : points) std::printf(" %.1f,%.1f", x, y);
    }
    if (std::puts("") < 0 || std::fflush(stdout))
        throw std::runtime_error("standard output cannot be written");
}

static void run(const Options &options) {
    const char *detector = options.files[0], *landmarker = options.files[1], *in = options.files[2];
    faces::Source source = in == std::string("-") ? faces::open_y4m() : faces::open_photo(in);
    tensor::Context cx;
    if (!cx) throw std::runtime_error(tensor::status_name(cx.init_status()));
    choose_device(cx, options.device);
    faces::Pipeline pipeline(cx, detector, landmarker, source.frame.size(), source.to_rgb);

    long frames = 0;
    std::vector<faces::Face> found;
    std::exception_ptr fault;
    try {
        for (; source.read(source.frame, frames); frames++)
            print(frames, found = pipeline.find(source.frame), options.landmarks);
    } catch (const std::runtime_error &) {
        fault = std::current_exception(); // a stream that breaks off still leaves its last whole frame
    }
    if (frames > 0) {
        faces::Canvas canvas(pipeline.picture());
        for (const faces::Face &face : found) canvas.draw(face);
        canvas.save(options.files[3]);
    }
    if (fault) std::rethrow_exception(fault);
    if (frames == 0) throw std::runtime_error("the stream has no frames");
}

int main(int count, char **words) try {
    run(parse(count, words));
} catch (const std::exception &error) {
    std::fprintf(stderr, "faces: %s\n", error.what());
    return 1;
}
