//! The table of elementwise ops. An entry is all that the library knows of its op:
//!
//! ```text
//! /// Its text in the manual.
//! name = STATIC(parameters) of TYPES -> Result {
//!     float: (the host's expression, "OpenCL's expression", the file with the functions that it calls),
//!     signed: ...,
//!     unsigned: ...,
//! }
//! ```
//!
//! - `TYPES` is a set from `ops/types.rs`, and the entry has a column for each lane that holds one of them.
//!   Without `-> Bools`, the result has the arguments' type. A lone parameter is a tensor, and others may be scalars.
//! - The host's float column is written on a `simd::Vector` `V` of any width, and its integer columns on
//!   scalars. A name before the float column says that the op is that one `Instruction`, so its loop is unrolled.
//!   `Words` before an integer column says that it needs no loops for lanes of 8 and 16 bits.
//! - In OpenCL, `F`, `I` and `U` are the float, int and uint types of the width in use, `T` is the lane's
//!   own, and `AS_I` and `AS_U` reinterpret.
//!
//! Each macro here hands its entries to another: `mod.rs` makes the statics, and `ops/map.rs` the engine's
//! methods. `make generate` reads the entries too, for the three APIs and the docs.

macro_rules! elementwise_ops { ($consumer:ident) => { $consumer! {
    /// `a + b`; integers wrap.
    add = ADD(a, b) of NUMBERS {
        float: Add(a + b, "a + b"),
        signed: (a.wrapping_add(b), "AS_I(AS_U(a) + AS_U(b))"),
        unsigned: (a.wrapping_add(b), "a + b"),
    }
    /// `a - b`; integers wrap.
    sub = SUB(a, b) of NUMBERS {
        float: Sub(a - b, "a - b"),
        signed: (a.wrapping_sub(b), "AS_I(AS_U(a) - AS_U(b))"),
        unsigned: (a.wrapping_sub(b), "a - b"),
    }
    /// `a * b`; integers wrap.
    mul = MUL(a, b) of NUMBERS {
        float: Mul(a * b, "a * b"),
        signed: (a.wrapping_mul(b), "AS_I(AS_U(a) * AS_U(b))"),
        unsigned: (a.wrapping_mul(b), "a * b"),
    }
    /// `a / b`. Integers divide as NumPy's `//`: toward minus infinity. A divisor of 0 gives 0, and
    /// `INT32_MIN / -1` wraps.
    div = DIV(a, b) of NUMBERS {
        float: (a / b, "a / b"),
        signed: (floor_div(a, b), "floor_div(a, b)", ElementwiseCl),
        unsigned: (divide_unsigned(a, b).0, "b == 0 ? (U)0 : a / max(b, (U)1)"),
    }
    /// NumPy's `a % b`: the sign is `b`'s, and an integer `b` of 0 gives 0.
    remainder = REMAINDER(a, b) of NUMBERS {
        step: "mod",
        float: (a.each_with(b, float_mod), "float_mod(a, b)", ElementwiseCl),
        signed: (
            floor_mod(a, b),
            "b == 0 ? (I)0 : AS_I(AS_U(a) - AS_U(floor_div(a, b)) * AS_U(b))",
            ElementwiseCl
        ),
        unsigned: (divide_unsigned(a, b).1, "a % max(b, (U)1)"),
    }
    /// C's `fmod` and `%`: the sign is `a`'s, and an integer `b` of 0 gives 0.
    fmod = FMOD(a, b) of NUMBERS {
        float: (a.each_with(b, libm::fmodf), "fmod(a, b)"),
        signed: (divide_signed(a, b).1, "truncated_mod(a, b)", ElementwiseCl),
        unsigned: (divide_unsigned(a, b).1, "a % max(b, (U)1)"),
    }
    /// The angle of the point with y = `a` and x = `b`, in radians from -pi to pi.
    atan2 = ATAN2(a, b) of FLOATS { float: (math::atan2(a, b), "atan2(a, b)") }
    /// `a` to the power `b`.
    pow = POW(a, b) of FLOATS { float: (math::pow(a, b), "pow(a, b)") }
    /// The lesser of each pair, or NaN if either is.
    minimum = MINIMUM(a, b) of LANES {
        float: (a.min_or_nan(b), "(a < b) | (a != a) ? a : b"),
        signed: (a.min(b), "min(a, b)"),
        unsigned: (a.min(b), "min(a, b)"),
    }
    /// The greater of each pair, or NaN if either is.
    maximum = MAXIMUM(a, b) of LANES {
        float: (a.max_or_nan(b), "(a > b) | (a != a) ? a : b"),
        signed: (a.max(b), "max(a, b)"),
        unsigned: (a.max(b), "max(a, b)"),
    }

    /// `a == b`, as bools.
    equal = EQUAL(a, b) of LANES -> Bools {
        float: (bit_if(a.is_equal(b), 1), "a == b ? (U)1 : (U)0"),
        signed: (u32::from(a == b), "a == b ? (U)1 : (U)0"),
        unsigned: (u32::from(a == b), "a == b ? (U)1 : (U)0"),
    }
    /// `a != b`, as bools.
    not_equal = NOT_EQUAL(a, b) of LANES -> Bools {
        float: (bit_if(a.is_equal(b), 0), "a != b ? (U)1 : (U)0"),
        signed: (u32::from(a != b), "a != b ? (U)1 : (U)0"),
        unsigned: (u32::from(a != b), "a != b ? (U)1 : (U)0"),
    }
    /// `a < b`, as bools.
    less = LESS(a, b) of LANES -> Bools {
        float: (bit_if(a.is_less(b), 1), "a < b ? (U)1 : (U)0"),
        signed: (u32::from(a < b), "a < b ? (U)1 : (U)0"),
        unsigned: (u32::from(a < b), "a < b ? (U)1 : (U)0"),
    }
    /// `a <= b`, as bools.
    less_equal = LESS_EQUAL(a, b) of LANES -> Bools {
        float: (bit_if(a.is_at_most(b), 1), "a <= b ? (U)1 : (U)0"),
        signed: (u32::from(a <= b), "a <= b ? (U)1 : (U)0"),
        unsigned: (u32::from(a <= b), "a <= b ? (U)1 : (U)0"),
    }

    /// `a & b` of integers, and the logical and of bools.
    bit_and = BIT_AND(a, b) of BITS { signed: (a & b, "a & b"), unsigned: (a & b, "a & b") }
    /// `a | b` of integers, and the logical or of bools.
    bit_or = BIT_OR(a, b) of BITS { signed: (a | b, "a | b"), unsigned: (a | b, "a | b") }
    /// `a ^ b` of integers, and the logical exclusive or of bools.
    bit_xor = BIT_XOR(a, b) of BITS { signed: (a ^ b, "a ^ b"), unsigned: (a ^ b, "a ^ b") }
    /// `a << b`. A negative or too large count gives 0.
    shift_left = SHIFT_LEFT(a, b) of INTEGERS {
        signed: (a.unbounded_shl(b as u32), "AS_U(b) > 31 ? (I)0 : AS_I(AS_U(a) << AS_U(b))"),
        unsigned: (a.unbounded_shl(b), "b > 31 ? (U)0 : a << b"),
    }
    /// `a >> b`, keeping the sign. A negative or too large count shifts every bit out.
    shift_right = SHIFT_RIGHT(a, b) of INTEGERS {
        signed: (a.unbounded_shr(b as u32), "a >> AS_I(min(AS_U(b), (U)31))"),
        unsigned: (a.unbounded_shr(b), "b > 31 ? (U)0 : a >> b"),
    }

    /// The absolute value; that of the lowest integer wraps to itself.
    abs = ABS(x) of NUMBERS {
        float: (x.abs(), "fabs(x)"),
        signed: (x.wrapping_abs(), "AS_I(abs(x))"),
        unsigned: (x, "x"),
    }
    /// `-x`; integers wrap.
    neg = NEG(x) of NUMBERS {
        float: (x.negated(), "-x"),
        signed: (x.wrapping_neg(), "AS_I(-AS_U(x))"),
        unsigned: (x.wrapping_neg(), "-x"),
    }
    /// -1, 0 or 1, as `x` is negative, zero or positive; NaN stays.
    sign = SIGN(x) of NUMBERS {
        float: (math::sign(x), "x > 0.0f ? (F)1 : x < 0.0f ? (F)(-1) : x"),
        signed: (x.clamp(-1, 1), "clamp(x, (I)(-1), (I)1)"),
        unsigned: (x.min(1), "min(x, (U)1)"),
    }
    /// The square root.
    sqrt = SQRT(x) of FLOATS { float: (x.sqrt(), "sqrt(x)") }
    /// `1 / sqrt(x)`.
    rsqrt = RSQRT(x) of FLOATS { float: (V::splat(1.0) / x.sqrt(), "rsqrt(x)") }
    /// `e` to the power `x`.
    exp = EXP(x) of FLOATS { float: (math::exp(x), "EXP(x)", MathCl) }
    /// The natural logarithm.
    log = LOG(x) of FLOATS { float: (math::log(x), "log(x)") }
    /// `exp(x) - 1`, which keeps its digits near 0.
    expm1 = EXPM1(x) of FLOATS { float: (math::expm1(x), "expm1(x)") }
    /// `log(1 + x)`, which keeps its digits near 0.
    log1p = LOG1P(x) of FLOATS { float: (math::log1p(x), "log1p(x)") }
    /// The sine, of radians.
    sin = SIN(x) of FLOATS { float: (math::sine::<V, false>(x), "SIN(x)", MathCl) }
    /// The cosine, of radians.
    cos = COS(x) of FLOATS { float: (math::sine::<V, true>(x), "COS(x)", MathCl) }
    /// The tangent, of radians.
    tan = TAN(x) of FLOATS { float: (math::tan(x), "TAN(x)", MathCl) }
    /// The inverse sine, in radians.
    asin = ASIN(x) of FLOATS { float: (math::asin(x), "asin(x)") }
    /// The inverse cosine, in radians.
    acos = ACOS(x) of FLOATS { float: (math::acos(x), "acos(x)") }
    /// The inverse tangent, in radians.
    atan = ATAN(x) of FLOATS { float: (math::atan2(x, V::splat(1.0)), "atan(x)") }
    /// The hyperbolic sine.
    sinh = SINH(x) of FLOATS { float: (math::sinh(x), "sinh(x)") }
    /// The hyperbolic cosine.
    cosh = COSH(x) of FLOATS { float: (math::cosh(x), "cosh(x)") }
    /// The hyperbolic tangent.
    tanh = TANH(x) of FLOATS { float: (math::tanh(x), "TANH(x)", MathCl) }
    /// The inverse hyperbolic sine.
    asinh = ASINH(x) of FLOATS { float: (math::asinh(x), "asinh(x)") }
    /// The inverse hyperbolic cosine.
    acosh = ACOSH(x) of FLOATS { float: (math::acosh(x), "acosh(x)") }
    /// The inverse hyperbolic tangent.
    atanh = ATANH(x) of FLOATS { float: (math::atanh(x), "atanh(x)") }
    /// The error function.
    erf = ERF(x) of FLOATS { float: (math::erf(x), "ERF(x)", MathCl) }
    /// Rounds down.
    floor = FLOOR(x) of FLOATS { float: (x.round_down(), "floor(x)") }
    /// Rounds up.
    ceil = CEIL(x) of FLOATS { float: (x.round_up(), "ceil(x)") }
    /// Rounds to the nearest integer, and halves to even.
    round = ROUND(x) of FLOATS { float: (x.round_even(), "rint(x)") }

    /// `max(x, 0)`; NaN stays.
    relu = RELU(x) of NUMBERS {
        float: (V::zero().max(x), "x < 0.0f ? (F)0 : x"),
        signed: (x.max(0), "max(x, (I)0)"),
        unsigned: (x, "x"),
    }
    /// `x` where it is not negative, else `x * slope`. A tensor `slope` makes it a PReLU.
    leaky_relu = LEAKY_RELU(x, slope) of FLOATS {
        float: (math::leaky_relu(x, slope), "x < 0.0f ? x * slope : x"),
    }
    /// `1 / (1 + exp(-x))`.
    sigmoid = SIGMOID(x) of FLOATS {
        float: (math::scaled_sigmoid(V::splat(1.0), x), "1.0f / (1.0f + EXP(-x))", MathCl),
    }
    /// The exact GELU, `x (1 + erf(x / sqrt(2))) / 2`.
    gelu = GELU(x) of FLOATS { float: (math::gelu(x), "0.5f * x * (1.0f + ERF(x * 0.70710678f))", MathCl) }
    /// GELU's approximation `x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2`.
    gelu_tanh = GELU_TANH(x) of FLOATS {
        float: (math::gelu_tanh(x), "x / (1.0f + EXP(-x * (1.5957691f + 0.071354816f * x * x)))", MathCl),
    }
    /// `log(1 + exp(x))`, without overflow.
    softplus = SOFTPLUS(x) of FLOATS {
        float: (math::softplus(x), "(x < 0.0f ? (F)0 : x) + log1p(EXP(-fabs(x)))", MathCl),
    }
    /// `x * sigmoid(x)`.
    silu = SILU(x) of FLOATS { float: (math::scaled_sigmoid(x, x), "x / (1.0f + EXP(-x))", MathCl) }
    /// `x * clamp(x + 3, 0, 6) / 6`.
    hard_swish = HARD_SWISH(x) of FLOATS {
        float: (math::hard_swish(x), "x * (clamp(x + 3.0f, 0.0f, 6.0f) / 6.0f)"),
    }
}}}

/// The steps that are no op of their own, but a part of others.
macro_rules! inner_steps { ($consumer:ident) => { $consumer! {
    /// `condition` is a bool, in the unsigned lane whatever the others are.
    where = WHERE(condition, a, b) {
        float: (V::select(condition.int_to_float().is_equal(V::zero()), b, a), "AS_U(condition) != 0 ? a : b"),
        signed: (if condition != 0 { a } else { b }, "AS_U(condition) != 0 ? a : b"),
        unsigned: (if condition != 0 { a } else { b }, "condition != 0 ? a : b"),
    }
    /// A division that every device rounds correctly, for a quotient that is then rounded to an integer.
    div = EXACT_DIV(a, b) { float: (a / b, "divide(a, b)") }
    /// `x` times a fixed-point number; see `Engine::requantize`.
    requantize = REQUANTIZE(x, multiplier, shift) {
        signed: Words(requantize(x, multiplier, shift), "requantize(x, multiplier, shift)", ElementwiseCl),
    }
    /// The same, rounded only once, with halves away from zero. It saturates.
    requantize_once = REQUANTIZE_ONCE(x, multiplier, shift) {
        signed: Words(requantize_once(x, multiplier, shift), "requantize_once(x, multiplier, shift)", ElementwiseCl),
    }
    /// `low` is at most `high`.
    clamp = CLAMP(x, low, high) { signed: Words(x.max(low).min(high), "min(max(x, low), high)") }
    /// The nearest integer, with halves away from zero.
    round_half_away = ROUND_HALF_AWAY(x) { float: (math::round_half_away(x), "round(x)") }
    /// `a * b`, rounded to an even integer.
    rounded_product = ROUNDED_PRODUCT(a, b) { float: ((a * b).round_even(), "rint(a * b)") }
    /// `2^(-steps * rate)`. The rate and the result have 19 bits after the point.
    fixed_exp = FIXED_EXP(steps, rate) {
        unsigned: Words(halved(steps.wrapping_mul(rate)), "halved(steps * rate)", ElementwiseCl),
    }
    /// `part / whole` in 256ths, rounded, and at most 255.
    share = SHARE(part, whole) {
        unsigned: Words(
            share(part, whole),
            "min(((part << 8) + (whole >> 1)) / max(whole, (U)1), (U)255)"
        ),
    }
    /// The first word of Philox2x32-10.
    philox = PHILOX(low, high, key) { unsigned: Words(philox(low, high, key), "philox(low, high, key)", ElementwiseCl) }
    /// A normal number, from two random 32-bit words that were cast to floats.
    box_muller = BOX_MULLER(radius, angle, deviation) {
        float: (
            math::box_muller(radius, angle, deviation),
            "deviation * sqrt(-2.0f * log(radius * 2.3283064e-10f + 1.1641532e-10f)) * COS(angle * 1.4629181e-9f)",
            MathCl
        ),
    }
    /// Three bytes in one word, for `YUV_TO_RGB`.
    pack_yuv = PACK_YUV(y, u, v) { unsigned: Words(y | u << 8 | v << 16, "y | u << 8 | v << 16") }
    /// The red, green or blue of a packed pixel. Bit 0 of `space` picks BT.709 over BT.601, and bit 1
    /// the full range over 16 to 235.
    yuv_to_rgb = YUV_TO_RGB(pixel, channel, space) {
        unsigned: Words(yuv_to_rgb(pixel, channel, space), "yuv_to_rgb(pixel, channel, space)", ElementwiseCl),
    }
}}}

pub(crate) use {elementwise_ops, inner_steps};
