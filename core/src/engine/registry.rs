//! The table of tensors: their handles, their order of creation, and the scopes that own them.

use super::handle::{Issuer, index_of};
use super::{Engine, HandleKind, TensorId};
use crate::error::Topic;
use crate::memory::{NO_INDEX, Region, Table};
use crate::storage::{Storages, is_large};
use crate::{Error, Layout, Result, ensure};
use core::mem::take;

/// A view of a storage.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Tensor {
    pub layout: Layout,
    pub storage: u32,
    /// Its neighbours in the order of creation.
    older: u32,
    newer: u32,
    scope_depth: u16,
    pub mapped: bool,
    /// Set while a scope ends, on the tensors that outlive it.
    kept: bool,
}

impl Tensor {
    /// Ends its map, and says whether it had one.
    #[inline(always)]
    pub fn end_map(&mut self, storages: &mut Storages<'_>) -> bool {
        if self.mapped {
            storages.table[self.storage].end_map();
        }
        take(&mut self.mapped)
    }
}

#[repr(C)]
pub struct Tensors<'m> {
    scope_depth: u16,
    pub issuer: Issuer,
    /// The newest tensor; each names the one before, for scopes.
    newest: u32,
    table: Table<'m, Tensor>,
}

impl<'m> Tensors<'m> {
    #[inline(always)]
    pub fn new(region: &mut Region<'m>, capacity: u32, issuer: Issuer) -> Self {
        Self { scope_depth: 0, issuer, newest: NO_INDEX, table: Table::new(region, capacity) }
    }

    pub fn live(&self) -> usize {
        self.table.live()
    }

    #[inline(always)]
    pub fn find(&self, tensor: TensorId) -> Option<&Tensor> {
        self.issuer.find(HandleKind::Tensor, tensor.0, |index| self.table.entry(index))
    }

    pub fn get(&self, tensor: TensorId) -> Result<&Tensor> {
        self.find(tensor).ok_or_else(|| self.refusal(tensor))
    }

    #[cold]
    #[inline(never)]
    pub fn refusal(&self, tensor: TensorId) -> Error {
        self.issuer.refusal(HandleKind::Tensor, tensor.0)
    }

    pub fn get_mut(&mut self, tensor: TensorId) -> Result<&mut Tensor> {
        self.get(tensor)?;
        Ok(&mut self.table[index_of(tensor.0)])
    }
}

impl Engine<'_> {
    /// Makes a tensor that takes over one reference to `storage`, which is released on failure.
    pub(super) fn insert_tensor(&mut self, storage: u32, layout: &Layout) -> Result<TensorId> {
        let Tensors { scope_depth, issuer, newest: older, ref mut table } = self.tensors;
        let new = || Tensor {
            layout: *layout,
            storage,
            older,
            newer: NO_INDEX,
            scope_depth,
            mapped: false,
            kept: false,
        };
        let index =
            table.insert(Topic::Tensors, new).inspect_err(|_| self.storages.release_storage(storage))?;
        let handle = issuer.encode(HandleKind::Tensor, index, table.generation(index).unwrap_or(0));
        if let Some(older) = table.get_mut(older) {
            older.newer = index;
        }
        self.tensors.newest = index;
        Ok(TensorId(handle))
    }

    /// Makes the handle stale and ends its map. The storage goes with its last view or recording.
    pub fn release(&mut self, tensor: TensorId) -> Result<()> {
        self.tensors.get_mut(tensor)?;
        self.remove_tensor(index_of(tensor.0));
        Ok(())
    }

    fn remove_tensor(&mut self, index: u32) {
        let Tensors { newest, table, .. } = &mut self.tensors;
        let Some(entry) = table.get_mut(index) else { return };
        entry.end_map(&mut self.storages);
        let Tensor { storage, older, newer, .. } = *entry;
        table.remove(index);
        if let Some(older) = table.get_mut(older) {
            older.newer = newer;
        }
        *table.get_mut(newer).map_or(newest, |newer| &mut newer.older) = older;
        let state = &self.storages.table[storage];
        if is_large(state.size_bytes) && state.references == 1 && self.commands.live() == 0 {
            self.storages.release_large_scratch();
        }
        self.storages.release_storage(storage);
    }

    /// How many scopes are open.
    pub fn scope_depth(&self) -> usize {
        self.tensors.scope_depth.into()
    }

    /// Opens a scope, which owns the tensors made until it ends.
    pub fn scope_begin(&mut self) -> Result<()> {
        ensure!(self.tensors.scope_depth < u16::MAX, Limit, "scopes nest at most 65535 deep");
        self.tensors.scope_depth += 1;
        Ok(())
    }

    /// Ends the innermost scope and releases its tensors. Those in `keep` pass to the scope around
    /// it. If one of them is no tensor, that is the error, and the scope ends all the same.
    pub fn scope_end(&mut self, keep: &[TensorId]) -> Result<()> {
        let floor = self.capture.as_ref().map_or(0, |capture| capture.scope_depth);
        ensure!(self.scope_depth() > floor, State, "no scope is open");
        self.clear_scopes(self.scope_depth() - 1, keep, self.scope_depth() - 1)
    }

    /// Releases the tensors of the scopes past `depth`, and leaves `new_depth` scopes open, the
    /// innermost of which gets those in `keep`.
    pub(crate) fn clear_scopes(&mut self, depth: usize, keep: &[TensorId], new_depth: usize) -> Result<()> {
        let depth = depth as u16;
        self.tensors.scope_depth = new_depth as u16;
        let mut result = Ok(());
        for &tensor in keep {
            match self.tensors.get_mut(tensor) {
                Ok(entry) => entry.kept = entry.scope_depth > depth,
                Err(error) => result = result.and(Err(error)),
            }
        }
        let mut index = self.tensors.newest;
        while let Some(entry) = self.tensors.table.get_mut(index).filter(|entry| entry.scope_depth > depth) {
            let older = entry.older;
            entry.scope_depth = new_depth as u16;
            if !take(&mut entry.kept) {
                self.remove_tensor(index);
            }
            index = older;
        }
        result
    }
}
