//! The model's sizes and weights.

use libtensor::{Context, DType, Result, Tensor, bf16};
use std::cell::Cell;

/// The sizes of a model, as in its `config.json`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Config {
    pub vocabulary: usize,
    pub width: usize,
    pub inner_width: usize,
    pub layers: usize,
    pub heads: usize,
    pub key_value_heads: usize,
    pub max_positions: usize,
    pub rope_theta: f32,
    pub epsilon: f32,
    pub end_token: i32,
}

impl Config {
    /// SmolLM2-135M.
    pub const SMOLLM2: Self = Self {
        vocabulary: 49152,
        width: 576,
        inner_width: 1536,
        layers: 30,
        heads: 9,
        key_value_heads: 3,
        max_positions: 8192,
        rope_theta: 1e5,
        epsilon: 1e-5,
        end_token: 2,
    };

    /// Reads a `config.json`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let json: serde_json::Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
        let number = |key: &str| json[key].as_f64().ok_or(format!("{key} is not a number"));
        let size = |key: &str| match json[key].as_u64() {
            Some(size @ 1..=0xff_ffff) => Ok(size as usize),
            _ => Err(format!("{key} is not a size")),
        };
        let config = Self {
            vocabulary: size("vocab_size")?,
            width: size("hidden_size")?,
            inner_width: size("intermediate_size")?,
            layers: size("num_hidden_layers")?,
            heads: size("num_attention_heads")?,
            key_value_heads: size("num_key_value_heads")?,
            max_positions: size("max_position_embeddings")?,
            rope_theta: number("rope_theta")? as f32,
            epsilon: number("rms_norm_eps")? as f32,
            end_token: number("eos_token_id")? as i32,
        };
        let plain = json["model_type"] == "llama"
            && json["tie_word_embeddings"] == true
            && json["rope_scaling"].is_null()
            && json["attention_bias"] != true
            && json["mlp_bias"] != true
            && config.width.is_multiple_of(2 * config.heads)
            && config.heads.is_multiple_of(config.key_value_heads);
        plain.then_some(config).ok_or("not a Llama with tied embeddings, no biases and plain RoPE".into())
    }

    pub(crate) fn head_width(&self) -> usize {
        self.width / self.heads
    }
}

/// Matrices are views of shape `[inputs, outputs]`.
pub(crate) struct Layer<'c> {
    pub attention_norm: Tensor<'c, f32>,
    /// The keys, values and queries of all heads, in that order.
    pub heads: Tensor<'c>,
    pub output: Tensor<'c>,
    pub feed_norm: Tensor<'c, f32>,
    pub gate: Tensor<'c>,
    pub up: Tensor<'c>,
    pub down: Tensor<'c>,
}

/// Constant weights.
pub struct Model<'c> {
    pub(crate) config: Config,
    /// `[vocabulary, width]`; it also makes the logits.
    pub(crate) embedding: Tensor<'c>,
    pub(crate) layers: Vec<Layer<'c>>,
    pub(crate) norm: Tensor<'c, f32>,
}

impl<'c> Model<'c> {
    /// Gets each weight from `load`, by its name and shape, and keeps the matrices as `dtype`.
    pub fn new(
        config: Config,
        dtype: DType,
        load: &dyn Fn(&str, &[usize]) -> Result<Tensor<'c>>,
    ) -> Result<Self> {
        let Config { width, inner_width, .. } = config;
        let key_width = config.key_value_heads * config.head_width();
        let kept = |x: Tensor<'c>| if x.dtype() == dtype { x } else { x.cast_dyn(dtype)? }.freeze();
        let layer = |index: usize| {
            let load =
                |name: &str, shape: &[usize]| load(&format!("model.layers.{index}.{name}.weight"), shape);
            let matrix = |name: &str, shape: &[usize]| kept(load(name, shape)?)?.transpose(0, 1);
            let keys = load("self_attn.k_proj", &[key_width, width])?;
            let values = load("self_attn.v_proj", &[key_width, width])?;
            let queries = load("self_attn.q_proj", &[width, width])?;
            Ok(Layer {
                attention_norm: load("input_layernorm", &[width])?.cast()?.freeze()?,
                heads: kept(keys.context().concatenate(&[&keys, &values, &queries], 0)?)?.transpose(0, 1)?,
                output: matrix("self_attn.o_proj", &[width, width])?,
                feed_norm: load("post_attention_layernorm", &[width])?.cast()?.freeze()?,
                gate: matrix("mlp.gate_proj", &[inner_width, width])?,
                up: matrix("mlp.up_proj", &[inner_width, width])?,
                down: matrix("mlp.down_proj", &[width, inner_width])?,
            })
        };
        Ok(Self {
            config,
            embedding: kept(load("model.embed_tokens.weight", &[config.vocabulary, width])?)?,
            layers: (0..config.layers).map(layer).collect::<Result<_>>()?,
            norm: load("model.norm.weight", &[width])?.cast()?.freeze()?,
        })
    }

    /// Random weights of the right shapes, for timing.
    pub fn random(cx: &'c Context, config: Config, dtype: DType) -> Result<Self> {
        let seed = Cell::new(0);
        Self::new(config, dtype, &|_, shape| {
            let range = if shape.len() == 1 { 0.5..1.5 } else { -0.05..0.05 };
            Ok(cx.uniform::<bf16>(shape, range, seed.replace(seed.get() + 1))?.into_dyn())
        })
    }

    /// The bytes of the matrices, each of which a decoded token reads once.
    pub fn matrix_bytes(&self) -> usize {
        let matrices =
            self.layers.iter().flat_map(|own| [&own.heads, &own.output, &own.gate, &own.up, &own.down]);
        matrices.chain([&self.embedding]).map(Tensor::size_bytes).sum()
    }
}
