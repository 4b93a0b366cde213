//! `QuantizedPair`.

use super::axes::by_stride;
use super::walk::{WALK, Walk};
use super::{Axes, Kernel, Lowering, Operands};
use libtensor_core::Result;
use libtensor_core::command::{Pairing, Term};

/// It calls `requantize`, whose file comes with the epilogue that every such command has.
static PAIR: [&str; 2] = [WALK, include_str!("../../kernels/quantized_pair.cl")];

pub(super) fn pair(lowering: &mut Lowering<'_, '_>, pairing: Pairing, terms: &[Term; 2]) -> Result<()> {
    const NAMES: [[&str; 4]; 2] =
        [["a", "a_zero", "a_multiplier", "a_shift"], ["b", "b_zero", "b_multiplier", "b_shift"]];
    let (command, width) = (lowering.command, lowering.width());
    let (dst, operands) =
        (&command.operands[0].layout, Operands::stored(command) | Operands::one(1) | Operands::one(2));
    let axes = Axes::default().merge(command, operands, dst.shape(), by_stride(dst, 0..dst.rank()));
    let walk = Walk { loads: 2, ..Walk::new(axes, width) };
    let mut kernel = Kernel::new(lowering, &PAIR);
    kernel.define("ADDS", usize::from(pairing == Pairing::Add));
    kernel.define("SUBTRACTS", usize::from(pairing == Pairing::Sub));
    kernel.define("SPARE_BITS", Term::SPARE_BITS as usize);
    for (operand, ([view, zero, multiplier, shift], term)) in (1..).zip(NAMES.into_iter().zip(terms)) {
        kernel.tensor(view, operand, &walk.axes);
        kernel.arg(zero, term.zero_point as usize);
        kernel.arg(multiplier, term.multiplier as usize);
        kernel.arg(shift, term.shift as usize);
    }
    kernel.epilogue(&walk.axes, &[width]);
    walk.launch(lowering, &mut kernel)
}
