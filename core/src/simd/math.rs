//! Transcendental functions without branches, each within a few units in the last place.
//!
//! The polynomials are Taylor series or least-squares fits at Chebyshev nodes, highest power first.

use super::{Vector, unrolled};
use core::f32::consts::{FRAC_2_PI, FRAC_2_SQRT_PI, FRAC_PI_2, FRAC_PI_4, LOG2_E, PI, SQRT_2};

/// Adding this rounds a small float to an integer, and leaves that in the low bits.
const ROUNDER: f32 = 12_582_912.0;
/// ln 2 in two parts; the first has so few bits that its multiples are exact.
const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];

#[inline(always)]
fn polynomial<V: Vector, const N: usize>(x: V, coefficients: [f32; N]) -> V {
    let mut sum = V::splat(coefficients[0]);
    unrolled!(i < N - 1 => sum = sum.fma(x, V::splat(coefficients[i + 1])));
    sum
}

/// `magnitude`, which is not negative, with the sign of `x`.
#[inline(always)]
fn with_sign<V: Vector>(magnitude: V, x: V) -> V {
    magnitude.xor(x.and(V::splat(-0.0)))
}

/// The nearest integer, with halves away from zero. Adding a half itself would round up what is just below one.
#[inline(always)]
pub fn round_half_away<V: Vector>(x: V) -> V {
    with_sign((x.abs() + V::splat(0.5f32.next_down())).round_down(), x)
}

/// `(m, n)` with `exp(x) = m * 2^n`, for `|x| < 128`.
#[inline(always)]
fn split_exp<V: Vector>(x: V) -> (V, V) {
    let n = x.fma(V::splat(LOG2_E), V::splat(ROUNDER)) - V::splat(ROUNDER);
    let r = n.fma(V::splat(-LN_2[1]), n.fma(V::splat(-LN_2[0]), x));
    (polynomial(r, [0.001_394_645_5, 0.008_369_157, 0.041_666_26, 0.166_665_17, 0.5, 1.0, 1.0]), n)
}

/// `2^n` for a whole `n` from -126 to 127.
#[inline(always)]
fn power_of_two<V: Vector>(n: V) -> V {
    (n + V::splat(ROUNDER + 127.0)).bits_to_exponent()
}

#[inline(always)]
pub(crate) fn exp<V: Vector>(x: V) -> V {
    // Lanes that underflow compute exp(0), since some processors are slow to underflow.
    let underflows = x.is_less(V::splat(-104.0));
    let (m, n) = split_exp(V::select(underflows, V::zero(), V::splat(89.0).min(x)));
    // Scaling in two steps reaches the subnormals and infinity.
    let half = n.fma(V::splat(0.5), V::splat(ROUNDER)) - V::splat(ROUNDER);
    V::select(underflows, V::zero(), m * power_of_two(half) * power_of_two(n - half))
}

/// A quicker `exp` for `x <= 88`, which gives 0 where the result would be subnormal.
#[inline(always)]
pub(crate) fn exp_normal<V: Vector>(x: V) -> V {
    let (m, n) = split_exp(x);
    V::select(x.is_less(V::splat(-87.3)), V::zero(), m * power_of_two(n))
}

#[inline(always)]
pub(crate) fn log<V: Vector>(x: V) -> V {
    let (one, scale) = (V::splat(1.0), V::splat(8_388_608.0));
    let subnormal = x.is_less(V::splat(f32::MIN_POSITIVE));
    let normal = V::select(subnormal, x * scale, x);
    let n = normal.exponent_to_bits().int_to_float() - V::select(subnormal, V::splat(150.0), V::splat(127.0));
    let m = normal.and(V::splat_bits(0x007f_ffff)).xor(one);
    let high = V::splat(SQRT_2).is_less(m);
    let (m, n) = (V::select(high, m * V::splat(0.5), m), V::select(high, n + one, n));
    // log(m) = 2 atanh(s).
    let s = (m - one) / (m + one);
    let series = polynomial(s * s, [2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0, 2.0]);
    let finite = n.fma(V::splat(LN_2[0]), s.fma(series, n * V::splat(LN_2[1])));
    let positive = V::select(x.is_less(V::splat(f32::INFINITY)), finite, x);
    let other = V::select(x.is_equal(V::zero()), V::splat(f32::NEG_INFINITY), V::splat(f32::NAN));
    V::select(V::zero().is_less(x), positive, other)
}

#[inline(always)]
pub(crate) fn expm1<V: Vector>(x: V) -> V {
    const TAYLOR: [f32; 8] =
        [1.0 / 40320.0, 1.0 / 5040.0, 1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0];
    V::select(x.abs().is_less(V::splat(0.5)), x * polynomial(x, TAYLOR), exp(x) - V::splat(1.0))
}

#[inline(always)]
pub(crate) fn log1p<V: Vector>(x: V) -> V {
    let sum = x + V::splat(1.0);
    // What the rounded sum kept of x. The quotient makes up for the rest.
    let kept = sum - V::splat(1.0);
    let correction = V::select(kept.is_equal(x), V::splat(1.0), x / kept);
    V::select(kept.is_equal(V::zero()), x, log(sum) * correction)
}

/// `x^y` for an `x` that is not negative, in f64 and without branches, so that exact powers come out exactly.
#[inline(always)]
fn positive_power(x: f32, y: f32) -> f32 {
    const WIDE_ROUNDER: f64 = (3u64 << 51) as f64;
    const ROOT_OF_HALF: u64 = core::f64::consts::FRAC_1_SQRT_2.to_bits();
    const ONE: u64 = 1f64.to_bits();
    #[inline(always)]
    fn series<const N: usize>(x: f64, divisors: [f64; N]) -> f64 {
        let mut sum = 1.0 / divisors[0];
        for i in 1..N {
            sum = sum * x + 1.0 / divisors[i];
        }
        sum
    }
    // x = m 2^n, with m within a factor of the root of 2 from 1.
    let bits = f64::from(x).to_bits().wrapping_add(ONE - ROOT_OF_HALF);
    let m = f64::from_bits((bits & !(!0 << 52)) + ROOT_OF_HALF);
    let n = f64::from_bits(WIDE_ROUNDER.to_bits() + (bits >> 52)) - (WIDE_ROUNDER + 1023.0);
    let s = (m - 1.0) / (m + 1.0);
    let log2 =
        n + s * (2.0 * core::f64::consts::LOG2_E) * series(s * s, [13.0, 11.0, 9.0, 7.0, 5.0, 3.0, 1.0]);
    let exponent = log2 * f64::from(y);
    let exponent = if exponent < 200.0 { exponent } else { 200.0 };
    let exponent = if exponent > -200.0 { exponent } else { -200.0 };
    let whole = exponent + WIDE_ROUNDER;
    let rest = (exponent - (whole - WIDE_ROUNDER)) * core::f64::consts::LN_2;
    let near = series(rest, [362_880.0, 40320.0, 5040.0, 720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0]);
    f64::from_bits(near.to_bits().wrapping_add(whole.to_bits() << 52)) as f32
}

#[inline(always)]
pub(crate) fn pow<V: Vector>(x: V, y: V) -> V {
    if V::LANES == 1 {
        return x.each_with(y, libm::powf);
    }
    let (zero, one, infinity, size) = (V::zero(), V::splat(1.0), V::splat(f32::INFINITY), x.abs());
    #[allow(clippy::redundant_closure, reason = "a function's own shim is not always inlined")]
    let mut power = size.each_with(
        y,
        #[inline(always)]
        |x, y| positive_power(x, y),
    );
    let (is_negative, half) = (y.is_less(zero), y * V::splat(0.5));
    power = V::select(size.is_equal(zero), V::select(is_negative, infinity, zero), power);
    power = V::select(size.is_equal(infinity), V::select(is_negative, zero, infinity), power);
    power = V::select(size.is_equal(one), one, power);
    // A finite negative base takes only whole exponents, and odd ones keep its sign.
    let whole = V::select(half.round_down().is_equal(half), power, with_sign(power, x));
    let refused = V::select(size.is_less(infinity), V::splat(f32::NAN), power);
    power = V::select(y.round_down().is_equal(y), whole, V::select(x.is_less(zero), refused, power));
    power = V::select(x.is_equal(x), V::select(y.is_equal(y), power, y), x);
    V::select(x.is_equal(one), one, V::select(y.is_equal(zero), one, power))
}

#[inline(always)]
pub(crate) fn sign<V: Vector>(x: V) -> V {
    V::select(V::zero().is_less(x.abs()), with_sign(V::splat(1.0), x), x)
}

#[inline(always)]
pub(crate) fn tanh<V: Vector>(x: V) -> V {
    let (one, size) = (V::splat(1.0), V::splat(10.0).min(x.abs()));
    let near = polynomial(
        size * size,
        [-0.005_704_044, 0.020_637_862, -0.053_739_157, 0.133_314_31, -0.333_332_8, 1.0],
    );
    let (m, n) = split_exp(size + size);
    let far = one - V::splat(2.0) / m.fma(power_of_two(n), one);
    with_sign(V::select(size.is_less(V::splat(0.625)), size * near, far), x)
}

#[inline(always)]
pub(crate) fn erf<V: Vector>(x: V) -> V {
    const NEAR: [f32; 7] = [
        7.882_497e-5,
        -8.018_855e-4,
        0.005_189_312,
        -0.026_854_329,
        0.112_835_97,
        -0.376_126_26,
        FRAC_2_SQRT_PI,
    ];
    // log(erfc(1 + t)).
    const FAR: [f32; 7] = [
        1.532_782_8e-4,
        -0.001_708_572_6,
        0.009_741_133,
        -0.041_419_223,
        -0.843_136_7,
        -2.638_965_4,
        -1.849_605_6,
    ];
    let (one, size) = (V::splat(1.0), V::splat(4.0).min(x.abs()));
    let (m, n) = split_exp(polynomial(size - one, FAR));
    let far = one - m * power_of_two(n);
    with_sign(V::select(size.is_less(one), size * polynomial(size * size, NEAR), far), x)
}

/// `(n, r)` with `x = n * pi / 2 + r` less whole turns, for `|x| >= 1`, by Payne and Hanek's method. It takes integers
/// alone, since libm's takes f64 and a kilobyte of firmware's stack.
#[inline(never)]
fn quarter_turns(x: f32) -> (f32, f32) {
    /// With 32 bits before the point.
    static TWO_OVER_PI: [u32; 8] =
        [0, 0xa2f9_836e, 0x4e44_1529, 0xfc27_57d1, 0xf534_ddc0, 0xdb62_9599, 0x3c43_9041, 0xfe51_63ab];
    /// With 30 bits after it.
    const HALF_PI: i64 = 0x6487_ed51;
    // The product of the bits before this one is whole turns.
    let first = (x.to_bits() >> 23 & 0xff).saturating_sub(120) as usize;
    let significand = u64::from(x.to_bits() & 0x7f_ffff | 1 << 23);
    let product = |k: usize| {
        let word = |k: usize| TWO_OVER_PI[(first / 32 + k) % 8];
        significand * u64::from(word(k) << (first % 32) | word(k + 1) >> 1 >> (31 - first % 32))
    };
    // In quarter turns, with 62 bits after the point.
    let angle = (product(0) << 32).wrapping_add(product(1)).wrapping_add(product(2) >> 32);
    let (n, rest) = ((angle.wrapping_add(1 << 61) >> 62) as u32, (angle << 2) as i64);
    let radians = (rest >> 32) * HALF_PI + (((rest & 0xffff_ffff) * HALF_PI) >> 32);
    let sign = if x.is_finite() { 1f32.copysign(x) } else { f32::NAN };
    (sign * n as f32, sign * radians as f32 / (1u64 << 62) as f32)
}

/// The sine, or with `COSINE` the cosine.
#[inline(always)]
pub(crate) fn sine<V: Vector, const COSINE: bool>(x: V) -> V {
    // The bits of pi / 2 in four parts; the first three have exact multiples up to 2^13.
    static HALF_PI: [u32; 4] = [0x3fc9_0000, 0x39fd_a000, 0x33a2_2000, 0x2c34_611a];
    let (zero, one) = (V::zero(), V::splat(1.0));
    let mut n = x.fma(V::splat(FRAC_2_PI), V::splat(ROUNDER)) - V::splat(ROUNDER);
    let mut r = x;
    for &part in &HALF_PI {
        r = n.fma(V::splat(-f32::from_bits(part)), r);
    }
    let is_near = x.abs().is_less(V::splat(8192.0));
    if V::select(is_near, zero, one).sum_lanes() != 0.0 {
        n = V::select(is_near, n, x.each(|x| quarter_turns(x).0));
        r = V::select(is_near, r, x.each(|x| quarter_turns(x).1));
    }
    let sin = r * polynomial(r * r, [1.0 / 362_880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0, 1.0]);
    let cos = polynomial(r * r, [1.0 / 40320.0, -1.0 / 720.0, 1.0 / 24.0, -0.5, 1.0]);
    let n = if COSINE { n + one } else { n };
    // From -2 to 2.
    let quadrant = n - V::splat(4.0) * (n.fma(V::splat(0.25), V::splat(ROUNDER)) - V::splat(ROUNDER));
    let even = V::select(quadrant.is_equal(zero), sin, sin.negated());
    V::select(quadrant.abs().is_equal(one), cos * quadrant, even)
}

#[inline(always)]
pub(crate) fn tan<V: Vector>(x: V) -> V {
    sine::<V, false>(x) / sine::<V, true>(x)
}

#[inline(always)]
pub(crate) fn atan2<V: Vector>(y: V, x: V) -> V {
    const TAYLOR: [f32; 9] =
        [1.0 / 17.0, -1.0 / 15.0, 1.0 / 13.0, -1.0 / 11.0, 1.0 / 9.0, -1.0 / 7.0, 0.2, -1.0 / 3.0, 1.0];
    let (zero, one, rise, run) = (V::zero(), V::splat(1.0), y.abs(), x.abs());
    let steep = run.is_less(rise);
    let slope = V::select(steep, run, rise) / V::select(steep, rise, run);
    // Two zeros, or two infinities, have no quotient.
    let slope = V::select(rise.is_equal(run), V::select(rise.is_equal(zero), zero, one), slope);
    // Above the tangent of pi / 8, the angle is measured from the diagonal.
    let diagonal = V::splat(SQRT_2 - 1.0).is_less(slope);
    let t = V::select(diagonal, (slope - one) / (slope + one), slope);
    let angle = t.fma(polynomial(t * t, TAYLOR), V::select(diagonal, V::splat(FRAC_PI_4), zero));
    let angle = V::select(steep, V::splat(FRAC_PI_2) - angle, angle);
    with_sign(V::select(with_sign(one, x).is_less(zero), V::splat(PI) - angle, angle), y)
}

/// `sqrt(1 - x^2)`, without cancellation.
#[inline(always)]
fn other_leg<V: Vector>(x: V) -> V {
    ((V::splat(1.0) - x) * (V::splat(1.0) + x)).sqrt()
}

#[inline(always)]
pub(crate) fn asin<V: Vector>(x: V) -> V {
    atan2(x, other_leg(x))
}

#[inline(always)]
pub(crate) fn acos<V: Vector>(x: V) -> V {
    atan2(other_leg(x), x)
}

/// `log1p(near)`; or `log(2 x)` for an `x` so large that its square hides a 1, and might overflow.
#[inline(always)]
fn inverse_hyperbolic<V: Vector>(x: V, near: V) -> V {
    let is_far = V::splat(8192.0).is_less(x);
    log1p(V::select(is_far, x - V::splat(1.0), near))
        + V::select(is_far, V::splat(LN_2[0] + LN_2[1]), V::zero())
}

#[inline(always)]
pub(crate) fn asinh<V: Vector>(x: V) -> V {
    let (one, size) = (V::splat(1.0), x.abs());
    with_sign(inverse_hyperbolic(size, size + x * x / (one + x.fma(x, one).sqrt())), x)
}

#[inline(always)]
pub(crate) fn acosh<V: Vector>(x: V) -> V {
    let excess = x - V::splat(1.0);
    let value = inverse_hyperbolic(x, excess + excess.fma(excess, excess + excess).sqrt());
    V::select(excess.is_less(V::zero()), V::splat(f32::NAN), value)
}

#[inline(always)]
pub(crate) fn atanh<V: Vector>(x: V) -> V {
    let size = x.abs();
    with_sign(V::splat(0.5) * log1p((size + size) / (V::splat(1.0) - size)), x)
}

/// `exp(|x|)` is taken as a square, since it overflows before its half does.
#[inline(always)]
pub(crate) fn cosh<V: Vector>(x: V) -> V {
    let (half, root) = (V::splat(0.5), exp(V::splat(0.5) * x.abs()));
    half * root * root + half / (root * root)
}

#[inline(always)]
pub(crate) fn sinh<V: Vector>(x: V) -> V {
    const TAYLOR: [f32; 5] = [1.0 / 362_880.0, 1.0 / 5040.0, 1.0 / 120.0, 1.0 / 6.0, 1.0];
    let (half, root) = (V::splat(0.5), exp(V::splat(0.5) * x.abs()));
    let far = with_sign(half * root * root - half / (root * root), x);
    V::select(x.abs().is_less(V::splat(1.0)), x * polynomial(x * x, TAYLOR), far)
}

/// A normal number from two uniform 32-bit words, by Box and Muller's method.
#[inline(always)]
pub(crate) fn box_muller<V: Vector>(a: V, b: V, deviation: V) -> V {
    let radius = (V::splat(-2.0) * log(a * V::splat(2.328_306_4e-10) + V::splat(1.164_153_2e-10))).sqrt();
    deviation * radius * sine::<V, true>(b * V::splat(1.462_918_1e-9))
}

/// `scale / (1 + exp(-x))`.
#[inline(always)]
pub(crate) fn scaled_sigmoid<V: Vector>(scale: V, x: V) -> V {
    // Above 88.4 the power of two is infinite, and so the result 0.
    let (m, n) = split_exp(V::splat(89.0).min(V::splat(-30.0).max(x.negated())));
    scale / m.fma(power_of_two(n), V::splat(1.0))
}

#[inline(always)]
pub(crate) fn gelu<V: Vector>(x: V) -> V {
    // The base-2 logarithm of the normal distribution's tail, up to 6; and 2^x, within a half of 0.
    const TAIL: [f32; 8] = [
        3.765_703_5e-6,
        -1.106_59e-5,
        -0.000_568_41,
        0.007_628_881,
        -0.052_881_22,
        -0.459_085_52,
        -1.151_119_4,
        -0.999_999_76,
    ];
    const POWER: [f32; 6] =
        [0.001_327_648_8, 0.009_675_547, 0.055_507_135, 0.240_221_2, 0.693_146_94, 1.000_000_1];
    let (reach, rounder) = (V::splat(6.0), V::splat(ROUNDER + 127.0));
    let logarithm = polynomial(reach.min(x.abs()), TAIL);
    let whole = logarithm + rounder;
    let tail = polynomial(logarithm - (whole - rounder), POWER) * whole.bits_to_exponent();
    let tail = V::select(x.abs().is_less(reach), tail, V::zero());
    x * V::select(x.is_less(V::zero()), tail, V::splat(1.0) - tail)
}

/// Since `(1 + tanh(y)) / 2` is `sigmoid(2 y)`, nothing cancels.
#[inline(always)]
pub(crate) fn gelu_tanh<V: Vector>(x: V) -> V {
    scaled_sigmoid(x, x * polynomial(x * x, [0.071_354_82, 1.595_769_2]))
}

#[inline(always)]
pub(crate) fn softplus<V: Vector>(x: V) -> V {
    V::zero().max(x) + log1p(exp(x.abs().negated()))
}

#[inline(always)]
pub(crate) fn leaky_relu<V: Vector>(x: V, slope: V) -> V {
    V::select(x.is_less(V::zero()), x * slope, x)
}

/// Six times the float nearest a sixth rounds to 1, so large values stay as they are.
#[inline(always)]
pub(crate) fn hard_swish<V: Vector>(x: V) -> V {
    x * (V::splat(6.0).min(V::zero().max(x + V::splat(3.0))) * V::splat(1.0 / 6.0))
}
