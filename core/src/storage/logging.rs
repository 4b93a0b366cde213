//! Errors, transfers and launches as `defmt` frames or `log` records, by feature.

use super::Event;

/// Logs through whichever of the two is enabled; with neither it is no code.
macro_rules! emit {
    ($level:ident, $template:literal, $($value:expr),*) => {{
        #[cfg(feature = "defmt")]
        defmt::$level!($template, $($value),*);
        #[cfg(feature = "log")]
        log::$level!(target: "libtensor", $template, $($value),*);
        let _ = ($($value,)*);
    }};
}

#[inline]
pub fn log(event: &Event<'_>) {
    match *event {
        Event::Error(error) => emit!(error, "{}", error),
        Event::Upload { device, bytes } => emit!(debug, "upload {} bytes to device {}", bytes, device),
        Event::Download { device, bytes } => emit!(debug, "download {} bytes from device {}", bytes, device),
        Event::Launch { device, name, .. } => emit!(trace, "launch {} on device {}", name, device),
        Event::Plan { .. } | Event::Queued => {}
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for crate::Error {
    fn format(&self, f: defmt::Formatter<'_>) {
        self.write_to(&mut |piece| defmt::write!(f, "{=str}", str::from_utf8(piece).unwrap_or("?")));
    }
}
