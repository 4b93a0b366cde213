//! Decoding the pointers that C passes: arrays, strings, growable structs and text buffers.

use core::ffi::{CStr, c_char, c_void};
use core::fmt::Write;
use core::mem::MaybeUninit;
use core::ptr::NonNull;
use libtensor_core::{Error, Result, ensure, error};

#[cold]
fn bad_pointer() -> Error {
    error!(Argument, "a pointer is null or misaligned, or a length is impossible")
}

/// `len` values at `first`, which may be null if there are none.
pub(crate) fn span<T>(first: *const T, len: usize) -> Result<NonNull<[T]>> {
    let first = if len == 0 { Some(NonNull::dangling()) } else { NonNull::new(first.cast_mut()) };
    let fits = len <= isize::MAX as usize / size_of::<T>().max(1);
    let first = first.filter(|first| fits && first.is_aligned()).ok_or_else(bad_pointer)?;
    Ok(NonNull::slice_from_raw_parts(first, len))
}

/// `size_bytes` at `first`.
pub(crate) fn memory(first: *const c_void, size_bytes: usize) -> Result<NonNull<[u8]>> {
    span(first.cast(), size_bytes)
}

/// # Safety
/// `first` is null or points at `len` values that stay unchanged for `'a`.
pub(crate) unsafe fn array<'a, T>(first: *const T, len: usize) -> Result<&'a [T]> {
    // SAFETY: the caller's promise.
    Ok(unsafe { span(first, len)?.as_ref() })
}

/// # Safety
/// `text` is null or a string that stays unchanged for `'a`.
pub(crate) unsafe fn string<'a>(text: *const c_char) -> Result<&'a str> {
    ensure!(!text.is_null(), Argument, "a string is null");
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_str().map_err(|_| error!(Argument, "a string is not UTF-8"))
}

/// As [`string`], with null for the empty string.
pub(crate) unsafe fn optional_string<'a>(text: *const c_char) -> Result<&'a str> {
    // SAFETY: the caller's promise.
    if text.is_null() { Ok("") } else { unsafe { string(text) } }
}

/// Stores a result.
///
/// # Safety
/// `to` is null or valid for writing.
pub(crate) unsafe fn store<T>(to: *mut T, value: T) -> Result<()> {
    // SAFETY: the caller's promise.
    span(to, 1).map(|to| unsafe { to.cast().write(value) })
}

/// The bytes of a growable struct that the caller has, by its `size`; `known_bytes` is what we have.
///
/// A struct that has grown needs the size of its first layout for 0: see [`read_grown_struct`].
///
/// # Safety
/// `of` is null or points at a struct that begins with its size.
#[inline(always)]
unsafe fn stated_bytes(of: *const u8, known_bytes: usize) -> Result<usize> {
    // SAFETY: the caller's promise.
    let size_bytes = unsafe { span(of.cast::<u32>(), 1)?.cast::<u32>().read() } as usize;
    let stated = if size_bytes == 0 { known_bytes } else { size_bytes };
    ensure!((4..=4096).contains(&stated), Argument, "a struct's size field is {}", size_bytes);
    Ok(stated)
}

/// Reads a struct that begins with a `u32` size, and still has its first layout. Null, and fields that the
/// caller lacks, read as zero.
///
/// # Safety
/// `from` is null or points at as many bytes as it states, and any bits are a valid `T`.
#[inline(always)]
pub(crate) unsafe fn read_struct<T>(from: *const T) -> Result<T> {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: the caller's promise, and the whole value is filled.
    unsafe { fill_struct(from, &mut value).map(drop).map(|()| value.assume_init()) }
}

/// [`read_struct`] with no copy, if the caller's struct is of this version. Any other is read into `room`.
///
/// # Safety
/// As for [`read_struct`], and the struct stays unchanged while it is borrowed.
#[inline(always)]
pub(crate) unsafe fn borrow_struct<T>(from: *const T, room: &mut MaybeUninit<T>) -> Result<&T> {
    // SAFETY: the caller's promise.
    unsafe {
        let stated = (!from.is_null() && from.is_aligned()).then(|| from.cast::<u32>().read() as usize);
        if stated == Some(0) || stated == Some(size_of::<T>()) { Ok(&*from) } else { fill_struct(from, room) }
    }
}

/// # Safety
/// As for [`read_struct`].
#[inline(always)]
unsafe fn fill_struct<T>(from: *const T, room: &mut MaybeUninit<T>) -> Result<&T> {
    #[inline(never)]
    unsafe fn read(from: *const u8, to: *mut u8, known_bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise; no more is copied than either side has.
        unsafe {
            let stated = if from.is_null() { 0 } else { stated_bytes(from, known_bytes)? };
            let newer = (known_bytes..stated).any(|at| from.add(at).read() != 0);
            ensure!(!newer, Unsupported, "a struct sets fields that this version of the library lacks");
            if stated < known_bytes {
                to.write_bytes(0, known_bytes);
            }
            to.copy_from_nonoverlapping(from, stated.min(known_bytes));
        }
        Ok(())
    }
    // SAFETY: the caller's promise, and `read` fills the whole value.
    unsafe { read(from.cast(), room.as_mut_ptr().cast(), size_of::<T>()).map(|()| room.assume_init_ref()) }
}

/// [`read_struct`] for a struct that has grown from `first_bytes`, which a size of 0 stands for.
///
/// # Safety
/// As for [`read_struct`].
pub(crate) unsafe fn read_grown_struct<T>(from: *const T, first_bytes: usize) -> Result<T> {
    // SAFETY: the caller's promise; no more is copied than either side has.
    unsafe {
        if from.is_null() || stated_bytes(from.cast(), first_bytes)? != first_bytes {
            return read_struct(from);
        }
        let mut value = MaybeUninit::<T>::zeroed();
        value
            .as_mut_ptr()
            .cast::<u8>()
            .copy_from_nonoverlapping(from.cast(), first_bytes.min(size_of::<T>()));
        Ok(value.assume_init())
    }
}

/// Fills a struct that begins with a `u32` size, which it keeps. Fields that we lack become zero.
///
/// # Safety
/// `to` is null or points at as many bytes as it states.
#[inline(always)]
pub(crate) unsafe fn write_struct<T>(to: *mut T, value: &T) -> Result<()> {
    #[inline(never)]
    unsafe fn write(to: *mut u8, from: *const u8, known_bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise; no more is copied than either side has.
        unsafe {
            let stated = stated_bytes(to, known_bytes)?;
            to.add(4).write_bytes(0, stated - 4);
            to.add(4).copy_from_nonoverlapping(from.add(4), stated.min(known_bytes) - 4);
        }
        Ok(())
    }
    // SAFETY: the caller's promise.
    unsafe { write(to.cast(), core::ptr::from_ref(value).cast(), size_of::<T>()) }
}

/// As [`write_struct`], for a struct that has grown. A size of 0 stands for the `first_bytes` of its first layout,
/// which is all that an older program has.
///
/// # Safety
/// As for `write_struct`, and `first_bytes` is from 4 to the size of `T`.
pub(crate) unsafe fn write_grown_struct<T>(to: *mut T, value: &T, first_bytes: usize) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        if span(to.cast::<u32>(), 1)?.cast::<u32>().read() != 0 {
            return write_struct(to, value);
        }
        let from = core::ptr::from_ref(value).cast::<u8>();
        to.cast::<u8>().add(4).copy_from_nonoverlapping(from.add(4), first_bytes - 4);
    }
    Ok(())
}

/// The caller's text buffer. It always holds whole characters and a NUL, and counts what it lacks room for.
pub(crate) struct Text {
    buffer: NonNull<[u8]>,
    length: usize,
}

impl Text {
    /// # Safety
    /// `text` is null or valid for writing `capacity` bytes, for as long as the value is used.
    pub unsafe fn new(text: *mut c_char, capacity: usize) -> Result<Self> {
        let mut text = Self { buffer: span(text.cast(), capacity)?, length: 0 };
        text.push(b"");
        Ok(text)
    }

    pub fn push(&mut self, piece: &[u8]) {
        if let Some(room) = self.buffer.len().checked_sub(self.length + 1) {
            let mut kept = piece.len().min(room);
            while kept > 0 && piece.get(kept).is_some_and(|byte| byte & 0xc0 == 0x80) {
                kept -= 1;
            }
            // SAFETY: `length + kept` is below the capacity, which `new`'s caller vouched for.
            unsafe {
                let end = self.buffer.cast::<u8>().add(self.length);
                end.as_ptr().copy_from(piece.as_ptr(), kept);
                end.add(kept).write(0);
            }
        }
        self.length += piece.len();
    }
}

impl Write for Text {
    fn write_str(&mut self, piece: &str) -> core::fmt::Result {
        self.push(piece.as_bytes());
        Ok(())
    }
}

/// Lets `f` write text, by the header's convention for `text`, `capacity` and `length`.
///
/// # Safety
/// As for [`Text::new`], and `length` is null or valid for writing.
pub(crate) unsafe fn write_text(
    text: *mut c_char,
    capacity: usize,
    length: *mut usize,
    f: impl FnOnce(&mut Text) -> Result<()>,
) -> Result<()> {
    // SAFETY: the caller's promise.
    let mut out = unsafe { Text::new(text, capacity) }?;
    f(&mut out)?;
    if length.is_null() {
        ensure!(out.length < capacity, Limit, "the text needs a capacity of {}", out.length + 1);
        return Ok(());
    }
    // SAFETY: the caller's promise.
    unsafe { store(length, out.length) }
}
