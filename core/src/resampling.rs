//! Resampling: its options, and the numbers that they come to on one axis, which every backend shares.

use crate::Lane;
use crate::memory::IfHosted;
use crate::yuv::Yuv;

/// How a resampling makes a value from the pixels around a position.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Filter {
    /// A blend of the two nearest on each axis.
    #[default]
    Linear,
    /// Keys' cubic, over the four nearest on each axis.
    Cubic,
    /// The nearest pixel, and the lower one at a tie: ONNX's `round_prefer_floor`.
    NearestHalfDown,
    /// The nearest pixel, and the upper one at a tie: ONNX's `round_prefer_ceil`.
    NearestHalfUp,
    /// The pixel at or below the position.
    Floor,
    /// The pixel at or above it.
    Ceil,
}

/// Where output `i` lies on an axis of `in` pixels that is resampled to `out`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Coordinates {
    /// `(i + 0.5) / scale - 0.5`.
    #[default]
    HalfPixel,
    /// That plus `(in - out / scale) / 2`, which keeps the centre in place.
    HalfPixelSymmetric,
    /// As `HalfPixel`, but 0 if `out` is 1.
    PytorchHalfPixel,
    /// `i (in - 1) / (out - 1)`, or 0 if `out` is 1.
    AlignCorners,
    /// `i / scale`.
    Asymmetric,
    /// `(i + 0.5) / scale`.
    TfHalfPixelForNearest,
    /// Evenly from the region's start to its end, or at its middle if `out` is 1.
    CropAndResize,
}

/// How a resampling samples. Start from `default()` and set fields; each pair is `[vertical, horizontal]`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ResampleOptions {
    /// How a value is made.
    pub filter: Filter,
    /// Where each output lies.
    pub coordinates: Coordinates,
    /// The output's size over the input's, as a model states it; 0 means the quotient of the sizes.
    pub scale: [f32; 2],
    /// Whether a linear or cubic filter widens by `1 / scale` on an axis that shrinks.
    pub antialias: bool,
    /// Whether taps outside the image are left out, rather than reading its edge.
    pub exclude_outside: bool,
    /// The cubic's slope at a distance of 1; 0 means -0.75.
    pub cubic_coefficient: f32,
    /// For `CropAndResize`: top, left, bottom and right, where 0 is the first pixel and 1 the last.
    pub region: [f32; 4],
    /// For `CropAndResize`: the result at a position outside the image.
    pub outside: f32,
}

/// The kernels of a resampling. `resize.cl` has their numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// One pixel, at `floor(i * in / out)` in exact integers.
    Quotient,
    /// One pixel, by [`Resampling::threshold`].
    Nearest,
    /// Two pixels on each axis.
    Bilinear,
    /// Any number of pixels, whose weights are divided by their sum.
    Filtered,
}

impl Method {
    /// Whether the result is an f32 that is computed, rather than an element.
    #[inline]
    pub fn blends(self) -> bool {
        matches!(self, Self::Bilinear | Self::Filtered)
    }
}

/// What an [`OpKind::Resize`](crate::command::OpKind::Resize) computes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Resampling {
    /// The kernel that the options need.
    pub method: Method,
    /// They are checked, `cubic_coefficient` is not 0, and the result's type holds `outside`.
    pub options: ResampleOptions,
    /// Set if the input is a frame's planes. The method is then not `Filtered`, and it does not crop.
    pub yuv: IfHosted<Yuv>,
    /// Set if the resampled image is only a part of the destination.
    pub margins: IfHosted<Margins>,
}

/// A constant pad of the height and the width that a recording has folded into a resize.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Margins {
    /// The rows above and below the image, and the columns to its left and right.
    pub sides: [[usize; 2]; 2],
    /// The result there, in its lane.
    pub bits: u32,
    /// Whether that is the value to store instead, so that the epilogue runs only on the image.
    pub is_stored: bool,
}

/// One axis. Output `i` lies at `(i + shift) * gain * factor / divisor + offset`, with each step rounded to f32.
///
/// Where a position picks a pixel or decides what is outside, the steps are ONNX Runtime's and the division
/// is exact, so ties fall the same way. Elsewhere only `gain` scales, which is PyTorch's way and quicker.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the formula above explains them")]
pub struct Sampler {
    pub shift: f32,
    pub gain: f32,
    pub factor: f32,
    pub divisor: f32,
    pub offset: f32,
    /// What distances are multiplied by before the filter takes them; below 1 when antialiasing.
    pub narrowing: f32,
}

impl Sampler {
    /// Where an output lies in the input.
    #[inline]
    pub fn position(&self, output: usize) -> f32 {
        (output as f32 + self.shift) * self.gain * self.factor / self.divisor + self.offset
    }
}

impl Resampling {
    /// A position this close to half way between two pixels is a tie, as in ONNX Runtime.
    const TIE: f32 = 1e-6;

    /// As an op issues it, with nothing fused.
    #[inline]
    pub fn new(method: Method, options: ResampleOptions) -> Self {
        Self { method, options, yuv: IfHosted::default(), margins: IfHosted::default() }
    }

    /// Whether positions outside the image give [`outside_bits`](Self::outside_bits).
    #[inline]
    pub fn crops(&self) -> bool {
        self.options.coordinates == Coordinates::CropAndResize
    }

    /// Whether a [`Sampler`]'s `factor` and `divisor` may be other than 1.
    #[inline]
    pub fn divides(&self) -> bool {
        self.method == Method::Nearest || self.crops()
    }

    /// The fraction of a position above which [`Method::Nearest`] takes the next pixel.
    pub fn threshold(&self) -> f32 {
        // In the order of the filters.
        static THRESHOLDS: [f32; 6] = [1.0, 1.0, 0.5 + Resampling::TIE, 0.5 - Resampling::TIE, 1.0, 0.0];
        THRESHOLDS[self.options.filter as usize]
    }

    /// A bilinear resize between these sizes as a nearest one, if each result lies on a pixel. That is so when sizes
    /// stay, or shrink by an odd factor. It gives the same values if they are finite.
    pub(crate) fn as_nearest(&self, inputs: [usize; 2], outputs: [usize; 2]) -> Option<Self> {
        let options = ResampleOptions { filter: Filter::NearestHalfDown, ..self.options };
        let nearest = Self { method: Method::Nearest, options, ..*self };
        let picks_the_same = |axis: usize| {
            let samplers =
                [self, &nearest].map(|resampling| resampling.sampler(axis, inputs[axis], outputs[axis]));
            (0..outputs[axis]).all(|output| {
                let [blended, picked] = samplers.map(|sampler| sampler.position(output));
                blended == libm::rintf(blended) && (picked - blended).abs() < 0.25
            })
        };
        (self.method == Method::Bilinear && (0..2).all(picks_the_same)).then_some(nearest)
    }

    /// The result outside the image, for an input in `lane`.
    pub fn outside_bits(&self, lane: Option<Lane>) -> u32 {
        match lane.filter(|_| !self.method.blends()) {
            Some(Lane::Signed) => self.options.outside as i32 as u32,
            Some(Lane::Unsigned) => self.options.outside as u32,
            _ => self.options.outside.to_bits(),
        }
    }

    /// How far the filter reaches to each side, and the most pixels that lie within that.
    pub fn support(&self, sampler: &Sampler) -> (f32, usize) {
        let reach = if self.options.filter == Filter::Cubic { 2.0 } else { 1.0 } / sampler.narrowing;
        (reach, libm::ceilf(2.0 * reach) as usize)
    }

    /// The height (0) or the width (1), of these sizes in the input and in the result.
    pub fn sampler(&self, axis: usize, inputs: usize, outputs: usize) -> Sampler {
        let (options, axis) = (&self.options, axis & 1);
        let (from, to, stated) = (inputs as f32, outputs as f32, options.scale[axis]);
        let (scale, ratio) = if stated == 0.0 { (to / from, from / to) } else { (stated, 1.0 / stated) };
        let narrowing = if options.antialias { scale.min(1.0) } else { 1.0 };
        let (gain, divisor) = if self.divides() { (1.0, scale) } else { (ratio, 1.0) };
        let scaled = Sampler { shift: 0.5, gain, factor: 1.0, divisor, offset: -0.5, narrowing };
        let fixed = |offset| Sampler { gain: 0.0, offset, ..scaled };
        let (last, start, end) = (from - 1.0, options.region[axis], options.region[axis + 2]);
        let spread =
            |gain, offset| Sampler { shift: 0.0, gain, factor: last, divisor: to - 1.0, offset, narrowing };
        match options.coordinates {
            Coordinates::PytorchHalfPixel | Coordinates::AlignCorners if outputs == 1 => fixed(0.0),
            Coordinates::CropAndResize if outputs == 1 => fixed(0.5 * (start + end) * last),
            Coordinates::HalfPixelSymmetric if stated != 0.0 => {
                Sampler { offset: from / 2.0 * (1.0 - to / (scale * from)) - 0.5, ..scaled }
            }
            Coordinates::HalfPixel | Coordinates::HalfPixelSymmetric | Coordinates::PytorchHalfPixel => {
                scaled
            }
            Coordinates::AlignCorners if self.divides() => spread(1.0, 0.0),
            Coordinates::AlignCorners => {
                Sampler { shift: 0.0, gain: last / (to - 1.0), offset: 0.0, ..scaled }
            }
            Coordinates::Asymmetric => Sampler { shift: 0.0, offset: 0.0, ..scaled },
            Coordinates::TfHalfPixelForNearest => Sampler { offset: 0.0, ..scaled },
            Coordinates::CropAndResize => spread(end - start, start * last),
        }
    }
}
