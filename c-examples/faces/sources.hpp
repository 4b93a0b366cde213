// Where frames come from: a photo, or Y4M video on standard input.
#pragma once

#include <cstdio>
#include <dlfcn.h>
#include <iostream>
#include <sstream>
#include <string>

#define STB_IMAGE_IMPLEMENTATION
#define STBI_ONLY_PNG
#define STBI_ONLY_JPEG
#include <stb/stb_image.h>

#include "pipeline.hpp"

namespace faces {

constexpr long LONGEST_SIDE = 16384;

struct Source {
    std::vector<uint8_t> frame;
    ToRgb to_rgb;
    // Fills `frame`, or returns false at the end.
    std::function<bool(std::vector<uint8_t> &frame, long number)> read;
};

// The Exif tag by which phones turn their photos. gexiv2 is loaded here, so that the program links with
// libtensor's flags alone.
inline int exif_orientation(const char *path) {
    void *gexiv2 = dlopen("libgexiv2.so.2", RTLD_LAZY);
    if (!gexiv2) return std::fprintf(stderr, "the photo is taken to be upright (%s)\n", dlerror()), 1;
    auto find = [=](std::string name) { return dlsym(gexiv2, ("gexiv2_metadata_" + name).c_str()); };
    auto new_metadata = reinterpret_cast<void *(*)()>(find("new"));
    auto open_path = reinterpret_cast<int (*)(void *, const char *, void *)>(find("open_path"));
    auto get_orientation = reinterpret_cast<int (*)(void *)>(find("get_orientation"));
    if (!new_metadata || !open_path || !get_orientation)
        return std::fputs("the photo is taken to be upright (libgexiv2.so.2 lacks a function)\n", stderr), 1;
    static void *metadata = new_metadata(); // It lasts until the program ends.
    int orientation = open_path(metadata, path, nullptr) ? get_orientation(metadata) : 0;
    return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

inline Source open_photo(const char *path) {
    int width, height;
    uint8_t *pixels = stbi_load(path, &width, &height, nullptr, 3);
    if (!pixels) {
        bool is_missing = std::string(stbi_failure_reason()) == "can't fopen";
        std::string fault = is_missing ? " cannot be opened" : " is not a whole PNG or JPEG";
        throw std::runtime_error(path + fault);
    }
    Source photo;
    photo.frame.assign(pixels, pixels + size_t(3) * width * height);
    photo.read = [](auto &, long number) { return number == 0; };
    stbi_image_free(pixels);
    photo.to_rgb = [=, orientation = exif_orientation(path)](const Tensor &bytes) {
        Tensor rgb = bytes.reshape({height, width, 3});
        if (orientation > 4) rgb = rgb.transpose(0, 1);
        if (orientation % 4 >= 2) rgb = rgb.flip(1);
        if ((orientation - 1) % 4 >= 2) rgb = rgb.flip(0);
        return rgb;
    };
    return photo;
}

// A line of a Y4M stream, which is empty if it is absurdly long or has no end.
inline std::string read_line() {
    char line[1024];
    return std::cin.getline(line, sizeof line).good() ? line : "";
}

inline bool read_y4m_frame(std::vector<uint8_t> &frame, long number) {
    if (std::cin.peek() == EOF) return false;
    bool is_marked = read_line().rfind("FRAME", 0) == 0;
    if (is_marked && std::cin.read(reinterpret_cast<char *>(frame.data()), frame.size())) return true;
    std::string fault = std::cin.eof() ? "is cut off in" : "has no FRAME line for";
    throw std::runtime_error("the stream " + fault + " frame " + std::to_string(number));
}

inline Source open_y4m() {
    std::istringstream header(read_line());
    std::string word, format = "420";
    if (!(header >> word) || word != "YUV4MPEG2")
        throw std::runtime_error("standard input is not Y4M; `ffmpeg -i VIDEO -f yuv4mpegpipe -` makes that");
    long width = 0, height = 0;
    tensor_color_space space = TENSOR_BT601; // Y4M names only the range
    while (header >> word) {
        if (word[0] == 'W') width = std::strtol(word.c_str() + 1, nullptr, 10);
        if (word[0] == 'H') height = std::strtol(word.c_str() + 1, nullptr, 10);
        if (word[0] == 'C') format = word.substr(1);
        if (word == "XCOLORRANGE=FULL") space = TENSOR_BT601_FULL;
    }
    if (std::min(width, height) < 1 || std::max(width, height) > LONGEST_SIDE)
        throw std::runtime_error("the stream's sides must be from 1 to " + std::to_string(LONGEST_SIDE));

    // The rows and columns of each chroma plane.
    std::pair<long, long> half{(height + 1) / 2, (width + 1) / 2};
    const std::map<std::string, std::pair<long, long>> formats{
        {"420", half}, {"420jpeg", half}, {"420mpeg2", half}, {"420paldv", half},
        {"422", {height, half.second}}, {"444", {height, width}}, {"mono", {0, 0}}};
    if (!formats.count(format))
        throw std::runtime_error("the stream's pixels are " + format + "; give ffmpeg `-pix_fmt yuv420p`");
    auto chroma = formats.at(format);
    long luma_bytes = height * width, chroma_bytes = chroma.first * chroma.second;

    auto to_rgb = [=](const Tensor &bytes) {
        Tensor y = bytes.slice(0, 0, luma_bytes).reshape({height, width});
        Tensor uv = chroma_bytes ? bytes.slice(0, luma_bytes).reshape({2, chroma.first, chroma.second})
                                 : bytes.context().full(TENSOR_U8, {}, 128).broadcast({2, height, width});
        return y.i420_to_rgb(uv.select(0, 0), uv.select(0, 1), space);
    };
    return {std::vector<uint8_t>(luma_bytes + 2 * chroma_bytes), to_rgb, read_y4m_frame};
}

} // namespace faces
