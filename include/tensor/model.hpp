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

    /** For a model with `N` outputs: `auto [boxes, scores] = net.apply<2>(image)`. Ranges count too. */
    template <size_t N, class... Inputs> std::array<Tensor, N> apply(const Inputs &...inputs) const {
        std::array<Tensor, N> outputs;
        apply_into(outputs, inputs...);
        return outputs;
    }
    /** For any number: success replaces the tensors of the range `outputs`, which may be inputs too. */
    template <class Range, class... Inputs>
    tensor_status apply_into(Range &&outputs, const Inputs &...inputs) const {
        auto with_outputs = [&](tensor_t *made, size_t made_count) {
            for (size_t k = 0; k < made_count; k++) made[k] = {};
            auto run = [&](tensor_t *ids, size_t count) { return apply(ids, count, made, made_count); };
            tensor_status status = detail::with_handles(run, inputs...);
            for (Tensor &output : outputs) {
                if (!status || !output) output = Tensor(cx_, *made); // so that a null one has the context
                made++;
            }
            return status;
        };
        return detail::with_handles(with_outputs, outputs);
    }
    /** For a model with one output: `auto logits = net(image)`. */
    template <class... Inputs> Tensor operator()(const Inputs &...inputs) const {
        return std::move(apply<1>(inputs...)[0]);
    }
    /** As in C: the caller owns the handles in `outputs`. */
    tensor_status apply(const tensor_t *inputs, size_t input_count, tensor_t *outputs, size_t output_count) const {
        return tensor_model_apply(cx_, id_, inputs, input_count, outputs, output_count);
    }
    tensor_status reset() const { return tensor_model_reset(cx_, id_); }
};

} // namespace tensor

#endif
