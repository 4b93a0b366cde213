//! `Map`: an expression for each element.

use super::axes::by_stride;
use super::launch::ELEMENT_WORK;
use super::{Axes, Grid, Kernel, Lowering, Operands};
use libtensor_core::{MAX_RANK, Result};

static TEXT: [&str; 1] = [include_str!("../../kernels/map.cl")];

pub(super) fn lower(l: &mut Lowering<'_, '_>) -> Result<()> {
    let (command, dst) = (l.command, &l.command.operands[0].layout);
    let order = by_stride(dst, 0..dst.rank());
    let axes = Axes::default().merge(command, Operands::stored(command), dst.shape(), order).pad(MAX_RANK);
    let mut kernel = Kernel::new(l, &TEXT);
    kernel.in_place = true;
    kernel.sizes(&axes);
    kernel.epilogue(&axes, &[4]);
    let items = axes.size(0).div_ceil(4) * axes.count(1..MAX_RANK);
    l.launch(&mut kernel, "map", Grid::linear(items, l.group(256), 4 * ELEMENT_WORK))
}
