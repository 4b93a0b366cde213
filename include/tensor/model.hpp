/* Part of tensor.hpp: models. */
#ifndef TENSOR_MODEL_HPP
#define TENSOR_MODEL_HPP

#include <array>

#include "tensors.hpp"

namespace tensor {

/** An open ONNX or TFLite model, from ContextRef::model_open(). */
class Model : public detail::Owner<tensor_model, tensor_model_close> {
public:
    using Owner::Owner;

    tensor_model_info describe() const { return detail::get<tensor_model_info>(tensor_model_describe, cx_, id_); }
    tensor_model_port input(size_t index) const {
        return detail::get<tensor_model_port>(tensor_model_input, cx_, id_, index);
    }
    tensor_model_port output(size_t index) const {
        return detail::get<tensor_model_port>(tensor_model_output, cx_, id_, index);
    }

    /** For a model with `N` outputs: `auto [boxes, scores] = net.apply<2>(image)`. */
    template <size_t N, class... Inputs> std::array<Tensor, N> apply(const Inputs &...inputs) const {
        const tensor_t ids[] = {Input(inputs)..., {}};
        tensor_t made[N + 1]{};
        apply(ids, sizeof...(inputs), made, N);
        std::array<Tensor, N> outputs;
        for (size_t k = 0; k < N; k++) outputs[k] = Tensor(cx_, made[k]);
        return outputs;
    }
    /** For a model with one output: `auto logits = net(image)`. */
    template <class... Inputs> Tensor operator()(const Inputs &...inputs) const {
        return std::move(apply<1>(inputs...)[0]);
    }
    /** For counts that are known only at run time. The caller owns the handles in `outputs`. */
    tensor_status apply(const tensor_t *inputs, size_t input_count, tensor_t *outputs, size_t output_count) const {
        return tensor_model_apply(cx_, id_, inputs, input_count, outputs, output_count);
    }
    tensor_status reset() const { return tensor_model_reset(cx_, id_); }
};

} // namespace tensor

#endif
