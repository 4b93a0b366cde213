//! Layer names: the current one, and those that recorded commands and a profile keep.
//!
//! On bare metal the types here have no size, and their methods are no code.

use crate::capacities::HOSTED;
use crate::memory::{EntryId, IfHosted, Interned, Pool};
use crate::{Error, Result};
use core::fmt::{self, Write};
use core::ops::Deref;

/// The most bytes in a layer's name.
pub const MAX_LAYER_BYTES: usize = 255;

type Name = heapless::String<MAX_LAYER_BYTES, u8>;

/// A name that is kept, or none.
pub type LayerId = IfHosted<EntryId>;

/// A layer's name, which is empty if there is none. It dereferences to the name as it was given.
/// `Display` keeps it on one line, with a space for each control character.
#[derive(Clone, Copy, Default)]
pub struct Layer<'a> {
    name: IfHosted<&'a str>,
    pub(crate) id: LayerId,
}

impl<'a> Layer<'a> {
    /// The name as it was given.
    #[inline]
    pub fn as_str(&self) -> &'a str {
        self.name.get().unwrap_or("")
    }

    /// Its characters, with a space for each that could break a line or steer a terminal.
    pub(crate) fn printable(self) -> impl Iterator<Item = char> {
        let is_control = |letter: char| letter.is_control() || matches!(letter, '\u{2028}' | '\u{2029}');
        self.as_str().chars().map(move |letter| if is_control(letter) { ' ' } else { letter })
    }

    /// Names this layer in an error that names no layer or file yet.
    #[inline(always)]
    pub(crate) fn blame(self, error: Error) -> Error {
        #[cold]
        fn named(layer: Layer<'_>, error: Error) -> Error {
            error.in_layer(&layer.printable().collect::<Name>())
        }
        if self.is_empty() { error } else { named(self, error) }
    }
}

impl Deref for Layer<'_> {
    type Target = str;
    #[inline]
    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl fmt::Display for Layer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.printable().try_for_each(|letter| f.write_char(letter))
    }
}

impl fmt::Debug for Layer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

/// Whose name a launch has.
#[derive(Clone, Copy, Default)]
pub struct Naming {
    /// For an op that runs at once, the current name counts.
    is_current: [bool; HOSTED as usize],
    id: LayerId,
}

impl Naming {
    pub const CURRENT: Self = Self { is_current: [true; _], id: LayerId::new(None) };

    #[inline(always)]
    pub fn recorded(id: LayerId) -> Self {
        Self { is_current: [false; _], id }
    }
}

#[derive(Default)]
struct Names {
    current: Name,
    /// Each value says whether the profile is among the name's users.
    kept: Interned<Name, bool>,
}

#[derive(Default)]
pub struct Layers([Names; HOSTED as usize]);

impl Layers {
    /// A name that is too long keeps its end, where a model's nodes differ.
    #[inline]
    pub fn set(&mut self, name: &str) {
        if let Some(names) = self.0.first_mut() {
            let start = name.ceil_char_boundary(name.len().saturating_sub(MAX_LAYER_BYTES));
            names.current.clear();
            let _ = names.current.push_str(&name[start..]);
        }
    }

    #[inline(always)]
    pub fn current(&self) -> Layer<'_> {
        Layer { name: IfHosted::new(self.0.first().map(|names| &*names.current)), id: LayerId::default() }
    }

    #[inline(always)]
    pub fn get(&self, id: LayerId) -> Layer<'_> {
        let name = id.get().and_then(|id| self.0.first()?.kept.key(id));
        Layer { name: IfHosted::new(name.map(Name::as_str)), id }
    }

    #[inline(always)]
    pub fn of(&self, naming: Naming) -> Layer<'_> {
        if naming.is_current == [false; _] { self.get(naming.id) } else { self.current() }
    }

    /// Keeps the current name until it is [released](Self::release).
    #[inline(always)]
    pub fn keep_current(&mut self, pool: &mut Pool<'_>) -> Result<LayerId> {
        match self.0.first_mut() {
            Some(Names { current, kept }) if !current.is_empty() => {
                kept.intern(pool, current).map(|id| LayerId::new(Some(id)))
            }
            _ => Ok(LayerId::default()),
        }
    }

    #[inline(always)]
    pub fn release(&mut self, pool: &mut Pool<'_>, id: LayerId) {
        if let (Some(names), Some(id)) = (self.0.first_mut(), id.get()) {
            names.kept.release(pool, id);
        }
    }

    /// Keeps a launch's name for the profile. An op does not fail for its span's sake, so if the pool
    /// has no room the span goes unnamed.
    #[cold]
    pub fn keep_for_profile(&mut self, pool: &mut Pool<'_>, naming: Naming) -> Naming {
        let is_current = naming.is_current != [false; _];
        let id = if is_current { self.keep_current(pool).unwrap_or_default() } else { naming.id };
        let (Some(names), Some(entry)) = (self.0.first_mut(), id.get()) else { return naming };
        if names.kept.value_mut(entry).is_some_and(|profiled| !core::mem::replace(profiled, true)) {
            names.kept.retain(entry);
        }
        if is_current {
            names.kept.release(pool, entry);
        }
        Naming::recorded(id)
    }

    /// Undoes every [`keep_for_profile`](Self::keep_for_profile).
    #[inline]
    pub fn release_profile(&mut self, pool: &mut Pool<'_>) {
        for Names { kept, .. } in &mut self.0 {
            for id in kept.ids() {
                if kept.value_mut(id).is_some_and(core::mem::take) {
                    kept.release(pool, id);
                }
            }
        }
    }
}
