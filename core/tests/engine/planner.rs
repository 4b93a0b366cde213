//! The arena planner on random lifetimes.

use crate::support::{Random, roomy};
use libtensor_core::recording::Lifetime;

/// Like a network's temporaries: one is made at each step, and most die soon.
fn lifetimes(random: &mut Random, count: u32) -> Vec<Lifetime> {
    let sizes: Vec<_> = (0..6).map(|_| 64 * (1 + random.below(200))).collect();
    let mut lasts =
        |step| step + 1 + if random.one_in(4) { random.below(12) } else { random.below(2) } as u32;
    let spans: Vec<_> = (0..count).map(|step| (step, lasts(step))).collect();
    spans.into_iter().map(|(first, last)| Lifetime::new(random.pick(&sizes), first, last)).collect()
}

#[test]
fn blocks_alive_together_lie_apart_within_a_tenth_of_the_peak() {
    roomy(|engine| {
        let random = &mut Random(4);
        for count in (0..300).map(|case| 1 + case % 150) {
            let mut blocks = lifetimes(random, count);
            let arena_bytes = engine.plan_arena(&mut blocks, 64).unwrap();
            let alive = |step| blocks.iter().filter(move |block| (block.first..=block.last).contains(&step));
            let peak_bytes = (0..count)
                .map(|step| alive(step).map(|block| block.size_bytes).sum::<usize>())
                .max()
                .unwrap();
            assert!(
                arena_bytes * 10 <= peak_bytes * 11,
                "{arena_bytes} for a peak of {peak_bytes}, of {count}"
            );
            for step in 0..count {
                let mut spans: Vec<_> =
                    alive(step).map(|block| (block.offset_bytes, block.size_bytes)).collect();
                spans.sort_unstable();
                let end = spans.iter().try_fold(0, |end, &(start, size)| {
                    (start >= end && start % 64 == 0).then_some(start + size)
                });
                assert!(end.is_some_and(|end| end <= arena_bytes));
            }
        }
    });
}

#[test]
fn many_blocks_alive_at_once_are_stacked() {
    roomy(|engine| {
        let mut blocks: Vec<_> = (0..1000).map(|step| Lifetime::new(10, step, 1000)).collect();
        assert_eq!(engine.plan_arena(&mut blocks, 16).unwrap(), 16_000);
        assert_eq!(engine.plan_arena(&mut [], 16).unwrap(), 0);
    });
}
