//! The table of elementwise ops: one row gives an op its host function and its OpenCL expression.
//!
//! An OpenCL expression reads `a`, `b` and `c`, and holds for scalars and vectors alike. `F`, `I`
//! and `U` are the float, int and uint types of the width in use, `T` is the lane's own, and
//! `AS_I` and `AS_U` reinterpret.
//!
//! The host's float column is written on a vector `V` of any width, and its integer columns on scalars.

use crate::host::lanes::{self, FloatOp, IntegerOp, Loop};
use crate::host::simd::{Vector, math};
use crate::{BARE_METAL, Lane};

/// An op in one lane.
#[derive(Clone, Copy)]
pub struct Form {
    /// The host's loop.
    pub(crate) host: Loop,
    /// The OpenCL C expression; empty on bare metal.
    pub opencl: &'static str,
}

/// One row of the table. Rows compare by address.
pub struct Elementwise {
    /// The op's name; also a valid C identifier.
    pub name: &'static str,
    /// How many arguments it takes.
    pub arity: u8,
    forms: [Option<Form>; 3],
}

impl Elementwise {
    /// The op on arguments in `lane`, if it is defined there.
    #[inline]
    pub fn form(&self, lane: Lane) -> Option<&Form> {
        self.forms[lane as usize].as_ref()
    }
}

impl PartialEq for Elementwise {
    fn eq(&self, other: &Self) -> bool {
        core::ptr::eq(self, other)
    }
}

impl Eq for Elementwise {}

impl core::hash::Hash for Elementwise {
    fn hash<H: core::hash::Hasher>(&self, state: &mut H) {
        core::ptr::hash(self, state);
    }
}

impl core::fmt::Debug for Elementwise {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.write_str(self.name)
    }
}

macro_rules! form {
    ($name:literal, $lane:tt, $args:tt, _) => { None };
    ($name:literal, f32, ($($arg:ident),*), ($host:expr, $opencl:expr)) => {{
        struct Op;
        impl FloatOp for Op {
            const NAME: &str = $name;

            #[inline(always)]
            fn apply<V: Vector>([$($arg,)* ..]: [V; 3]) -> V { $host }
        }
        Some(Form { host: lanes::floats::<Op>(), opencl: if BARE_METAL { "" } else { $opencl } })
    }};
    ($name:literal, $lane:ty, ($($arg:ident),*), ($host:expr, $opencl:expr)) => {{
        struct Op;
        impl IntegerOp for Op {
            #[inline(always)]
            fn apply(args: [u32; 3]) -> u32 {
                let [$($arg,)* ..]: [$lane; 3] = bytemuck::cast(args);
                bytemuck::cast($host)
            }
        }
        Some(Form { host: lanes::integers::<Op>(), opencl: if BARE_METAL { "" } else { $opencl } })
    }};
}

macro_rules! table {
    ($($(#[$doc:meta])* $row:ident $name:literal ($($arg:ident),*) $float:tt $signed:tt $unsigned:tt;)*) => {$(
        $(#[$doc])*
        #[doc = concat!("\n\nThe row of `", $name, "`.")]
        pub static $row: Elementwise = Elementwise {
            name: $name,
            arity: [$(stringify!($arg)),*].len() as u8,
            forms: [
                form!($name, f32, ($($arg),*), $float),
                form!($name, i32, ($($arg),*), $signed),
                form!($name, u32, ($($arg),*), $unsigned),
            ],
        };
    )*};
}

const EQUAL_CL: &str = "a == b ? (U)1 : (U)0";
const NOT_EQUAL_CL: &str = "a != b ? (U)1 : (U)0";
const LESS_CL: &str = "a < b ? (U)1 : (U)0";
const LESS_EQUAL_CL: &str = "a <= b ? (U)1 : (U)0";

// The columns are the float, signed and unsigned lanes.
table! {
    ADD "add" (a, b) (a + b, "a + b") (a.wrapping_add(b), "AS_I(AS_U(a) + AS_U(b))") (a.wrapping_add(b), "a + b");
    SUB "sub" (a, b) (a - b, "a - b") (a.wrapping_sub(b), "AS_I(AS_U(a) - AS_U(b))") (a.wrapping_sub(b), "a - b");
    MUL "mul" (a, b) (a * b, "a * b") (a.wrapping_mul(b), "AS_I(AS_U(a) * AS_U(b))") (a.wrapping_mul(b), "a * b");
    /// Integers divide as NumPy's `//`: toward minus infinity, 0 for a divisor of 0, and `MIN / -1` wraps.
    DIV "div" (a, b) (a / b, "a / b") (floor_div(a, b), "floor_div(a, b)") (a.checked_div(b).unwrap_or(0), "b == 0 ? (U)0 : a / max(b, (U)1)");
    /// A division that every device rounds correctly, for a quotient that is then rounded to an integer.
    EXACT_DIV "div" (a, b) (a / b, "divide(a, b)") _ _;
    /// NumPy's `%`: the sign is the divisor's, and an integer divisor of 0 gives 0.
    MOD "mod" (a, b) (a.each_with(b, float_mod), "float_mod(a, b)")
        (if b == 0 { 0 } else { a.wrapping_sub(floor_div(a, b).wrapping_mul(b)) }, "b == 0 ? (I)0 : AS_I(AS_U(a) - AS_U(floor_div(a, b)) * AS_U(b))")
        (a.checked_rem(b).unwrap_or(0), "a % max(b, (U)1)");
    POW "pow" (a, b) (a.each_with(b, libm::powf), "pow(a, b)") _ _;
    /// NaN wins, here and in `MAXIMUM`.
    MINIMUM "minimum" (a, b) (a.min_or_nan(b), "(a < b) | (a != a) ? a : b") (a.min(b), "min(a, b)") (a.min(b), "min(a, b)");
    MAXIMUM "maximum" (a, b) (a.max_or_nan(b), "(a > b) | (a != a) ? a : b") (a.max(b), "max(a, b)") (a.max(b), "max(a, b)");
    /// Comparisons give 0 or 1. `a > b` is `b < a`.
    EQUAL "equal" (a, b) (bit_if(a.is_equal(b), 1), EQUAL_CL) (u32::from(a == b), EQUAL_CL) (u32::from(a == b), EQUAL_CL);
    NOT_EQUAL "not_equal" (a, b) (bit_if(a.is_equal(b), 0), NOT_EQUAL_CL) (u32::from(a != b), NOT_EQUAL_CL) (u32::from(a != b), NOT_EQUAL_CL);
    LESS "less" (a, b) (bit_if(a.is_less(b), 1), LESS_CL) (u32::from(a < b), LESS_CL) (u32::from(a < b), LESS_CL);
    LESS_EQUAL "less_equal" (a, b) (bit_if(a.is_at_most(b), 1), LESS_EQUAL_CL) (u32::from(a <= b), LESS_EQUAL_CL) (u32::from(a <= b), LESS_EQUAL_CL);
    /// Bitwise, and so logical on bools; `not` is `XOR` with a constant.
    AND "bit_and" (a, b) _ (a & b, "a & b") (a & b, "a & b");
    OR "bit_or" (a, b) _ (a | b, "a | b") (a | b, "a | b");
    XOR "bit_xor" (a, b) _ (a ^ b, "a ^ b") (a ^ b, "a ^ b");
    /// A count that is negative or past 31 shifts every bit out.
    SHIFT_LEFT "shift_left" (a, b) _ (a.unbounded_shl(b as u32), "AS_U(b) > 31 ? (I)0 : AS_I(AS_U(a) << AS_U(b))") (a.unbounded_shl(b), "b > 31 ? (U)0 : a << b");
    SHIFT_RIGHT "shift_right" (a, b) _ (a.unbounded_shr(b as u32), "a >> AS_I(min(AS_U(b), (U)31))") (a.unbounded_shr(b), "b > 31 ? (U)0 : a >> b");
    /// `a` is a bool, in the unsigned lane whatever the others are.
    WHERE "where" (a, b, c) (V::select(a.int_to_float().is_equal(V::zero()), c, b), "AS_U(a) != 0 ? b : c") (if a != 0 { b } else { c }, "AS_U(a) != 0 ? b : c") (if a != 0 { b } else { c }, "a != 0 ? b : c");
    ABS "abs" (a) (a.magnitude(), "fabs(a)") (a.wrapping_abs(), "AS_I(abs(a))") (a, "a");
    NEG "neg" (a) (a.negated(), "-a") (a.wrapping_neg(), "AS_I(-AS_U(a))") (a.wrapping_neg(), "-a");
    SQRT "sqrt" (a) (a.root(), "sqrt(a)") _ _;
    RSQRT "rsqrt" (a) (V::splat(1.0) / a.root(), "rsqrt(a)") _ _;
    EXP "exp" (a) (math::exp(a), "exp(a)") _ _;
    LOG "log" (a) (math::log(a), "log(a)") _ _;
    SIN "sin" (a) (math::sine::<V, false>(a), "sin(a)") _ _;
    COS "cos" (a) (math::sine::<V, true>(a), "cos(a)") _ _;
    TANH "tanh" (a) (math::tanh(a), "tanh(a)") _ _;
    ERF "erf" (a) (math::erf(a), "erf(a)") _ _;
    FLOOR "floor" (a) (a.round_down(), "floor(a)") _ _;
    CEIL "ceil" (a) (a.round_up(), "ceil(a)") _ _;
    /// Halves round to even.
    ROUND "round" (a) (a.round_even(), "rint(a)") _ _;
    RELU "relu" (a) (V::zero().greater(a), "a < 0.0f ? (F)0 : a") (a.max(0), "max(a, (I)0)") (a, "a");
    LEAKY_RELU "leaky_relu" (a, b) (V::select(a.is_less(V::zero()), a * b, a), "a < 0.0f ? a * b : a") _ _;
    SIGMOID "sigmoid" (a) (math::scaled_sigmoid(V::splat(1.0), a), "1.0f / (1.0f + exp(-a))") _ _;
    /// The exact form, by erf.
    GELU "gelu" (a) (math::gelu(a), "0.5f * a * (1.0f + erf(a * 0.70710678f))") _ _;
    SILU "silu" (a) (math::scaled_sigmoid(a, a), "a / (1.0f + exp(-a))") _ _;
    HARD_SWISH "hard_swish" (a) (math::hard_swish(a), "a * (clamp(a + 3.0f, 0.0f, 6.0f) / 6.0f)") _ _;
    /// The first word of Philox2x32-10, with counter `(a, b)` and key `c`.
    PHILOX "philox" (a, b, c) _ _ (philox(a, b, c), "philox(a, b, c)");
    /// Three bytes in one word, for `YUV_TO_RGB`.
    PACK_YUV "pack_yuv" (a, b, c) _ _ (a | b << 8 | c << 16, "a | b << 8 | c << 16");
    /// Channel `b` (red, green, blue) of the packed pixel `a`. Bit 0 of `c` picks BT.709 over
    /// BT.601, and bit 1 the full range over 16 to 235.
    YUV_TO_RGB "yuv_to_rgb" (a, b, c) _ _ (yuv_to_rgb(a, b, c), "yuv_to_rgb(a, b, c)");
    /// A normal number with deviation `c`, from two random 32-bit words that were cast to floats.
    BOX_MULLER "box_muller" (a, b, c) (math::box_muller(a, b, c), "c * sqrt(-2.0f * log(a * 2.3283064e-10f + 1.1641532e-10f)) * cos(b * 1.4629181e-9f)") _ _;
}

/// The bits `bit` (0 or 1) where the mask holds, and the other bit elsewhere.
#[inline(always)]
fn bit_if<V: Vector>(mask: V::Mask, bit: u32) -> V {
    V::select(mask, V::splat_bits(bit), V::splat_bits(bit ^ 1))
}

fn floor_div(a: i32, b: i32) -> i32 {
    if b == 0 {
        return 0;
    }
    a.wrapping_div(b) - i32::from(a.wrapping_rem(b) != 0 && (a ^ b) < 0)
}

fn float_mod(a: f32, b: f32) -> f32 {
    let rest = libm::fmodf(a, b);
    if rest != 0.0 && (rest < 0.0) != (b < 0.0) { rest + b } else { rest.copysign(b) }
}

fn philox(mut low: u32, mut high: u32, mut key: u32) -> u32 {
    for _ in 0..10 {
        let product = u64::from(low) * 0xD256_D193;
        (low, high) = ((product >> 32) as u32 ^ key ^ high, product as u32);
        key = key.wrapping_add(0x9E37_79B9);
    }
    low
}

fn yuv_to_rgb(pixel: u32, channel: u32, matrix: u32) -> u32 {
    // In units of 2^-16: luma gain, then red from V, green from U and V, and blue from U.
    let [gain, rv, gu, gv, bu]: [i32; 5] = match matrix & 3 {
        0 => [76309, 104597, 25675, 53279, 132201],
        1 => [76309, 117489, 13975, 34925, 138438],
        2 => [65536, 91881, 22553, 46802, 116130],
        _ => [65536, 103206, 12276, 30679, 121609],
    };
    let [y, u, v, _] = pixel.to_le_bytes().map(i32::from);
    let (y, u, v) = (y - if matrix & 2 == 0 { 16 } else { 0 }, u - 128, v - 128);
    let chroma = match channel {
        0 => rv * v,
        1 => -gu * u - gv * v,
        _ => bu * u,
    };
    ((gain * y + chroma + 32768) >> 16).clamp(0, 255) as u32
}
