// From a frame's bytes to its faces, as one recording around MediaPipe's two models.
//
// Positions are in the frame's pixels. Its top left corner is (0, 0), so that pixel's centre is (0.5, 0.5).
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <stdexcept>
#include <vector>

#include <tensor.hpp>

namespace faces {

using tensor::Tensor;

constexpr int MOST_FACES = 16, LANDMARKS = 468, CROP_SIDE = 192;
constexpr float MOST_OVERLAP = 0.3f, LEAST_LOGIT = 0; // that logit is a score of one half

struct Point { float x, y; };
struct Face { float score; Point centre, size, landmarks[LANDMARKS]; };

// Makes [H,W,3] RGB of a frame's bytes.
using ToRgb = std::function<Tensor(const Tensor &bytes)>;

// Errors chain through null tensors, so one check covers all the calls before it.
inline void check(tensor::ContextRef cx) {
    if (cx.error()) throw std::runtime_error(cx.error_message().text);
}

// A detector predicts boxes from the centres of square grids, several from each cell.
struct Grid { int cells, boxes; };
struct Detector { int side, boxes; std::vector<Grid> grids; };

inline bool has_shapes(const tensor::Model &model, tensor::Dims input, tensor::Dims first_output) {
    tensor_model_info info = model.describe();
    return info.input_count == 1 && info.output_count == 2 && input == model.input(0).shape &&
           first_output == model.output(0).shape;
}

inline Detector identify(const tensor::Model &model) {
    const Detector short_range{128, 896, {{16, 2}, {8, 6}}}, full_range{192, 2304, {{48, 1}}};
    for (const Detector &known : {short_range, full_range})
        if (has_shapes(model, {1, known.side, known.side, 3}, {1, known.boxes, 16})) return known;
    throw std::runtime_error("DETECTOR is not MediaPipe's short-range or full-range face detector");
}

class Pipeline {
public:
    Pipeline(tensor::ContextRef cx, const char *detector, const char *landmarker, size_t frame_bytes,
             ToRgb to_rgb)
        : cx_(cx), detector_(cx.model_open(detector)), landmarker_(cx.model_open(landmarker)),
          frame_(cx.empty(TENSOR_U8, {frame_bytes})), to_rgb_(to_rgb) {
        check(cx);
        kind_ = identify(detector_);
        if (!has_shapes(landmarker_, {1, CROP_SIDE, CROP_SIDE, 3}, {1, 1, 1, 3 * LANDMARKS}))
            throw std::runtime_error("LANDMARKS is not MediaPipe's face_landmark.tflite");
    }

    // One upload, one replay and one download. A recording has room for as many faces as the last frame
    // had, since each costs a run of the landmark model. If there are more, a larger one is replayed.
    std::vector<Face> find(const std::vector<uint8_t> &bytes) {
        frame_.write(bytes);
        frame_.sync(cx_.current_device()); // else each plane would be uploaded on its own
        if (replay() > room_) room_ = results_.count, replay();
        room_ = std::max(int(results_.count), 1);
        return {results_.faces, results_.faces + int(results_.count)};
    }

    // The last frame, as RGB.
    Tensor picture() const { return to_rgb_(frame_); }

private:
    int replay() {
        auto &[recording, results] = steps_[room_];
        if (!recording) recording = cx_.record([this, &out = results] { out = issue(); }, results);
        if (!recording.replay()) results.read(&results_, sizeof(float) + room_ * sizeof(Face));
        check(cx_);
        return results_.count;
    }

    // The ops of one frame. The RGB image never exists: each warp converts only the pixels that it samples.
    Tensor issue() const {
        Tensor image = to_rgb_(frame_).permute({2, 0, 1}), count = cx_.empty(TENSOR_I32, {1});
        auto [boxes, logits] = detect(image);
        Tensor kept = boxes.slice(2, 0, 4).non_max_suppression(logits, {}, MOST_FACES, MOST_OVERLAP,
                                                               LEAST_LOGIT, TENSOR_BOX_CENTER_SIZE, count);
        Tensor best = kept.select(0, 0).slice(0, 0, room_), found = boxes.select(0, 0).gather(best, 0);
        Tensor scores = logits.transpose(0, 1).gather(best, 0).sigmoid();
        Tensor faces = cx_.concatenate({scores, found.slice(1, 0, 4), landmarks(image, found)}, 1);
        return cx_.concatenate({count.cast(TENSOR_F32), faces.reshape({-1})}, 0);
    }

    // Gives each box's centre, size and two eyes, as [1,n,8], and the logits of their scores, as [1,n].
    std::pair<Tensor, Tensor> detect(const Tensor &image) const {
        // The letterbox is the smallest square around the frame.
        float height = image.shape()[1], width = image.shape()[2], span = std::max(height, width);
        float left = (width - span) / 2, top = (height - span) / 2, step = span / kind_.side;
        float to_centre = (step - 1) / 2;
        Tensor matrix = cx_.from({1, 2, 3}, {step, 0.f, left + to_centre, 0.f, step, top + to_centre});
        Tensor input = image.warp(matrix, kind_.side, kind_.side).cast(TENSOR_F32) / 127.5 - 1;
        auto [offsets, logits] = detector_.apply<2>(input.permute({0, 2, 3, 1}));

        std::vector<float> anchors;
        for (auto [cells, boxes] : kind_.grids) {
            for (int at = 0; at < cells * cells * boxes; at++) {
                int row = at / boxes / cells, column = at / boxes % cells;
                float x = left + (column + 0.5f) * span / cells, y = top + (row + 0.5f) * span / cells;
                anchors.insert(anchors.end(), {x, y, 0, 0, x, y, x, y});
            }
        }
        return {offsets.slice(2, 0, 8) * step + cx_.from({kind_.boxes, 8}, anchors), logits.squeeze(2)};
    }

    // Crops each box with its eyes level and half as large again, and finds [faces, 2 * LANDMARKS].
    Tensor landmarks(const Tensor &image, const Tensor &boxes) const {
        Tensor points = boxes.reshape({room_, 4, 2});
        Tensor centre = points.slice(1, 0, 1), eyes = points.slice(1, 3, 4) - points.slice(1, 2, 3);
        Tensor side = points.slice(1, 1, 2).max({2, TENSOR_KEEPDIMS}) * 1.5;
        // In the frame, a step of one pixel across a crop, a step down it, and its first pixel.
        Tensor across = eyes * (eyes * eyes).sum({2, TENSOR_KEEPDIMS}).rsqrt() * side / CROP_SIDE;
        Tensor down = across.flip(2) * cx_.from({2}, {-1.f, 1.f});
        Tensor first = centre - (across + down) * ((CROP_SIDE - 1) / 2.0) - 0.5;
        Tensor matrices = cx_.concatenate({across, down, first}, 1).transpose(1, 2);

        auto options = tensor::SampleOptions().border(TENSOR_BORDER_EDGE);
        Tensor crops = image.warp(matrices, CROP_SIDE, CROP_SIDE, options).cast(TENSOR_F32) / 255;
        std::vector<Tensor> meshes;
        for (int face = 0; face < room_; face++) {
            auto of_face = [face](const Tensor &x) { return x.slice(0, face, face + 1); };
            auto [mesh, presence] = landmarker_.apply<2>(of_face(crops).permute({0, 2, 3, 1}));
            Tensor offsets = mesh.reshape({1, LANDMARKS, 3}) - CROP_SIDE / 2;
            Tensor turned = offsets.slice(2, 0, 1) * of_face(across) + offsets.slice(2, 1, 2) * of_face(down);
            meshes.push_back(turned + of_face(centre));
        }
        return cx_.concatenate(meshes, 0).reshape({room_, -1});
    }

    struct Step { tensor::Recording recording; Tensor results; };

    tensor::ContextRef cx_;
    tensor::Model detector_, landmarker_;
    Tensor frame_;
    ToRgb to_rgb_;
    Detector kind_;
    int room_ = 1;
    std::map<int, Step> steps_; // by their room for faces
    struct { float count; Face faces[MOST_FACES]; } results_{};
};

} // namespace faces
