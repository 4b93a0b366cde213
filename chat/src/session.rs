//! One reply: the key-value cache, the forward pass, and the recordings that decode.
//!
//! The token and the position are tensors on the device, which each replay advances, so only the
//! token ever comes back. A layer is 9 launches, or 7 where the products take over its norms.

use crate::model::{Config, Layer, Model};
use libtensor::{AttentionOptions, Context, INFER, Recording, Result, Tensor};

/// The most tokens of a prompt that go through the model at once.
const BATCH: usize = 128;
/// The fewest positions that a recording attends to. Each further one covers twice as many.
const SHORTEST_SPAN: usize = 64;

/// How the next token is chosen.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sampling {
    /// 0 takes the likeliest token.
    pub temperature: f32,
    pub seed: u32,
}

/// A prompt and its continuation.
pub struct Session<'m, 'c> {
    state: State<'m, 'c>,
    /// Recordings of one step, by the positions that they attend to.
    steps: Vec<(usize, Recording<'c>)>,
    /// How many tokens have gone through the model, and how many may.
    len: usize,
    capacity: usize,
    /// Whether the token that follows the prompt is still to be returned.
    fresh: bool,
}

struct State<'m, 'c> {
    cx: &'c Context,
    model: &'m Model<'c>,
    sampling: Sampling,
    /// For each layer, rows of one head's two halves: `span` rows for each head of keys and of
    /// values, then `BATCH` for each head of queries. So one scatter rotates and stores them all.
    caches: Vec<Tensor<'c, f32>>,
    span: usize,
    /// For each head, its first row, and 1 if its rows follow the position (0 for queries).
    first_rows: Tensor<'c, i32>,
    follows: Tensor<'c, i32>,
    /// `[heads, 2, half]`: RoPE's angle for each position; negated in the first half, and 0 for values.
    frequencies: Tensor<'c, f32>,
    position: Tensor<'c, i32>,
    token: Tensor<'c, i32>,
    logits: Tensor<'c, f32>,
}

/// What all layers need to know of the positions in one pass.
struct Places<'c> {
    rows: Tensor<'c, i32>,
    cos: Tensor<'c, f32>,
    sin: Tensor<'c, f32>,
    /// How many positions are attended to.
    span: usize,
    /// For a lone token, which of those it may see. Several tokens are the last of the span.
    mask: Option<Tensor<'c>>,
}

impl<'m, 'c> Session<'m, 'c> {
    /// Runs the prompt, which is not empty, and records the steps for a reply of up to `reply_len` tokens.
    pub fn new(model: &'m Model<'c>, prompt: &[i32], reply_len: usize, sampling: Sampling) -> Result<Self> {
        let capacity = prompt.len() + reply_len.saturating_sub(1);
        let span_for = |len: usize| len.next_power_of_two().max(SHORTEST_SPAN);
        let state = State::new(model, span_for(capacity), sampling)?;
        let mut len = 0;
        for batch in prompt.chunks(BATCH) {
            len += batch.len();
            state.advance(&state.cx.from_slice(&[batch.len()], batch)?, len)?;
        }
        let spans = std::iter::successors(Some(span_for(len + 1)), |span| Some(span * 2));
        let steps = spans
            .take_while(|&span| span <= state.span)
            .map(|span| Ok((span, state.cx.record(|| state.advance(&state.token, span))?.0)))
            .collect::<Result<_>>()?;
        Ok(Self { state, steps, len, capacity, fresh: reply_len > 0 })
    }

    /// `[1, vocabulary]`: the scores from which the latest token was chosen.
    pub fn logits(&self) -> &Tensor<'c, f32> {
        &self.state.logits
    }

    /// The recordings of one step, from the shortest span of attention up.
    pub fn recordings(&self) -> impl Iterator<Item = &Recording<'c>> {
        self.steps.iter().map(|(_, step)| step)
    }
}

/// The reply's tokens, past any end token.
impl Iterator for Session<'_, '_> {
    type Item = Result<i32>;

    fn next(&mut self) -> Option<Result<i32>> {
        if std::mem::take(&mut self.fresh) {
            return Some(self.state.token.item());
        }
        let (_, step) = self.steps.iter().find(|(span, _)| self.len < self.capacity.min(*span))?;
        self.len += 1;
        Some(step.replay().and_then(|()| self.state.token.item()))
    }
}

impl<'m, 'c> State<'m, 'c> {
    fn new(model: &'m Model<'c>, span: usize, sampling: Sampling) -> Result<Self> {
        let (cx, config) = (model.embedding.context(), &model.config);
        let (half, kept) = (config.head_width() / 2, 2 * config.key_value_heads);
        let heads = kept + config.heads;
        let first_row = |head: usize| head.min(kept) * span + head.saturating_sub(kept) * BATCH;
        let by_head = |f: &dyn Fn(usize) -> usize| {
            cx.from_slice(&[heads], &Vec::from_iter((0..heads).map(|head| f(head) as i32)))?.freeze()
        };
        let frequencies = cx.empty::<f32>(&[heads, 2, half])?;
        frequencies.map_overwrite(|mut all| {
            for (head, at) in (0..heads).flat_map(|head| (0..half).map(move |at| (head, at))) {
                let turns = f32::from(!(kept / 2..kept).contains(&head));
                let frequency = turns / config.rope_theta.powf(at as f32 / half as f32);
                (all[[head, 0, at]], all[[head, 1, at]]) = (-frequency, frequency);
            }
        })?;
        Ok(Self {
            cx,
            model,
            sampling,
            caches: (0..config.layers)
                .map(|_| cx.zeros(&[first_row(heads), 2, half]))
                .collect::<Result<_>>()?,
            span,
            first_rows: by_head(&first_row)?,
            follows: by_head(&|head| (head < kept).into())?,
            frequencies: frequencies.freeze()?,
            position: cx.zeros(&[1])?,
            token: cx.empty(&[1])?,
            logits: cx.empty(&[1, config.vocabulary])?,
        })
    }

    /// Takes `tokens` into the caches, attending to the first `span` positions, and chooses the next.
    fn advance(&self, tokens: &Tensor<'c, i32>, span: usize) -> Result<()> {
        let Model { config, embedding, layers, norm } = self.model;
        let places = self.places(tokens.len(), span)?;
        let mut x = embedding.gather(tokens, 0)?.cast::<f32>()?;
        for (layer, cache) in layers.iter().zip(&self.caches) {
            x = self.attend(layer, cache, &x, &places)?.matmul(&layer.output)?.add(&x)?;
            let normed = x.rms_norm(Some(&layer.feed_norm), config.epsilon)?;
            let gate = normed.matmul(&layer.gate)?.silu()?;
            x = normed.matmul(&layer.up)?.mul(&gate)?.matmul(&layer.down)?.add(&x)?;
        }
        let last = x.at(-1..)?.rms_norm(Some(norm), config.epsilon)?;
        self.logits.assign().matmul(&last, &embedding.transpose(0, 1)?)?;
        self.choose()?;
        self.position.assign().add(&self.position, tokens.len() as i64)
    }

    fn places(&self, count: usize, span: usize) -> Result<Places<'c>> {
        let cx = self.cx;
        // A result with one reader takes no launch of its own, so each gets its own positions and angles.
        let positions = || cx.arange(count, &self.position, 1)?.reshape(&[count, 1]);
        let angles = || {
            let angles = positions()?.cast::<f32>()?.reshape(&[count, 1, 1, 1])?.mul(&self.frequencies)?;
            angles.reshape(&[INFER, 2, self.model.config.head_width() / 2])
        };
        let starts = self.follows.mul(&self.position)?.add(&self.first_rows)?;
        Ok(Places {
            rows: cx.arange::<i32>(count, 0, 1)?.reshape(&[count, 1])?.add(&starts)?.reshape(&[INFER])?,
            cos: angles()?.cos()?,
            sin: angles()?.sin()?,
            span,
            mask: (count == 1)
                .then(|| cx.arange(span, 0, 1)?.less_equal(&positions()?))
                .transpose()?
                .map(Tensor::into_dyn),
        })
    }

    /// Grouped-query attention, from `[tokens, width]` to the same, before the output's matrix.
    fn attend(
        &self,
        layer: &Layer<'c>,
        cache: &Tensor<'c, f32>,
        x: &Tensor<'c, f32>,
        places: &Places<'c>,
    ) -> Result<Tensor<'c, f32>> {
        let config @ Config { key_value_heads: groups, heads, .. } = self.model.config;
        let (size, count, span) = (config.head_width(), x.shape()[0], places.span);

        let normed = x.rms_norm(Some(&layer.attention_norm), config.epsilon)?;
        let new = normed.matmul(&layer.heads)?.reshape(&[INFER, 2, size / 2])?;
        let rotated = new.mul(&places.cos)?.add(&new.flip(1)?.mul(&places.sin)?)?;
        cache.scatter(&places.rows, &rotated, 0)?;

        let kept_rows = 2 * groups * self.span;
        let kept = cache.at(..kept_rows)?.reshape(&[2, groups, self.span, size])?;
        let (keys, values) = (kept.at((0, .., ..span))?, kept.at((1, .., ..span))?);
        let queries = cache.at(kept_rows..)?.reshape(&[heads, BATCH, size])?.at((.., ..count))?;

        let (mixed, mut options) = (self.cx.empty(&[count, heads, size])?, AttentionOptions::default());
        options.causal = true;
        mixed.transpose(0, 1)?.assign().attention(
            &queries,
            &keys,
            &values,
            places.mask.as_ref(),
            &options,
        )?;
        mixed.reshape(x.shape())
    }

    /// Samples by Gumbel's trick: with that noise on the logits, the greatest follows their softmax.
    fn choose(&self) -> Result<()> {
        let Sampling { temperature, seed } = self.sampling;
        if temperature == 0.0 {
            return self.token.assign().argmax(&self.logits, &[1], false);
        }
        let seed = self.position.cast::<u32>()?.mul(0x9e37_79b1u32)?.add(seed)?;
        let noise = self.cx.uniform::<f32>(self.logits.shape(), 1e-20..1.0, &seed)?.log()?.neg()?.log()?;
        self.token.assign().argmax(&self.logits.div(temperature)?.sub(&noise)?, &[1], false)
    }
}
