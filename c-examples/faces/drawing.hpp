// Draws faces on a picture, and saves it.
#pragma once

#include <array>
#include <cmath>
#include <fstream>
#include <string>

#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STB_IMAGE_WRITE_STATIC
#include <stb/stb_image_write.h>

#include "pipeline.hpp"

namespace faces {

class Canvas {
public:
    explicit Canvas(const Tensor &rgb)
        : height_(rgb.shape()[0]), width_(rgb.shape()[1]), pixels_(rgb.count()) {
        rgb.read(pixels_);
        check(rgb.context());
    }

    void draw(const Face &face) {
        const Colour yellow{255, 214, 0}, green{0, 255, 120};
        auto [x, y] = face.centre;
        float across = face.size.x / 2, down = face.size.y / 2, pen = std::max(across / 100, 0.5f);
        for (float side : {-1, 1}) {
            fill({x + side * across, y}, {2 * pen, down + 2 * pen}, yellow);
            fill({x, y + side * down}, {across + 2 * pen, 2 * pen}, yellow);
        }
        for (Point landmark : face.landmarks) fill(landmark, {pen, pen}, green);
    }

    // stb's own file output does not notice a full disk.
    void save(const char *path) const {
        std::ofstream file(path, std::ios::binary);
        auto write = [](void *to, void *bytes, int count) {
            static_cast<std::ofstream *>(to)->write(static_cast<char *>(bytes), count);
        };
        if (!stbi_write_png_to_func(write, &file, width_, height_, 3, pixels_.data(), 0) || !file.flush())
            throw std::runtime_error(path + std::string(" cannot be written"));
    }

private:
    using Colour = std::array<uint8_t, 3>;

    // The border between pixels that is nearest to a position, within the picture.
    static size_t border(float position, int size) {
        return std::lround(std::fmin(std::fmax(position, 0), size));
    }

    void fill(Point centre, Point reach, Colour colour) {
        for (size_t y = border(centre.y - reach.y, height_); y < border(centre.y + reach.y, height_); y++)
            for (size_t x = border(centre.x - reach.x, width_); x < border(centre.x + reach.x, width_); x++)
                std::copy(colour.begin(), colour.end(), &pixels_[3 * (y * width_ + x)]);
    }

    int height_, width_;
    std::vector<uint8_t> pixels_;
};

} // namespace faces
