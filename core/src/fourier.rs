//! Fourier transforms of real signals: what a command says of one, and how every backend factors it.
//!
//! A signal of even length is transformed as half as many complex *points*, each a pair of samples, and the spectrum is
//! then untangled from theirs. One of odd length has a point for each sample.

/// The most samples of a transform.
pub const MAX_LENGTH: usize = 1 << 24;
/// The greatest prime factor that a pass takes as its radix, unless in firmware. One above 7 costs that many steps for
/// each point.
pub const MAX_RADIX: usize = 64;

/// What a transform makes of what.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Transform {
    /// `[..., bins, 2]` of the samples `[..., n]`.
    Spectrum,
    /// `[..., bins]`, the squared magnitudes of that.
    Power,
    /// The samples `[..., length]` of a spectrum `[..., n, 2]`.
    Inverse,
}

/// The parameters of [`OpKind::Fourier`](crate::command::OpKind::Fourier).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fourier {
    /// What it makes.
    pub transform: Transform,
    /// The samples of a signal: from 1 to [`MAX_LENGTH`].
    pub length: usize,
}

impl Fourier {
    /// The frequencies of a spectrum.
    #[inline(always)]
    pub fn bins(&self) -> usize {
        self.length / 2 + 1
    }

    /// Whether a point is a pair of samples.
    #[inline(always)]
    pub fn is_paired(&self) -> bool {
        self.length.is_multiple_of(2)
    }

    /// The length of the complex transform.
    #[inline(always)]
    pub fn points(&self) -> usize {
        if self.is_paired() { self.length / 2 } else { self.length }
    }

    /// The length of the FFTs of Bluestein's algorithm, if a prime factor above [`MAX_RADIX`] calls for it.
    pub fn padded_points(&self) -> Option<usize> {
        let least = 2 * self.points();
        let padded = [4, 5, 6].map(|factor| factor * least.div_ceil(factor).next_power_of_two());
        padded.into_iter().min().filter(|_| radices(self.points()).any(|radix| radix > MAX_RADIX))
    }

    /// How many axes come before those that are transformed, in a domain of this rank.
    #[inline(always)]
    pub fn batch_rank(&self, domain_rank: usize) -> usize {
        domain_rank.saturating_sub(if self.transform == Transform::Inverse { 2 } else { 1 })
    }
}

/// The most scratch memory that firmware takes for a transform, as in `TENSOR_FFT_POOL_BYTES`.
pub const fn firmware_scratch_bytes(length: usize) -> usize {
    4 * (if length.is_multiple_of(2) { 3 } else { 5 } * length + 26)
}

/// The radix of each pass of a complex transform: fours, and then the prime factors in rising order.
pub fn radices(mut points: usize) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let radix = (points > 1).then(|| first_radix(points))?;
        points /= radix.max(1);
        Some(radix)
    })
}

/// The first of the [`radices`].
pub(crate) fn first_radix(points: usize) -> usize {
    if points.is_multiple_of(4) {
        return 4;
    }
    let mut factor = 2;
    while factor * factor <= points {
        if points.is_multiple_of(factor) {
            return factor;
        }
        factor += 1;
    }
    points
}
