//! Variants: the ways to run one command, and the occasions on which each is tried.

use super::Lowering;
use super::launch::SMALL_GROUP;
use libtensor_core::backend::Packing;
use libtensor_core::command::OpKind;

/// One way to run a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Variant {
    /// What the estimates favour for the shapes and the device.
    Default,
    /// The default, in work-groups of 64 rather than the family's own.
    SmallGroups,
    /// The default, as on a device that has no subgroups.
    WithoutSubgroups,
    /// The default, as on a device that has no local memory.
    WithoutLocalMemory,
    /// The depthwise kernel, with this many rows of output in each visit.
    Depthwise { strip_rows: usize, small_groups: bool },
    /// The GEMM of this rank, from the cheapest on: the plain one, or the one within Winograd's algorithm.
    Gemm { winograd_span: Option<usize>, rank: u32 },
    /// The plain GEMM of this rank, without f16 arithmetic or dot products.
    Widened { rank: u32 },
    /// The cheapest direct GEMM, which reads its packed constants through an image.
    WeightsInImage,
    /// The cheapest GEMM that reads its constants in this format.
    Sharing(Packing),
    /// The GEMM or the attention with this one of the device's tilings, whatever the shape.
    Tiling(usize),
    /// The matrix-vector or the depthwise kernels, whatever the shape.
    BandwidthBound,
}

pub(crate) type Variants = heapless::Vec<Variant, 8>;

/// Why a command's variants are wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Occasion {
    /// The tuner times them for a recorded command. The first is the default, and a stored verdict
    /// names the winner by its place.
    Tuning,
    /// An eager command picks a program by its shape. These have all such programs, to be built
    /// together so that a new shape builds nothing. They are never launched.
    BuildingAhead,
    /// A kernel did not build or fit. They are tried in order, from the default on.
    Fallback,
}

impl Variant {
    pub(super) fn has_small_groups(self) -> bool {
        matches!(self, Self::SmallGroups | Self::Depthwise { small_groups: true, .. })
    }
}

/// Those of a kernel that has nothing to choose but the size of its work-groups, and how they reduce.
pub(super) fn by_group_size(lowering: &Lowering<'_, '_>, occasion: Occasion) -> Variants {
    let has_choice = !lowering.cpu && lowering.properties.max_work_group > SMALL_GROUP;
    let reduces = matches!(
        lowering.command.kind,
        OpKind::Reduce(_) | OpKind::Row(_) | OpKind::Matmul(_) | OpKind::NormedMatmul(_)
    );
    let without_subgroups = (reduces && lowering.has_subgroups()).then_some(Variant::WithoutSubgroups);
    let others = match occasion {
        Occasion::Tuning => [has_choice.then_some(Variant::SmallGroups), without_subgroups],
        Occasion::BuildingAhead => return Variants::new(),
        Occasion::Fallback => [without_subgroups, Some(Variant::WithoutLocalMemory)],
    };
    [Variant::Default].into_iter().chain(others.into_iter().flatten()).collect()
}

/// Those of a kernel that has nothing to choose.
pub(super) fn fixed(occasion: Occasion) -> Variants {
    if occasion == Occasion::BuildingAhead { Variants::new() } else { [Variant::Default].into() }
}
