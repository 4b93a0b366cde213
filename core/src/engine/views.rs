//! Views: further tensors on a tensor's storage.

use super::borrowed::check_alignment;
use super::{Engine, TensorId};
use crate::storage::Origin;
use crate::{DType, Layout, Result};

/// The views that pick among their source's elements, and so need no check against its storage.
macro_rules! parts {
    ($($view:ident = $layout:ident($($arg:ident: $type:ty),*);)*) => {$(
        #[doc = concat!("A view under the layout that `Layout::", stringify!($layout), "` gives.")]
        #[inline]
        pub fn $view(&mut self, tensor: TensorId, $($arg: $type),*) -> Result<TensorId> {
            let source = self.tensors.get_mut(tensor)?;
            let (storage, layout) = (source.storage, source.layout.$layout($($arg),*));
            self.part_of_storage(storage, &layout)
        }
    )*};
}

impl Engine<'_> {
    parts! {
        reshape = reshape_inferring(sizes: &[isize]);
        slice = slice(axis: isize, start: isize, stop: isize, step: isize);
        select = select(axis: isize, index: isize);
        flip = flip(axis: isize);
        permute = permute(order: &[isize]);
        transpose = transpose(a: isize, b: isize);
        squeeze = squeeze(axis: isize);
        unsqueeze = unsqueeze(axis: isize);
    }

    /// Taking the result by reference spares each caller a copy of the layout.
    #[inline(never)]
    fn part_of_storage(&mut self, storage: u32, layout: &Result<Layout>) -> Result<TensorId> {
        let layout = layout.as_ref().map_err(|error| *error)?;
        layout.check_blocks()?;
        self.storages.table[storage].references += 1;
        self.insert_tensor(storage, layout)
    }

    /// Another view of a tensor's storage, under the layout that `f` makes of the tensor's. The
    /// layout may be any that stays within the storage.
    #[inline]
    pub fn view(&mut self, tensor: TensorId, f: impl FnOnce(&Layout) -> Result<Layout>) -> Result<TensorId> {
        let source = self.tensor(tensor)?;
        let (storage, layout) = (source.storage, f(&source.layout));
        self.view_of_storage(storage, layout.as_ref().map_err(|error| *error)?)
    }

    /// Likewise, for a layout that `f` writes in place of one of rank 0. That spares firmware its copies.
    #[inline]
    pub fn view_anew(
        &mut self,
        tensor: TensorId,
        f: impl FnOnce(&mut Layout) -> Result<()>,
    ) -> Result<TensorId> {
        let (storage, mut layout) = (self.tensor(tensor)?.storage, Layout::scalar(DType::U8, 0));
        f(&mut layout)?;
        self.view_of_storage(storage, &layout)
    }

    fn view_of_storage(&mut self, storage: u32, layout: &Layout) -> Result<TensorId> {
        let (state, align_bytes) = (&mut self.storages.table[storage], layout.dtype.align_bytes());
        layout.check(state.size_bytes)?;
        if let (Origin::Wrapped, Some(address)) = (state.origin, state.address) {
            check_alignment(address, align_bytes)?;
        }
        state.align_bytes = state.align_bytes.max(align_bytes as u8);
        state.references += 1;
        self.insert_tensor(storage, layout)
    }
}
