//! The cases of every op.
//!
//! A board spends its time compiling, so the usual run gives each op only the types and modes that reach
//! another kernel. Eager calls of one type mostly share theirs, and so can have many shapes.

mod elementwise;
mod images;
mod moves;
mod products;
mod quantized;
mod reductions;
mod sound;

use super::case::{Call, Case, Mode};
use super::compare::Tolerance;
use libtensor::DType::{self, *};

const FLOATS: &[DType] = &[F32, F16, BF16];
const BYTES: &[DType] = &[I8, U8];
const INTEGERS: &[DType] = &[I8, U8, I16, U16, I32, U32];
const BITS: &[DType] = &[I8, U8, I16, U16, I32, U32, Bool];
const NUMBERS: &[DType] = &[F32, F16, BF16, I8, U8, I16, U16, I32, U32];
const LANES: &[DType] = &[F32, F16, BF16, I8, U8, I16, U16, I32, U32, Bool];
const UNBLOCKED: &[DType] = &[F32, F16, BF16, I8, U8, I16, U16, I32, U32, Bool, F64, I64, U64];

struct Cases<'a> {
    is_wanted: &'a dyn Fn(&str) -> bool,
    is_thorough: bool,
    chosen: Vec<Case>,
}

impl Cases<'_> {
    /// Adds the `usual` runs of some calls, and for a thorough check those in all `types`. The title starts
    /// with the op's name.
    fn add(
        &mut self,
        title: &'static str,
        tolerance: Tolerance,
        types: &[DType],
        usual: &[(DType, Mode)],
        calls: impl Fn(DType) -> Vec<Call>,
    ) {
        let op = title.split([' ', ',']).next().unwrap_or(title);
        if !(self.is_wanted)(op) {
            return;
        }
        let all = types.iter().flat_map(|&dtype| [(dtype, Mode::Eager), (dtype, Mode::Recorded)]);
        let others = all.filter(|run| self.is_thorough && !usual.contains(run));
        for (dtype, mode) in usual.iter().copied().chain(others) {
            let tolerance = if mode == Mode::Half { HALF_SUM } else { tolerance };
            self.chosen.push(Case {
                title: title.into(),
                parts: vec![(op, tolerance)],
                dtype,
                mode,
                calls: calls(dtype),
                is_retry: false,
            });
        }
    }
}

/// At the precision of f16, products and short sums are rounded to it.
const HALF_SUM: Tolerance = Tolerance::of_largest(3e-3);

pub fn select(is_wanted: &dyn Fn(&str) -> bool, is_thorough: bool) -> Vec<Case> {
    let mut cases = Cases { is_wanted, is_thorough, chosen: Vec::new() };
    for add in [
        moves::add,
        elementwise::add,
        reductions::add,
        products::add,
        images::add,
        quantized::add,
        sound::add,
    ] {
        add(&mut cases);
    }
    cases.chosen
}

/// An options struct, with these fields changed from the default.
macro_rules! options {
    ($type:ty $(, $field:ident: $value:expr)*) => {{
        let mut options = <$type>::default();
        $(options.$field = $value;)*
        options
    }};
}
use options;
