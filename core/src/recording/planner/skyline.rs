//! The skyline: how high the placed blocks reach at each step.

/// Steps from `first` to `last`, over which the skyline is level.
#[derive(Clone, Copy, Default)]
pub struct Ledge {
    pub first: u32,
    pub last: u32,
    pub height_bytes: usize,
}

/// The ledges in order of their steps, as a gap buffer around the current one.
pub struct Skyline<'a> {
    /// Those before `earlier` descend toward the current ledge, and those from `later` on follow it.
    ledges: &'a mut [Ledge],
    earlier: usize,
    later: usize,
    current: Ledge,
}

impl<'a> Skyline<'a> {
    /// It needs room for two ledges for each block, and is to be [cleared](Self::clear).
    pub fn new(ledges: &'a mut [Ledge]) -> Self {
        Self { ledges, earlier: 0, later: 0, current: Ledge::default() }
    }

    pub fn clear(&mut self) {
        (self.earlier, self.later) = (0, self.ledges.len());
        self.current = Ledge { first: 0, last: u32::MAX, height_bytes: 0 };
    }

    /// The heights of the current ledge's neighbours. Both ends of time are walls.
    fn walls(&self) -> (usize, usize) {
        let height = |at: usize| self.ledges.get(at).map_or(usize::MAX, |ledge| ledge.height_bytes);
        (height(self.earlier.wrapping_sub(1)), height(self.later))
    }

    fn push_later(&mut self, ledge: Ledge) {
        self.later -= 1;
        self.ledges[self.later] = ledge;
    }

    /// Moves to the earliest ledge that is lower than both its neighbours.
    pub fn next_valley(&mut self) -> Ledge {
        loop {
            let (ledge, (before, after)) = (self.current, self.walls());
            if before <= ledge.height_bytes {
                self.earlier -= 1;
                self.current = self.ledges[self.earlier];
                self.push_later(ledge);
            } else if after <= ledge.height_bytes {
                self.current = self.ledges[self.later];
                self.later += 1;
                if after == ledge.height_bytes {
                    self.current.first = ledge.first;
                } else {
                    self.ledges[self.earlier] = ledge;
                    self.earlier += 1;
                }
            } else {
                return ledge;
            }
        }
    }

    /// Gives up the valley's bytes, up to its lower wall.
    pub fn fill_valley(&mut self) {
        let (before, after) = self.walls();
        self.current.height_bytes = before.min(after);
    }

    /// Raises a part of the valley.
    pub fn raise(&mut self, first: u32, last: u32, height_bytes: usize) {
        let valley = self.current;
        if last < valley.last {
            self.push_later(Ledge { first: last + 1, ..valley });
        }
        self.current = Ledge { first, last, height_bytes };
        if valley.first < first {
            self.push_later(self.current);
            self.current = Ledge { last: first - 1, ..valley };
        }
    }
}
