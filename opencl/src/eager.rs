//! The launch lists of recent eager commands, so that a command that comes again is not lowered again.
//!
//! All of the memory is taken when the device is opened. A command too large for an entry is simply
//! lowered each time.

use crate::launch_list::LaunchList;
use crate::lower::node_word;
use libtensor_core::Result;
use libtensor_core::command::{Command, OpKind};
use libtensor_core::expr::Step;

const ENTRIES: usize = 128;
const KEY_WORDS: usize = 64;

/// Everything about a command but its op kind and its buffers.
struct Key {
    words: [usize; KEY_WORDS],
    /// May pass the capacity, and then the key stands for nothing.
    len: usize,
    hash: usize,
}

impl Key {
    #[inline]
    fn push(&mut self, word: usize) {
        self.words[self.len % KEY_WORDS] = word;
        self.len += 1;
        self.hash = self.hash.rotate_left(5).wrapping_add(word);
    }

    #[inline]
    fn push_bytes(&mut self, bytes: [u8; 4]) {
        self.push(u32::from_le_bytes(bytes) as usize);
    }

    /// The counts come first, so that no two commands have the same words.
    fn set(&mut self, command: &Command) {
        (self.len, self.hash) = (0, 0);
        let Command { domain, operands, prologue, epilogue, .. } = command;
        self.push_bytes([domain.len(), operands.len(), prologue.len(), epilogue.len()].map(|len| len as u8));
        domain.iter().for_each(|&size| self.push(size));
        for operand in operands {
            let layout = &operand.layout;
            self.push_bytes([
                layout.rank() as u8,
                layout.dtype as u8,
                operand.access as u8,
                operand.constant.into(),
            ]);
            self.push(layout.offset_bytes);
            for (size, stride) in layout.axes() {
                self.push(size);
                self.push(stride as usize);
            }
        }
        for node in prologue.iter().chain(epilogue.iter()) {
            self.push(node_word(node) as usize);
            match node.step {
                Step::Constant(bits) => self.push(bits as usize),
                Step::Apply(row, _) => self.push(std::ptr::from_ref(row).addr()),
                _ => {}
            }
        }
        if command.allows_f16_arithmetic() {
            self.push(1);
        }
    }

    fn entry(&self) -> usize {
        let mixed = (self.hash as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (mixed >> (u64::BITS - ENTRIES.ilog2())) as usize
    }
}

struct Entry {
    /// Empty while the entry is unused.
    words: Vec<usize>,
    kind: OpKind,
    list: LaunchList,
}

pub(crate) struct Eager {
    entries: Vec<Entry>,
    key: Key,
    /// Takes any command.
    roomy: LaunchList,
    /// The entry of the command that was planned last; without one, it is in `roomy`.
    current: Option<usize>,
}

impl Eager {
    pub(crate) fn new() -> Self {
        let entry = || Entry {
            words: Vec::with_capacity(KEY_WORDS),
            kind: OpKind::Map,
            list: LaunchList::with_capacity(3),
        };
        Self {
            entries: std::iter::repeat_with(entry).take(ENTRIES).collect(),
            key: Key { words: [0; _], len: 0, hash: 0 },
            roomy: LaunchList::with_capacity(128),
            current: None,
        }
    }

    /// The launch list of the command that was planned last.
    #[inline]
    pub(crate) fn current(&self) -> &LaunchList {
        self.current.map_or(&self.roomy, |index| &self.entries[index].list)
    }

    /// Finds a command's launch list, or has `prepare` make it.
    #[inline]
    pub(crate) fn plan(
        &mut self,
        command: &Command,
        prepare: impl FnOnce(&mut LaunchList) -> Result<()>,
    ) -> Result<()> {
        self.current = None;
        // Preparing a custom launch sets arguments on a kernel that other launches share.
        if matches!(command.kind, OpKind::Custom(_)) {
            return prepare(&mut self.roomy);
        }
        self.key.set(command);
        let (index, words) = (self.key.entry(), self.key.words.get(..self.key.len));
        let entry = &mut self.entries[index];
        if words == Some(&entry.words) && entry.kind == command.kind {
            self.current = Some(index);
            return Ok(());
        }
        prepare(&mut self.roomy)?;
        if let Some(words) = words
            && entry.list.copy_if_room(&self.roomy)
        {
            words.clone_into(&mut entry.words);
            entry.kind.clone_from(&command.kind);
        }
        Ok(())
    }
}
